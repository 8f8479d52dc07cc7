"""Losses as layers. `reduction` is "mean", "sum", or "none" (also None) for no reduction."""

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._tensor import Tensor
from lucid.nn import functional as F
from lucid.nn._module import Module
from lucid.nn.functional._class_losses import REDUCTIONS, check_ignore_index, check_reduction
from lucid.nn.functional._indices import Integers
from lucid.nn.functional._pair_losses import KL_REDUCTIONS

__all__ = [
    "BCELoss",
    "BCEWithLogitsLoss",
    "CTCLoss",
    "CrossEntropyLoss",
    "GaussianNLLLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "MSELoss",
    "NLLLoss",
    "PoissonNLLLoss",
    "SmoothL1Loss",
]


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


class BCELoss(_WeightedLoss):
    """The cross-entropy of probabilities and targets; see `functional.binary_cross_entropy`."""

    def __init__(
        self, weight: Tensor | None = None, reduction: str | None = "mean", eps: float = 1e-7
    ) -> None:
        super().__init__(weight, reduction)
        self.eps = check_number("eps", eps, 0, 0.5)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy(input_, target, self.weight, self.reduction, self.eps)


class BCEWithLogitsLoss(_WeightedLoss):
    """`BCELoss` of the sigmoid of logits, which is exact, so `eps` has no effect.

    `pos_weight` scales the term of the positive class.
    """

    pos_weight: Tensor | None

    def __init__(
        self,
        weight: Tensor | None = None,
        reduction: str | None = "mean",
        eps: float = 1e-7,
        pos_weight: Tensor | None = None,
    ) -> None:
        super().__init__(weight, reduction)
        self.eps = eps
        self.register_buffer("pos_weight", pos_weight)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.binary_cross_entropy_with_logits(
            input_, target, self.weight, self.pos_weight, self.reduction
        )


class MSELoss(_Loss):
    """The squared error."""

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.mse_loss(input_, target, self.reduction)


class L1Loss(_Loss):
    """The absolute error."""

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.l1_loss(input_, target, self.reduction)


class HuberLoss(_Loss):
    """`e**2 / 2` for an error `e` up to `delta`, and `delta * (e - delta / 2)` beyond."""

    def __init__(self, reduction: str | None = "mean", delta: float = 1.0) -> None:
        super().__init__(reduction)
        self.delta = check_number("delta", delta, 0, open_low=True)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.huber_loss(input_, target, self.delta, self.reduction)


class SmoothL1Loss(_Loss):
    """`e**2 / (2 * beta)` for an error `e` up to `beta`, and `e - beta / 2` beyond."""

    def __init__(self, reduction: str | None = "mean", beta: float = 1.0) -> None:
        super().__init__(reduction)
        self.beta = check_number("beta", beta, 0)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.smooth_l1_loss(input_, target, self.reduction, self.beta)


class KLDivLoss(_Loss):
    """The Kullback-Leibler divergence; see `functional.kl_div`, also for "batchmean"."""

    _reductions = KL_REDUCTIONS

    def __init__(self, reduction: str | None = "mean", log_target: bool = False) -> None:
        super().__init__(reduction)
        self.log_target = check_optional_flag("log_target", log_target)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.kl_div(input_, target, self.reduction, self.log_target)


class GaussianNLLLoss(_Loss):
    """Minus the log-likelihood under a normal distribution; see `functional.gaussian_nll_loss`."""

    def __init__(
        self, *, full: bool = False, eps: float = 1e-6, reduction: str | None = "mean"
    ) -> None:
        super().__init__(reduction)
        self.full, self.eps = check_optional_flag("full", full), check_number("eps", eps, 0)

    def forward(self, input_: Tensor, target: Tensor, var: Tensor | float) -> Tensor:
        return F.gaussian_nll_loss(input_, target, var, self.full, self.eps, self.reduction)


class PoissonNLLLoss(_Loss):
    """Minus the log-likelihood of counts; see `functional.poisson_nll_loss`."""

    def __init__(
        self,
        log_input: bool = True,
        full: bool = False,
        *,
        eps: float = 1e-8,
        reduction: str | None = "mean",
    ) -> None:
        super().__init__(reduction)
        self.log_input = check_optional_flag("log_input", log_input)
        self.full, self.eps = check_optional_flag("full", full), check_number("eps", eps, 0)

    def forward(self, input_: Tensor, target: Tensor) -> Tensor:
        return F.poisson_nll_loss(
            input_, target, self.log_input, self.full, eps=self.eps, reduction=self.reduction
        )


class CTCLoss(_Loss):
    """The connectionist temporal classification loss; see `functional.ctc_loss`."""

    def __init__(
        self, blank: int = 0, reduction: str | None = "mean", zero_infinity: bool = False
    ) -> None:
        super().__init__(reduction)
        self.blank = check_int("blank", blank, 0)
        self.zero_infinity = check_optional_flag("zero_infinity", zero_infinity)

    def forward(
        self,
        log_probs: Tensor,
        targets: Tensor,
        input_lengths: Integers | int,
        target_lengths: Integers | int,
    ) -> Tensor:
        lengths = input_lengths, target_lengths
        return F.ctc_loss(
            log_probs, targets, *lengths, self.blank, self.reduction, self.zero_infinity
        )

    def extra_repr(self) -> str:
        return f"blank={self.blank}, {super().extra_repr()}, zero_infinity={self.zero_infinity}"
