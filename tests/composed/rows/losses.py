from functools import partial

import lucid
from lucid._ops.focal_loss import focal_loss
from lucid._tensor import apply
from lucid.nn import functional as F
from tests.composed.rows import row
from tests.composed.rows.dense import labels_from

REDUCTIONS = ("mean", "sum", "none")
PAIR = (2, 3), (2, 3)


def reduced(loss):
    return lambda *xs: [loss(*xs, reduction=reduction) for reduction in REDUCTIONS]


def of_labels(loss, weighted=False, **options):
    def function(scores, x, **reduction):
        weight = lucid.tensor([0.5, 0.0, 2.0]) if weighted else None
        return loss(scores, labels_from(x, 3), weight, **options, **reduction)

    return reduced(function)


def of_chances(loss):
    return reduced(lambda x, t, *rest, **options: loss(x, t.sigmoid(), *rest, **options))


def bce(x, *others, **options):
    return F.binary_cross_entropy(x.sigmoid(), *others, **options)


def soft_cross_entropy(x, t, **options):
    return F.cross_entropy(x, t, lucid.tensor([0.5, 0.0, 2.0]), label_smoothing=0.2, **options)


def ctc(padded, **options):
    def function(scores, x, **reduction):
        labels = labels_from(x, 2) * 2
        targets = labels if padded else labels.flatten()[:4]
        steps = lucid.tensor([4, 3 - 2 * bool(options), 2])
        return F.ctc_loss(scores, targets, steps, [2, 2, 0], 1, **options, **reduction)

    return reduced(function)


ROWS = [
    row("triplet_margin_loss", partial(F.triplet_margin_loss, swap=True), *PAIR, (2, 3)),
    row("poisson_nll_loss", F.poisson_nll_loss, *PAIR),
    row("mse_loss", reduced(F.mse_loss), *PAIR),
    row("mse_loss of scalars", reduced(F.mse_loss), (), ()),
    row("l1_loss", reduced(F.l1_loss), *PAIR),
    row("huber_loss", reduced(partial(F.smooth_l1_loss, beta=0.8)), *PAIR),
    row("bce", of_chances(bce), *PAIR),
    row("bce with a weight", of_chances(bce), *PAIR, (3,)),
    row("bce with logits", of_chances(F.binary_cross_entropy_with_logits), *PAIR),
    row("bce with both weights", of_chances(F.binary_cross_entropy_with_logits), *PAIR, (), (3,)),
    row("kl_div", of_chances(F.kl_div), *PAIR),
    row("kl_div of logs", reduced(partial(F.kl_div, log_target=True)), *PAIR),
    *[
        row(f"{name} of {shape}", function, shape, shape[:1] + shape[2:])
        for shape in ((6, 3), (2, 3, 2, 2))
        for name, function in {
            "nll_loss": of_labels(F.nll_loss),
            "weighted nll_loss": of_labels(F.nll_loss, True, ignore_index=2),
            "cross_entropy": of_labels(F.cross_entropy),
            "smoothed cross_entropy": of_labels(F.cross_entropy, label_smoothing=0.2),
            "weighted cross_entropy": of_labels(
                F.cross_entropy, True, ignore_index=2, label_smoothing=0.2
            ),
        }.items()
    ],
    row("cross_entropy of a vector", of_labels(F.cross_entropy), (3,), ()),
    row("soft cross_entropy", of_chances(F.cross_entropy), (3,), (3,)),
    row("weighted soft cross_entropy", of_chances(soft_cross_entropy), (2, 3, 2), (2, 3, 2)),
    row(
        "focal_loss",
        lambda x, y: apply(focal_loss, x, labels_from(y * 2, 5) - 2, alpha=0.3, gamma=1.5),
        *[(2, 4, 3), (2, 4)],
    ),
    row("ctc_loss", ctc(True), (4, 3, 3), (3, 2)),
    row("ctc_loss of an impossible target", ctc(False, zero_infinity=True), (4, 3, 3), (3, 2)),
    row("layer_norm", lambda x, w, b: F.layer_norm(x, (2, 3), w, b), (2, 2, 3), *PAIR),
    row("layer_norm alone", lambda x: F.layer_norm(x.T, 3, eps=0), (3, 2)),
    row("rms_norm", lambda x, w: F.rms_norm(x, 3, w, 0.1), (2, 3), (3,)),
    *[
        row(f"normalize {order}", lambda x, p=order: F.normalize(x, p, eps=1.7), (4, 3))
        for order in (1, 2, 3, float("inf"))
    ],
]
