"""The loss for labelling sequences without a known alignment, as a layer."""

from typing import Any

from lucid._checks import check_int
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layers.losses import _Loss

__all__ = ["CTCLoss"]


class CTCLoss(_Loss):
    """The connectionist temporal classification loss; see `functional.ctc_loss`."""

    def __init__(
        self, blank: int = 0, reduction: str | None = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction)
        self.blank = check_int("blank", blank, 0)
        self.zero_infinity = bool(zero_infinity)

    def forward(
        self, log_probs: Tensor, targets: Tensor, input_lengths: Any, target_lengths: Any
    ) -> Tensor:
        lengths = input_lengths, target_lengths
        return F.ctc_loss(
            log_probs, targets, *lengths, self.blank, self.reduction, self.zero_infinity
        )

    def extra_repr(self) -> str:
        return f"blank={self.blank}, {super().extra_repr()}, zero_infinity={self.zero_infinity}"
