"""A softmax over very many classes, most of which are rare."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lucid.torch._tensor import Tensor
from lucid.torch.nn import functional as F
from lucid.torch.nn.common_types import Device, DType
from lucid.torch.nn.modules._layer import Layer
from lucid.torch.nn.modules.container import ModuleList, Sequential
from lucid.torch.nn.modules.linear import Linear

__all__ = ["AdaptiveLogSoftmaxWithLoss"]


class _ASMoutput(NamedTuple):
    output: Tensor
    loss: Tensor


class AdaptiveLogSoftmaxWithLoss(Layer):
    """Scores the classes before the first cutoff directly, and the rest through narrow clusters."""

    def __init__(
        self,
        in_features: int,
        n_classes: int,
        cutoffs: Sequence[int],
        div_value: float = 4.0,
        head_bias: bool = False,
        device: Device = None,
        dtype: DType = None,
    ) -> None:
        ends = [*cutoffs, n_classes]
        if len(ends) < 2 or any(low >= high for low, high in pairwise([0, *ends])):
            raise ValueError(
                f"cutoffs must rise strictly within 1 to {n_classes - 1}, got {cutoffs}"
            )
        self._start_with(in_features=in_features, n_classes=n_classes, cutoffs=ends)
        self.div_value, self.head_bias = div_value, head_bias
        self.shortlist_size, self.n_clusters = ends[0], len(ends) - 1
        self.head_size = self.shortlist_size + self.n_clusters
        self.head = Linear(in_features, self.head_size, head_bias, device, dtype)
        self.tail = ModuleList()
        for number, (low, high) in enumerate(pairwise(ends), 1):
            sizes = in_features, int(in_features // div_value**number), high - low
            maps = [Linear(a, b, False, device, dtype) for a, b in pairwise(sizes)]
            self.tail.append(Sequential(*maps))

    def reset_parameters(self) -> None:
        for layer in self.modules():
            if isinstance(layer, Linear):
                layer.reset_parameters()

    def forward(self, input_: Tensor, target_: Tensor) -> _ASMoutput:
        if target_.ndim > 1 or input_.shape[:-1] != target_.shape:
            raise RuntimeError(
                f"target_ must have a label for each row of {tuple(input_.shape)}, "
                f"got shape {tuple(target_.shape)}"
            )
        rows, labels = input_.reshape(-1, input_.shape[-1]), target_.reshape(-1)
        if ((labels < 0) | (labels >= self.n_classes)).any():
            raise RuntimeError(f"labels must lie within 0 to {self.n_classes - 1}, got {labels}")
        losses, in_head = rows.new_zeros(len(labels)), labels
        for number, (low, high) in enumerate(pairwise(self.cutoffs)):
            if (members := (labels >= low) & (labels < high)).any():
                scores = self.tail[number](rows[members])
                losses[members] = F.cross_entropy(scores, labels[members] - low, reduction="none")
                in_head = in_head.masked_fill(members, self.shortlist_size + number)
        losses = losses + F.cross_entropy(self.head(rows), in_head, reduction="none")
        return _ASMoutput(-losses.reshape(target_.shape), losses.mean())

    def log_prob(self, input: Tensor) -> Tensor:
        """Return the log-probabilities of all classes."""
        head, first = F.log_softmax(self.head(input), 1), self.shortlist_size
        out = F.pad(head[:, :first], (0, self.n_classes - first))
        for number, (low, high) in enumerate(pairwise(self.cutoffs)):
            within = F.log_softmax(self.tail[number](input), 1)
            out[:, low:high] = within + head[:, first + number, None]
        return out

    def predict(self, input: Tensor) -> Tensor:
        """Return the likeliest class of each row."""
        return self.log_prob(input).argmax(1)
