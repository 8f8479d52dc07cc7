"""The linear-chain conditional random field (Lafferty et al., 2001)."""

import math

import numpy as np

from lucid._base.checks import check_choice, check_int, check_optional_flag
from lucid._functions.joining import concatenate
from lucid._ops.crf import crf, crf_viterbi
from lucid._tensor import Tensor
from lucid.nn import init
from lucid.nn._module import Module
from lucid.nn._packed import PackedSequence, checked_fields
from lucid.nn._parameter import new_parameter
from lucid.nn._timeline import Sequences, Timeline
from lucid.nn.utils.rnn import unpack_sequence

__all__ = ["CRF"]

_REDUCTIONS = ("sum", "mean", "token_mean", "none", None)


def _layout(sizes: Tensor, order: Tensor | None) -> tuple[list[int], list[int]]:
    """A pack's batch sizes, and its sequences from the longest on."""
    counts = sizes.tolist()
    return counts, list(range(max(counts, default=0))) if order is None else order.tolist()


class CRF(Module):
    """A distribution over sequences of tags, given each step's score for each tag.

    A path scores the sum of its emissions, of `transitions[i, j]` wherever tag j follows tag i, and
    of `start_transitions` and `end_transitions` at its first and last tag. The parameters start
    uniform in ±0.1. A score of -inf forbids what it stands for.

    `emissions` is (steps, batch, num_tags), with `batch_first` (batch, steps, num_tags), a single
    sequence (steps, num_tags), or a `PackedSequence`. `tags` and `mask` have the same form without
    the last axis. Steps at which `mask` is false or zero are skipped, wherever they lie, and may
    hold anything.
    """

    def __init__(self, num_tags: int, batch_first: bool = False) -> None:
        super().__init__()
        self.num_tags = check_int("num_tags", num_tags, 1)
        self.batch_first = check_optional_flag("batch_first", batch_first)
        self.start_transitions = new_parameter(self.num_tags)
        self.end_transitions = new_parameter(self.num_tags)
        self.transitions = new_parameter(self.num_tags, self.num_tags)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        for parameter in self.start_transitions, self.end_transitions, self.transitions:
            init.uniform(parameter, -0.1, 0.1)

    def forward(
        self,
        emissions: Sequences,
        tags: Sequences,
        mask: Sequences | None = None,
        reduction: str | None = "sum",
    ) -> Tensor:
        """Return the log-likelihood of `tags`, which is at most 0. Its negative is the loss.

        "sum" adds up the sequences', "mean" divides that by their number and "token_mean" by the
        number of steps in the mask. "none" gives each sequence's. One without steps has 0.
        """
        reduction = check_choice("reduction", reduction, _REDUCTIONS)
        line, counted = self._read(emissions, mask)
        path = self._for_each_step(line, "tags", tags)
        (each,) = line.apply(crf, line.data, self._moves(), path, counted)
        if reduction == "token_mean":
            if counted is None:
                return each.sum() / max(math.prod(path.shape), 1)
            return each.sum() / counted.sum().clip(1, None)
        if reduction == "mean":
            return each.mean()
        return each.sum() if reduction == "sum" else line.for_caller(each)

    def marginals(self, emissions: Sequences, mask: Sequences | None = None) -> Sequences:
        """Return the probability of each tag at each step, and zeros outside the mask."""
        line, counted = self._read(emissions, mask)
        (marginals,) = line.apply(crf, line.data, self._moves(), None, counted)
        return line.restored(marginals, emissions)

    def viterbi(self, emissions: Sequences, mask: Sequences | None = None) -> Sequences:
        """Return the likeliest path of each sequence in the form of `tags`, -1 outside the mask."""
        line, counted = self._read(emissions, mask)
        (path,) = line.apply(crf_viterbi, line.data, self._moves(), counted)
        return line.restored(path, emissions)

    def decode(self, emissions: Sequences, mask: Sequences | None = None) -> list[list[int]]:
        """Return the paths of `viterbi` as lists, with one tag for each step in the mask."""
        found = self.viterbi(emissions, mask)
        if isinstance(found, PackedSequence):
            paths = [path.numpy() for path in unpack_sequence(found)]
        else:
            paths = list(np.atleast_2d(found.numpy() if self.batch_first else found.numpy().T))
        return [path[path >= 0].tolist() for path in paths]

    def _moves(self) -> Tensor:
        ends = self.start_transitions.unsqueeze(0), self.end_transitions.unsqueeze(0)
        return concatenate([self.transitions, *ends])

    def _read(self, emissions: Sequences, mask: Sequences | None) -> tuple[Timeline, Tensor | None]:
        line = Timeline(self, "emissions", emissions, self.num_tags, self.batch_first)
        return line, None if mask is None else self._for_each_step(line, "mask", mask) != 0

    def _for_each_step(self, line: Timeline, name: str, values: Tensor | PackedSequence) -> Tensor:
        shape = line.data.shape[:-1]
        if isinstance(values, PackedSequence) != (line.sizes is not None):
            form = "a Tensor" if line.sizes is None else "a PackedSequence"
            raise TypeError(
                f"CRF: {name} must be {form} like emissions, got {type(values).__name__}"
            )
        if isinstance(values, PackedSequence) and line.sizes is not None:
            if _layout(*checked_fields(values)[:2]) != _layout(line.sizes, line.order):
                raise ValueError(
                    f"CRF: {name} must be packed from the same lengths as emissions, "
                    "got other batch_sizes or sorted_indices"
                )
            return line.checked(f"the data of {name}", values.data, shape)
        if line.batch_shape:
            return line.checked(name, values, shape)
        return line.checked(name, values, shape[1:]).unsqueeze(0)

    def extra_repr(self) -> str:
        return f"{self.num_tags}, batch_first={self.batch_first}"
