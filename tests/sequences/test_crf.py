import itertools

import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid.autograd import grad
from lucid.nn.utils import rnn
from tests.support import as_array, assert_close, check_gradients, leaf, noise, on_each_thread_count


def build(tags, dtype="float64", scale=1.0, **options):
    crf = nn.CRF(tags, **options).to(np.dtype(dtype))
    for seed, parameter in enumerate(crf.parameters()):
        parameter.data[...] = scale * noise(seed, *parameter.shape, dtype="float32")
    return crf


def score_of(crf, emissions, path):
    start, end, moves = (x.data.astype(float) for x in crf.parameters())
    steps = emissions[np.arange(len(path)), path].astype(float)
    return start[path[0]] + steps.sum() + moves[path[:-1], path[1:]].sum() + end[path[-1]]


def by_enumeration(crf, emissions):
    """Every path, and its log-probability."""
    paths = np.array(list(itertools.product(range(crf.num_tags), repeat=len(emissions))))
    scores = np.array([score_of(crf, emissions, path) for path in paths])
    return paths, scores - np.logaddexp.reduce(scores)


def by_recursion(crf, emissions, merge=np.logaddexp.reduce):
    """For each step and tag, the merged scores of the paths through it."""
    start, end, moves = (x.data.astype(float) for x in crf.parameters())
    alpha, beta = [start + emissions[0]], [end]
    for ahead, behind in zip(emissions[1:], emissions[:0:-1], strict=True):
        alpha.append(merge(alpha[-1][:, None] + moves, 0) + ahead)
        beta.append(merge(moves + behind + beta[-1], 1))
    return np.array(alpha) + beta[::-1]


@pytest.mark.parametrize("scale", [1, 300])
@pytest.mark.parametrize("forbids", [False, True])
def test_against_every_path(isa, dtype, scale, forbids):
    crf, emissions = build(3, dtype, scale), scale * noise(5, 4, 3, dtype=dtype)
    if forbids:
        crf.transitions.data[:, 1] = crf.transitions.data[2, 0] = emissions[2, 0] = -np.inf
    paths, log_probs = by_enumeration(crf, emissions)
    batch = lucid.tensor(emissions[:, None].repeat(len(paths), 1))
    assert_close(crf(batch, lucid.tensor(paths.T), reduction="none"), log_probs)
    marginals = np.einsum("p,ptk->tk", np.exp(log_probs), np.eye(3)[paths])
    assert_close(crf.marginals(lucid.tensor(emissions)), marginals)
    assert crf.decode(lucid.tensor(emissions)) == [paths[log_probs.argmax()].tolist()]


@pytest.mark.parametrize("tags", [1, 2, 7, 16, 17, 33])
def test_sizes_around_a_vector(dtype, tags):
    emissions, path = 2 * noise(5, 9, 35, tags, dtype="float32"), (noise(6, 9, 35) + 1) / 2 * tags
    path, weights = lucid.tensor(path.astype(int)), noise(7, 9, 35, tags, dtype="float32")

    def run(crf, **options):
        x = leaf(emissions.astype(crf.transitions.data.dtype))
        likelihoods, marginals = crf(x, path, reduction="none"), crf.marginals(x)
        sources = [x, *crf.parameters()]
        first = grad((likelihoods * weights[0, :, 0]).sum(), sources, **options)
        second = grad((marginals * weights).sum(), sources, **options)
        return likelihoods, marginals, crf.viterbi(x), *first, *second

    crf = build(tags, dtype)
    sums = np.stack([by_recursion(crf, x) for x in emissions.swapaxes(0, 1)], 1)
    totals = np.logaddexp.reduce(sums[0], 1)
    scores = [score_of(crf, emissions[:, i], path.data[:, i]) for i in range(35)]
    best = np.stack([by_recursion(crf, x, np.max).argmax(1) for x in emissions.swapaxes(0, 1)], 1)
    # With create_graph the gradients come from the composition.
    slopes = run(build(tags), create_graph=True)[3:]
    expected = scores - totals, np.exp(sums - totals[:, None]), best, *(x.data for x in slopes)
    for isa in _kernels.supported_isas():
        _kernels.set_isa(isa)
        for ours, theirs in zip(on_each_thread_count(lambda: run(crf)), expected, strict=True):
            np.testing.assert_allclose(
                as_array(ours), theirs, 0, 1e-4 if dtype == "float32" else 1e-10
            )


@pytest.mark.parametrize("forbidden", [0, -1e4, -np.inf])
def test_gradients(forbidden):
    crf, emissions = build(3), leaf(noise(5, 4, 2, 3))
    crf.transitions.data[:, 1] += forbidden
    tags = lucid.tensor([[1, 0], [0, 2], [2, 2], [0, 0]])
    mask = lucid.tensor([[1, 0], [1, 1], [0, 1], [1, 0]])

    def run():
        return crf(emissions, tags, mask, "none"), crf.marginals(emissions, mask)

    check_gradients(run, emissions, *crf.parameters())
    slope = grad(run()[0].sum(), emissions, create_graph=True)
    assert np.isfinite(grad((slope**2).sum(), crf.transitions)).all()


def test_the_loss_is_never_negative(isa, dtype):
    crf = build(5, dtype)
    for scale in 30, 1e3, 1e6:
        emissions = lucid.tensor(scale * noise(5, 3, 200, 5, dtype=dtype))
        likelihoods = crf(emissions, crf.viterbi(emissions), reduction="none")
        assert likelihoods.max().item() <= 0 and likelihoods.min().item() > -3


def test_a_long_sequence_stays_precise_in_float32():
    emissions = noise(5, 20_000, 4, dtype="float32") + 50
    found = []
    for dtype in "float32", "float64":
        crf, x = build(4, dtype), leaf(emissions.astype(dtype))
        marginals = crf.marginals(x)
        slope = grad(marginals[:, 0].sum(), x)
        found.append([crf(x, lucid.tensor(emissions.argmax(1))), marginals, slope])
    for ours, theirs in zip(*found, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("form", ["steps first", "batch first", "pack"])
def test_a_batch_with_padding_and_holes_gives_what_its_sequences_do_alone(form):
    mask = np.array([[1, 1, 0, 0, 0], [0] * 5, [1] * 5, [0, 1, 0, 1, 1], [0, 0, 0, 0, 1]], bool)
    crf, emissions = build(4, batch_first=form == "batch first"), 2 * noise(5, 5, 5, 4)
    tags = np.where(mask, (noise(6, 5, 5) * 2 + 2).astype(int), -100 if crf.batch_first else np.nan)
    emissions[~mask] = np.nan
    x, path, kept = leaf(emissions), lucid.tensor(tags), lucid.tensor(mask)
    alone = [(x[i][kept[i]], path[i][kept[i]]) for i in range(5)]
    if form == "pack":
        scores, path = (rnn.pack_sequence(each, False) for each in zip(*alone, strict=True))
        kept, marginals = None, rnn.unpack_sequence(crf.marginals(scores))
    else:
        scores, path, kept = (t if crf.batch_first else t.swapaxes(0, 1) for t in (x, path, kept))
        marginals = crf.marginals(scores, kept).data.swapaxes(0, int(not crf.batch_first))
        assert not marginals[~mask].any()
        assert (crf.viterbi(scores, kept) == -1).tolist() == (~kept).tolist()
        marginals = [row[counts] for row, counts in zip(marginals, mask, strict=True)]

    each = lucid.stack([crf(*pair, reduction="none") for pair in alone])
    assert_close(crf(scores, path, kept, "none"), each)
    for reduction, count in ("sum", 1), ("mean", 5), ("token_mean", mask.sum()):
        assert_close(crf(scores, path, kept, reduction), each.sum() / count)
    assert crf.decode(scores, kept) == [crf.decode(steps)[0] for steps, _ in alone]
    assert [len(found) for found in crf.decode(scores, kept)] == mask.sum(1).tolist()
    for ours, (steps, _) in zip(marginals, alone, strict=True):
        assert_close(ours, crf.marginals(steps))
    sources = [x, *crf.parameters()]
    batched = grad(crf(scores, path, kept), sources, retain_graph=True)
    for ours, theirs in zip(batched, grad(each.sum(), sources), strict=True):
        assert np.isfinite(ours).all()
        assert_close(ours, theirs)


@pytest.mark.parametrize("shape", [(0, 2), (3, 0)])
def test_nothing_to_tag(shape):
    crf, x = build(2), leaf(np.zeros((*shape, 2)))
    likelihood = crf(x, lucid.zeros(shape), reduction="token_mean")
    assert likelihood.item() == 0 and crf.decode(x) == [[]] * shape[1]
    for create_graph in True, False:
        total = crf(x, lucid.zeros(shape)) + crf.marginals(x).sum()
        assert grad(total, crf.end_transitions, create_graph=create_graph).tolist() == [0, 0]


def pack(*lengths, width=()):
    return rnn.pack_sequence([lucid.zeros(n, *width) for n in lengths], enforce_sorted=False)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ((lucid.ones(2, 1, 4), lucid.ones(2, 1)), ValueError, r"\(steps, batch, 3\)"),
        ((lucid.ones(2, 1, 3), lucid.ones(1, 2)), ValueError, r"tags must have shape \(2, 1\)"),
        ((lucid.ones(2, 3), lucid.tensor([0, 3])), IndexError, "from 0 to 2 .* got 3"),
        ((lucid.ones(2, 3), lucid.tensor([0, 0.5])), ValueError, "tags must hold whole numbers"),
        ((lucid.ones(2, 3), lucid.ones(2), lucid.ones(3)), ValueError, "mask must have shape"),
        ((lucid.ones(2, 3), lucid.ones(2), None, "max"), ValueError, "reduction must be one of"),
        ((pack(2, 1, width=[3]), lucid.ones(3)), TypeError, "tags must be a PackedSequence"),
        ((pack(2, 1, width=[3]), pack(1, 2)), ValueError, "from the same lengths"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        nn.CRF(3)(*arguments)
