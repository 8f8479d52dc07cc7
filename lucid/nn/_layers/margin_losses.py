"""The margin and triplet losses as layers."""

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._layers.losses import _Loss, _WeightedLoss
from lucid.nn.functional._margin_losses import Distance, check_distance

__all__ = [
    "CosineEmbeddingLoss",
    "HingeEmbeddingLoss",
    "MarginRankingLoss",
    "MultiLabelMarginLoss",
    "MultiLabelSoftMarginLoss",
    "MultiMarginLoss",
    "SoftMarginLoss",
    "TripletMarginLoss",
    "TripletMarginWithDistanceLoss",
]


class _MarginLoss(_Loss):
    def __init__(self, margin: float = 0.0, reduction: str | None = "mean") -> None:
        super().__init__(reduction)
        self.margin = check_number("margin", margin)

    def extra_repr(self) -> str:
        return f"margin={self.margin}, {super().extra_repr()}"


class MarginRankingLoss(_MarginLoss):
    """`max(0, margin - target * (input1 - input2))`, for targets of 1 or -1."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return F.margin_ranking_loss(input1, input2, target, self.margin, self.reduction)


class CosineEmbeddingLoss(_MarginLoss):
    """`1 - cosine` of two vectors for a target of 1, and `max(0, cosine - margin)` for -1."""

    def forward(self, input1: Tensor, input2: Tensor, target: Tensor) -> Tensor:
        return F.cosine_embedding_loss(input1, input2, target, self.margin, self.reduction)


class HingeEmbeddingLoss(_MarginLoss):
    """A distance for a target of 1, and `max(0, margin - distance)` for -1."""

    def __init__(self, margin: float = 1.0, reduction: str | None = "mean") -> None:
        super().__init__(margin, reduction)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.hinge_embedding_loss(input_, target, self.margin, self.reduction)


class SoftMarginLoss(_Loss):
    """`log(1 + exp(-target * input_))`, for targets of 1 or -1."""

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.soft_margin_loss(input_, target, self.reduction)


class MultiLabelSoftMarginLoss(_WeightedLoss):
    """The binary cross-entropy of logits (..., C), averaged over the classes."""

    def __init__(self, weight: Tensor | None = None, reduction: str | None = "mean") -> None:
        super().__init__(weight, reduction)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.multilabel_soft_margin_loss(input_, target, self.weight, self.reduction)


class MultiMarginLoss(_WeightedLoss):
    """The hinge loss of scores for classes; see `functional.multi_margin_loss`."""

    def __init__(
        self,
        p: int = 1,
        margin: float = 1.0,
        weight: Tensor | None = None,
        reduction: str | None = "mean",
    ) -> None:
        super().__init__(weight, reduction)
        self.p, self.margin = check_int("p", p, 1, 2), check_number("margin", margin)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.multi_margin_loss(input_, target, self.p, self.margin, self.weight, self.reduction)


class MultiLabelMarginLoss(_Loss):
    """The hinge loss for several labels each; see `functional.multilabel_margin_loss`."""

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.multilabel_margin_loss(input_, target, self.reduction)


class _TripletLoss(_MarginLoss):
    def __init__(self, margin: float, swap: bool, reduction: str | None) -> None:
        super().__init__(check_number("margin", margin, 0, open_low=True), reduction)
        self.swap = check_optional_flag("swap", swap)


class TripletMarginLoss(_TripletLoss):
    """Wants an anchor nearer to a positive than to a negative; see `F.triplet_margin_loss`."""

    def __init__(
        self,
        margin: float = 1.0,
        p: float = 2.0,
        eps: float = 1e-6,
        swap: bool = False,
        reduction: str | None = "mean",
    ) -> None:
        super().__init__(margin, swap, reduction)
        self.p, self.eps = check_number("p", p), check_number("eps", eps)

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        options = self.margin, self.p, self.eps, self.swap, self.reduction
        return F.triplet_margin_loss(anchor, positive, negative, *options)


class TripletMarginWithDistanceLoss(_TripletLoss):
    """`TripletMarginLoss` with any `distance_function(x1, x2)`."""

    def __init__(
        self,
        *,
        distance_function: Distance | None = None,
        margin: float = 1.0,
        swap: bool = False,
        reduction: str | None = "mean",
    ) -> None:
        super().__init__(margin, swap, reduction)
        self.distance_function = check_distance(distance_function)

    def forward(self, anchor: Tensor, positive: Tensor, negative: Tensor) -> Tensor:
        return F.triplet_margin_with_distance_loss(
            *(anchor, positive, negative),
            distance_function=self.distance_function,
            margin=self.margin,
            swap=self.swap,
            reduction=self.reduction,
        )
