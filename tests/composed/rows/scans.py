import lucid
from lucid import nn
from lucid._ops import scans
from lucid._tensor import apply
from lucid.nn.utils import rnn
from tests.composed.rows import row

PACKED = {"batch_first": False}
DENSE = {"batch_first": True}
TAGS = lucid.tensor([[0, 2, 1], [1, 1, 0], [2, 0, 2], [1, 2, 0]])
HOLES = lucid.tensor([[1, 0, 0], [0, 1, 0], [1, 1, 0], [1, 0, 0]])


def layout():
    """Of a pack of sequences with 3, 1 and 0 steps."""
    return lucid.tensor([2, 1, 1]), lucid.tensor([2, 0, 1])


def selective(x, delta, a, *others, **options):
    return apply(scans.selective_scan, x, delta.abs() / 2, -a.abs(), *others, **options)


def crf_of(transitions, start, end):
    crf = nn.CRF(3)
    vars(crf).update(transitions=transitions, start_transitions=start, end_transitions=end)
    return crf


def pack(x):
    return rnn.PackedSequence(x, *layout())


def crf_on_masks(emissions, *parameters):
    crf = crf_of(*parameters)
    return (
        crf(emissions, TAGS, HOLES, "none"),
        crf.marginals(emissions, HOLES),
        crf.viterbi(emissions, HOLES),
    )


def crf_on_packs(emissions, *parameters):
    crf, scores = crf_of(*parameters), pack(emissions)
    return crf(scores, pack(TAGS[:, 0])), crf.marginals(scores).data, crf.viterbi(scores).data


ROWS = [
    row(
        "complex scan", lambda a, b: abs(lucid.linear_scan(a * 0.2j, b + 1j, 0, 1)), (3, 1), (3, 2)
    ),
    row(
        "min_gru",
        lambda x: apply(scans.min_gru, x, None, None, None, reverse=False, positive=True, **DENSE),
        (2, 3, 4),
    ),
    row(
        "min_gru, packed",
        lambda *xs: apply(scans.min_gru, *xs, *layout(), reverse=True, positive=False, **PACKED),
        (4, 4),
        (3, 2),
    ),
    row(
        "causal_conv",
        lambda *xs: apply(scans.causal_conv, *xs, None, None, None, None, **DENSE),
        (2, 4, 2),
        (3, 2),
    ),
    row(
        "causal_conv, packed",
        lambda *xs: apply(scans.causal_conv, *xs, *layout(), **PACKED),
        *[(4, 2), (3, 2), (2,), (3, 2, 2)],
    ),
    row(
        "selective_scan",
        lambda *xs: selective(*xs, None, None, None, **DENSE),
        *[(2, 3, 4), (2, 3, 4), (2, 4), (2, 3, 2), (2, 3, 2)],
    ),
    row(
        "selective_scan, packed",
        lambda *xs: selective(*xs, *layout(), **PACKED),
        *[(4, 3), (4, 3), (2, 3), (4, 2), (4, 2), (3, 2, 3)],
    ),
    row("crf", crf_on_masks, (4, 3, 3), (3, 3), (3,), (3,)),
    row("crf, packed", crf_on_packs, (4, 3), (3, 3), (3,), (3,)),
]
