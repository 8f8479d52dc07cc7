"""Fetching a file from the Hugging Face Hub, at the commit that was tested."""

from pathlib import Path

from lucid.weights._download import is_offline

__all__ = ["REVISIONS", "hub_file"]

# The commit of each repository that was tested. Its owner may change what a branch serves.
# This is no part of an entry's value, by which pickles find the entry.
REVISIONS = {
    "distilbert/distilgpt2": "2290a62682d06624634c1f46a6ad5be0f47f38aa",
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google-bert/bert-base-uncased": "86b5e0934494bd15c9632b12f734a8a67f723594",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "microsoft/swin-tiny-patch4-window7-224": "d00d478bfaf1f417d34a1186673ad4b4be264c51",
    "openai-community/gpt2": "607a30d783dfa663caf39e06633721c8d4cfcd7e",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


def hub_file(repo_id: str, name: str, subject: str, by_hand: str) -> Path:
    """The file's path in huggingface_hub's cache. Errors name `subject`, and advise `by_hand`."""
    try:
        import huggingface_hub
    except ImportError as error:
        raise ImportError(
            f"downloading {subject} needs huggingface_hub. Run `pip install huggingface_hub` "
            f'(it is lucid\'s extra "weights"), or {by_hand}'
        ) from error
    options = {
        "revision": REVISIONS.get(repo_id),
        **({"local_files_only": True} if is_offline() else {}),
    }
    try:
        path = huggingface_hub.hf_hub_download(repo_id, name, **options)
    except Exception as error:  # The errors of its HTTP clients share no narrower base.
        raise OSError(
            f"cannot download {subject}. Check the network and that neither HF_HUB_OFFLINE nor "
            f"LUCID_WEIGHTS_OFFLINE is set, or {by_hand}.\n"
            f"The cause was {type(error).__name__}: {error}"
        ) from error
    return Path(path)
