"""GPT-2 and BERT. tests/parity/ holds them against transformers."""

import numpy as np
import pytest

import lucid
from lucid import decoding, models
from lucid.nn import functional as F
from tests.support import assert_close

TOKENS = np.array([[1, 5, 2, 9, 3, 3], [4, 0, 7, 8, 6, 2]])


def lively(model):
    """The first weights are too small for the attention to matter."""
    for parameter in model.parameters():
        lucid.nn.init.normal(parameter, std=0.5)
    return model.eval()


@pytest.fixture
def gpt():
    return lively(models.GPT2(10, 8, 8, 2, 2))


@pytest.fixture
def bert():
    return lively(models.BERT(10, 8, 8, 2, 2, masked_lm=True))


@pytest.mark.parametrize("cuts", [[6], [1, 2, 3, 4, 5, 6], [2, 5, 6]])
def test_steps_give_the_logits_of_the_whole(gpt, cuts):
    tokens, cache = lucid.tensor(TOKENS), gpt.new_cache(2)
    for start, stop in zip([0, *cuts], cuts, strict=False):
        logits, cache = gpt.step(tokens[:, start:stop], cache)
        assert_close(logits, gpt(tokens).data[:, stop - 1], 1e-5)
    assert [part.shape for part in cache] == [(2, 2, 6, 8)] * 2


def test_gpt_learns_to_count_and_is_decoded():
    model = models.GPT2(10, 8, 16, 1, 2, dropout_rate=0.0)
    optimizer = lucid.optim.Adam(model.parameters(), lr=0.02)
    rows = lucid.tensor((np.arange(10)[:, None] + np.arange(8)) % 10)
    for _ in range(60):
        optimizer.zero_grad()
        F.cross_entropy(model(rows[:, :-1]).reshape(-1, 10), rows[:, 1:].reshape(-1)).backward()
        optimizer.step()
    found = decoding.beam_search(model.eval().step, [7, 2], model.new_cache(2), max_length=4)
    assert found.tokens.tolist() == [[8, 9, 0, 1], [3, 4, 5, 6]]


def test_padding_changes_nothing_in_bert(bert):
    tokens, mask = lucid.tensor(TOKENS), lucid.tensor(np.arange(6) < np.array([[6], [4]]))
    assert_close(bert(tokens, mask)[1:, :4], bert(tokens[1:, :4]), 1e-5)
    vectors = bert.embed(tokens, mask.astype(lucid.Int64))
    mean = bert(tokens[1:, :4]).data.mean(1)
    assert_close(vectors[1:], mean / np.linalg.norm(mean), 1e-5)
    assert bert.predict(bert(tokens)).shape == (2, 6, 10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gpt, bert, x: gpt(x[0]), r"tokens must have shape \(N, L\)"),
        (lambda gpt, bert, x: bert(x[:, :0]), "L > 0"),
        (lambda gpt, bert, x: bert(x.tile((1, 2))), "at most 8, got 12"),
        (lambda gpt, bert, x: gpt.step(x, gpt.step(x, gpt.new_cache(2))[1]), "at most 8, got 12"),
        (lambda gpt, bert, x: gpt.step(x, gpt.new_cache(3)), "cache must come from"),
        (lambda gpt, bert, x: gpt.step(x, None), "cache must come from.*NoneType"),
        (lambda gpt, bert, x: bert(x, x[:1]), "attention_mask must have shape"),
        (lambda gpt, bert, x: bert(x, None, x[0]), "segments must have shape"),
        (lambda gpt, bert, x: models.BERT(10, 8, 8, 1, 2).predict(bert(x)), "masked_lm=True"),
        (lambda gpt, bert, x: models.gpt2(num_heads=7), "num_heads must divide"),
        (lambda gpt, bert, x: models.gpt2(depth=2**31), "depth"),
    ],
)
def test_bad_input(gpt, bert, call, message):
    with pytest.raises((ValueError, RuntimeError), match=message):
        call(gpt, bert, lucid.tensor(TOKENS))
