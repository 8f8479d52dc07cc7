"""The input of the language models, from their publishers' tokenizers."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from lucid._tensor import Tensor, wrap
from lucid.weights._hub import hub_file

__all__ = ["Tokenizer"]


@functools.cache
def _published(repo_id: str) -> Any:
    try:
        import tokenizers
    except ImportError as error:
        raise ImportError(
            "reading text needs tokenizers. Run `pip install tokenizers` (it is in lucid's extra "
            '"weights")'
        ) from error
    path = hub_file(repo_id, "tokenizer.json", f"{repo_id}'s tokenizer", "use one of your own")
    tokenizer = tokenizers.Tokenizer.from_file(str(path))
    # Some files set a length, which would cut texts in silence.
    tokenizer.no_truncation()
    tokenizer.enable_padding()
    return tokenizer


class Tokenizer(NamedTuple):
    """Turns texts into the tokens that a repository's model was trained on, and back."""

    repo_id: str

    def __call__(self, texts: str | Sequence[str]) -> tuple[Tensor, Tensor]:
        """Return tokens (N, L), padded on the right, and a mask that is False on the padding."""
        batch = [texts] if isinstance(texts, str) else texts
        if not (isinstance(batch, Sequence) and batch and all(isinstance(x, str) for x in batch)):
            raise TypeError(f"texts must be a string or a list of strings, got {texts!r:.80}")
        rows = _published(self.repo_id).encode_batch(list(batch))
        tokens = np.array([row.ids for row in rows], np.int64)
        return wrap(tokens), wrap(np.array([row.attention_mask for row in rows], bool))

    def decode(self, tokens: ArrayLike) -> str:
        """Return the text of one row of tokens, without the special ones."""
        row, tokenizer = np.asarray(tokens), _published(self.repo_id)
        if row.ndim != 1 or (row.size and row.dtype.kind not in "iu"):
            raise ValueError(f"tokens must be a row of integers, got {row.dtype} {row.shape}")
        if (outside := row[(row < 0) | (row >= (size := tokenizer.get_vocab_size()))]).size:
            raise ValueError(f"tokens must be from 0 to {size - 1}, got {outside[0]}")
        return tokenizer.decode(row.tolist())

    def vocabulary(self) -> tuple[str, ...]:
        """Return each token as the tokenizer spells it."""
        numbers = _published(self.repo_id).get_vocab()
        return tuple(sorted(numbers, key=numbers.get))
