"""What the parity tests cannot show of bags, draws, shuffles and margins: refusals and edges."""

import numpy as np
import pytest

import lucid
from lucid import ones, tensor
from lucid.nn import functional as F
from tests.support import assert_close, check_gradients, leaf, noise

TABLE, WORDS, SCORES = ones(4, 2), tensor([0, 1, 3]), ones(2, 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: F.embedding_bag(WORDS, TABLE), "a vector with offsets"),
        *[
            (lambda starts=starts: F.embedding_bag(WORDS, TABLE, tensor(starts)), "must rise")
            for starts in ([1], [0, 4], [0, 2, 1])
        ],
        (lambda: F.embedding_bag(WORDS[None] + 1, TABLE), "from 0 to 3"),
        (lambda: F.embedding_bag(SCORES, TABLE, per_sample_weights=SCORES), "need mode='sum'"),
        (lambda: F.prelu(SCORES, ones(2)), "1 or 3 slopes"),
        (lambda: F.glu(SCORES), "even size"),
        (lambda: F.fold(ones(1, 4, 5), 3, 2), r"C \* 4, 4\)"),
        (lambda: F.pixel_shuffle(ones(3, 2, 2), 2), r"C \* 4, H, W"),
        (lambda: F.pixel_unshuffle(ones(1, 2, 3), 2), r"W \* 2"),
        (lambda: F.gumbel_softmax(SCORES, 0), "tau must be"),
        (lambda: F.cosine_similarity(SCORES, TABLE), "must broadcast"),
        (lambda: F.gaussian_nll_loss(SCORES, SCORES, -SCORES), "var must not be negative"),
        (lambda: F.gaussian_nll_loss(SCORES, SCORES, ones(5, 2, 3)), "var must broadcast"),
        (lambda: F.margin_ranking_loss(ones(3, 1), ones(3, 1), ones(3)), "equally many axes"),
        (lambda: F.multi_margin_loss(SCORES, tensor([0, -1])), "labels from 0 to 2, got -1"),
        (lambda: F.multilabel_margin_loss(SCORES, SCORES * 3), "labels from 0 to 2, got 3"),
        (lambda: F.triplet_margin_loss(SCORES, SCORES, SCORES, margin=0), "margin must be"),
    ],
)
def test_refusal(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call()


@pytest.mark.parametrize(
    "loss",
    [
        lambda x, y: F.gaussian_nll_loss(x, y, y.exp()),
        lambda x, y: F.cosine_embedding_loss(x, y, tensor([1, -1]), -1.0),
        lambda x, y: F.multi_margin_loss(x * y, tensor([2, 0]), 2),
        lambda x, y: F.multilabel_margin_loss(x * y, tensor([[2, 0, -1], [1, -1, 0]])),
        lambda x, y: F.soft_margin_loss(x, y) + F.multilabel_soft_margin_loss(x, y.sigmoid()),
    ],
)
def test_first_and_second_derivatives(loss):
    pair = leaf(noise(0, 2, 3)), leaf(noise(1, 2, 3))
    check_gradients(lambda: loss(*pair), *pair)
    assert lucid.autograd.gradgradcheck(loss, pair)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_empty_bags_and_no_bags(mode):
    assert F.embedding_bag(WORDS[:0], -TABLE, tensor([0, 0]), mode=mode).tolist() == [[0, 0]] * 2
    assert F.embedding_bag(WORDS[:0].reshape(0, 3), TABLE, mode=mode).shape == (0, 2)


def test_a_long_bag_keeps_its_precision():
    mean = F.embedding_bag(lucid.zeros(1, 300_000, dtype="int64"), TABLE / 3)
    assert_close(mean, np.full((1, 2), 1 / 3), 1e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_gumbel_draws_follow_the_softmax_and_their_generator(dtype):
    logits = tensor(np.tile([np.log(0.2), -np.inf, np.log(0.8)], (10_000, 1)).astype(dtype))
    state = lucid.random.get_state()
    first, second = (
        F.gumbel_softmax(logits, hard=True, generator=lucid.random.Generator(3)) for _ in range(2)
    )
    assert_close(first, second, 0)
    assert lucid.random.get_state() == state and first.data.dtype == dtype
    assert (first.sum(1) == 1).all() and not first[:, 1].any()
    assert first[:, 0].mean().item() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(
    "drop",
    [
        *(F.dropout, F.alpha_dropout, F.dropout2d, F.dropout3d, F.drop_path),
        lambda x, **options: F.dropout1d(x[0], **options),
        lambda x, **options: F.drop_block(x, 2, **options),
    ],
)
def test_dropout_draws_from_its_generator_alone(drop):
    x, state = ones(20, 20, 3, 3), lucid.random.get_state()
    first, second, other = (drop(x, p=0.5, generator=lucid.random.Generator(n)) for n in (1, 1, 2))
    assert first.tolist() == second.tolist() != other.tolist()
    assert lucid.random.get_state() == state
