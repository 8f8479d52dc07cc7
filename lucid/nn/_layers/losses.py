"""Losses as layers. `reduction` is "mean", "sum", or "none" (also None) for no reduction."""

from lucid._checks import check_number
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._module import Module
from lucid.nn.functional._class_losses import REDUCTIONS, check_ignore_index, check_reduction

__all__ = ["CrossEntropyLoss", "NLLLoss"]


class _Loss(Module):
    _reductions: tuple[str | None, ...] = REDUCTIONS

    def __init__(self, reduction: str | None = "mean") -> None:
        super().__init__()
        check_reduction(reduction, self._reductions)
        self.reduction = reduction

    def extra_repr(self) -> str:
        return f"reduction={self.reduction!r}"


class _WeightedLoss(_Loss):
    weight: Tensor | None

    def __init__(self, weight: Tensor | None, reduction: str | None) -> None:
        super().__init__(reduction)
        self.register_buffer("weight", weight)


class CrossEntropyLoss(_WeightedLoss):
    """The cross-entropy of logits and labels or probabilities; see `functional.cross_entropy`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str | None = "mean",
        eps: float = 1e-7,
        ignore_index: int | None = None,
        label_smoothing: float = 0.0,
    ) -> None:
        super().__init__(weight, reduction)
        self.eps = eps
        self.ignore_index = check_ignore_index(ignore_index)
        self.label_smoothing = check_number("label_smoothing", label_smoothing, 0, 1)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.cross_entropy(
            input_,
            target,
            self.weight,
            self.reduction,
            self.eps,
            self.ignore_index,
            self.label_smoothing,
        )


class NLLLoss(_WeightedLoss):
    """Minus the log-probability of each label; see `functional.nll_loss`."""

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str | None = "mean",
        ignore_index: int | None = None,
    ) -> None:
        super().__init__(weight, reduction)
        self.ignore_index = check_ignore_index(ignore_index)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.nll_loss(input_, target, self.weight, self.reduction, self.ignore_index)
