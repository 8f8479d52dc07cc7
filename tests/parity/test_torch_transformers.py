"""Models of the transformers package, on PyTorch and under `python -m lucid.torch`."""

import importlib.util
import subprocess
import sys

import numpy as np
import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not all(map(importlib.util.find_spec, ("torch", "transformers"))),
        reason="needs PyTorch and transformers",
    ),
]

# The first run makes the models. Each run loads those, and saves them again when it has trained.
PROGRAM = """
import os, sys
import numpy as np
import torch
import transformers as hf

SIZES = dict(vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2)
WIDE = dict(intermediate_size=24, initializer_range=0.3)
DECODER = dict(d_ff=24, num_decoder_layers=2, decoder_start_token_id=0)
MODELS = {
    "gpt2": (hf.GPT2LMHeadModel, SIZES | dict(initializer_range=0.3, eos_token_id=0)),
    "bert": (hf.BertForMaskedLM, SIZES | WIDE),
    "llama": (hf.LlamaForCausalLM, SIZES | WIDE | dict(num_key_value_heads=1)),
    "t5": (hf.T5ForConditionalGeneration, SIZES | DECODER),
}
words = torch.tensor([[5, 9, 3, 7, 11, 4], [0, 0, 8, 21, 30, 6]])
batch, results = {"input_ids": words, "attention_mask": (words > 0).long()}, {}
for name, (kind, sizes) in MODELS.items():
    if not os.path.exists(name):
        torch.manual_seed(0)
        kind(kind.config_class(**sizes)).save_pretrained(name)
    model = kind.from_pretrained(name)
    if model.can_generate() and name != "bert":
        for beams in (1, 3):
            results[f"{name} with {beams} beams"] = model.generate(
                **batch, max_new_tokens=5, num_beams=beams, repetition_penalty=1.3, pad_token_id=0
            )
    optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
    for step in range(3):
        out = model(**batch, labels=words.masked_fill(words == 0, -100))
        out.loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        results[f"{name} loss {step}"] = out.loss
    model.save_pretrained(f"{name}-{sys.argv[1]}")
    with torch.no_grad():
        model = kind.from_pretrained(f"{name}-{sys.argv[1]}", attn_implementation="eager")
        results[f"{name} logits"] = model(**batch, labels=words).logits[:, 2:]
np.savez(sys.argv[1], **{key: x.detach().numpy() for key, x in results.items()})
"""


def test_loading_generating_training_and_saving(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    for name, runner in ("theirs", []), ("ours", ["-m", "lucid.torch"]):
        subprocess.run([sys.executable, *runner, "program.py", name], cwd=tmp_path, check=True)
    with np.load(tmp_path / "ours.npz") as ours, np.load(tmp_path / "theirs.npz") as theirs:
        assert list(ours) == list(theirs)
        for key, expected in theirs.items():
            np.testing.assert_allclose(ours[key], expected, 1e-3, 1e-3, err_msg=key, strict=True)
