"""Levenshtein's distance, from which error rates are made."""

from collections.abc import Hashable, Sequence

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._base.devices import on_host
from lucid._ops.staging import as_indices
from lucid._tensor import Tensor, as_tensor, wrap
from lucid.nn.functional._indices import Integers, check_integers

__all__ = ["edit_distance", "edit_distances"]

Tokens = Sequence[Hashable] | Tensor | Array


def _numbered(name: str, tokens: Tokens, numbers: dict[Hashable, int]) -> Array:
    """A row with the number of each token. New tokens are added to `numbers`."""
    if isinstance(tokens, Tensor | np.ndarray):
        if tokens.ndim != 1:
            raise ValueError(
                f"{name} must have one axis, got shape {tokens.shape}; edit_distances takes batches"
            )
        tokens = tokens.tolist()
    if not isinstance(tokens, Sequence):
        raise TypeError(f"{name} must be a sequence of tokens, got {type(tokens).__name__}")
    values = [each.tolist() if isinstance(each, Tensor) else each for each in tokens]
    try:
        return np.array([[numbers.setdefault(each, len(numbers)) for each in values]], np.int64)
    except TypeError as error:
        raise TypeError(
            f"{name} must hold tokens such as numbers or words, got an {error}"
        ) from None


def edit_distance(a: Tokens, b: Tokens) -> int:
    """Return the fewest insertions, deletions and substitutions that turn `a` into `b`.

    Each is a string, a list of words or other hashable tokens, or a tensor or array with one axis.
    """
    numbers: dict[Hashable, int] = {}
    return int(edit_distances(_numbered("a", a, numbers), _numbered("b", b, numbers)))


def edit_distances(
    a: Tensor | Array,
    b: Tensor | Array,
    a_lengths: Integers | None = None,
    b_lengths: Integers | None = None,
) -> Tensor:
    """Return the `edit_distance` between each row of integers in `a` (N, S) and that in `b` (N, T).

    The lengths say how much of each row is not padding.
    """
    rows, lengths = [], []
    for name, tokens, given in ("a", a, a_lengths), ("b", b, b_lengths):
        ids = as_indices(name, on_host(as_tensor(name, tokens).data))
        if ids.ndim != 2:
            raise ValueError(f"{name} must have shape (N, length), got {ids.shape}")
        rows.append(ids)
        whole = np.full(len(ids), ids.shape[1])
        lengths.append(whole if given is None else check_integers(f"{name}_lengths", given))
    return wrap(_kernels.edit_distances(*rows, *lengths))
