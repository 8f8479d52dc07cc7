import collections
import dataclasses
import itertools
import pickle

import numpy as np
import pytest

import lucid
from lucid import decoding, nn
from lucid.nn import functional as F
from tests.support import assert_close, noise, on_each_thread_count

EOS = 0


def log_softmax(x):
    return x - np.logaddexp.reduce(x, -1, keepdims=True)


class Chain:
    """A model in which a token depends on the two before it. Its state is the earlier of those."""

    def __init__(self, seed, size=3):
        self.table, self.calls = log_softmax(3 * noise(seed, size, size, size)), 0

    def __call__(self, tokens, before):
        self.calls += 1
        return lucid.tensor(self.table[before.data, tokens.data]), tokens

    def log_prob(self, start, output):
        text = [start, start, *output]
        return self.table[text[:-2], text[1:-1], text[2:]].sum()

    def run(self, search, start, **options):
        return search(self, start, lucid.tensor(start), **{"eos": EOS} | options)


def outputs_of(found):
    rows = found.tokens.data.reshape(found.lengths.size, -1)
    return [row[:n].tolist() for row, n in zip(rows, found.lengths.data.flat, strict=True)]


@pytest.mark.parametrize("penalty", [0, 0.6, 4])
@pytest.mark.parametrize("seed", range(6))
def test_stopping_early_never_loses_a_winner(seed, penalty):
    model = Chain(seed)
    bodies = [list(body) for n in range(6) for body in itertools.product([1, 2], repeat=n)]
    every = [body if len(body) == 5 else [*body, EOS] for body in bodies]
    every.sort(key=lambda output: -model.log_prob(1, output) / ((5 + len(output)) / 6) ** penalty)
    options = {"max_length": 5, "beam_size": 48, "length_penalty": penalty}
    assert outputs_of(model.run(decoding.beam_search, [1], **options)) == every[:1]
    found = model.run(decoding.beam_search, [1], n_best=4, **options)
    assert len(set(map(tuple, outputs_of(found)))) == 4
    assert_close(found.log_probs, [[model.log_prob(1, output) for output in outputs_of(found)]])
    # Outputs that hold the same triples in another order tie.
    assert_close(found.log_probs, [[model.log_prob(1, output) for output in every[:4]]])


def test_a_search_stops_once_nothing_can_win():
    model = Chain(0)
    model.run(decoding.beam_search, [1, 2], max_length=1000, length_penalty=0)
    assert model.calls < 50


@pytest.mark.parametrize("beam_size", [1, 3, 9])
def test_a_result_does_not_depend_on_the_rest_of_its_batch(beam_size):
    model, start = Chain(1, 7), [3, 1, 6, 2, 5, 4]
    options = {"max_length": 12, "beam_size": beam_size, "length_penalty": 1.5, "pad": -1}
    together = model.run(decoding.beam_search, start, **options)
    alone = [model.run(decoding.beam_search, [token], **options) for token in start]
    assert outputs_of(together) == [outputs_of(each)[0] for each in alone]
    assert together.log_probs.tolist() == [each.log_probs.item() for each in alone]
    assert len(set(together.lengths.tolist())) > 1
    assert (together.tokens >= 0).sum(1).tolist() == together.lengths.tolist()


def test_forbidden_tokens_and_dead_ends():
    model = Chain(0)
    model.table[...] = -np.inf
    model.table[1, 1, 1:], model.table[1, 2, EOS] = np.log([0.9, 0.1]), 0
    found = model.run(decoding.beam_search, [1, 2], max_length=2, n_best=4)
    assert outputs_of(found) == [[1, 1], [2, EOS], [1, 2], [], [], [], [], []]
    assert_close(found.log_probs.exp(), np.array([[0.81, 0.1, 0.09, 0], [0] * 4]))
    with pytest.raises(ValueError, match="only -inf for token 1 of sequence 1"):
        model.run(decoding.sample, [1, 2], max_length=2)


Pair = collections.namedtuple("Pair", "h c")


@dataclasses.dataclass(frozen=True)
class Context:
    hint: np.ndarray
    steps: int


@pytest.mark.parametrize("search", [decoding.beam_search, decoding.sample])
def test_a_nested_state_follows_its_rows(search):
    embed, lstm, mamba, head = nn.Embedding(6, 4), nn.LSTM(4, 4), nn.Mamba(4), nn.Linear(4, 6)

    def step(tokens, state):
        x, pair = lstm(embed(tokens)[None], state["lstm"])
        y, mixer = mamba(x.swapaxes(0, 1), state["mamba"])
        context = Context(state["context"].hint, state["context"].steps + 1)
        logits = 9 * head(x[0] + y[:, 0]) + context.hint + state["shared"]
        assert not logits.requires_grad
        return logits, state | {"lstm": Pair(*pair), "mamba": mixer, "context": context}

    def first_state(hint):
        return {"lstm": None, "mamba": None, "context": Context(hint, 0), "shared": lucid.ones(6)}

    hints, axes = noise(1, 5, 6), {"lstm": 1, "mamba": (0, 0), "context": 0, "shared": None}
    found = search(step, [1] * 5, first_state(hints), max_length=7, eos=[0, 2], batch_axis=axes)
    for i, output in enumerate(outputs_of(found)):
        state, total = first_state(hints[i]), 0
        for before, token in itertools.pairwise([1, *output]):
            with lucid.no_grad():
                logits, state = step(lucid.tensor([before]), state)
            total += log_softmax(logits.data[0])[token]
        assert found.log_probs[i].item() == pytest.approx(total, abs=1e-4)
        assert not {0, 2} & set(output[:-1]) and (len(output) == 7 or output[-1] in (0, 2))


def constant(*probs):
    return lambda tokens, state: (lucid.tensor(np.log([probs] * len(tokens))), state)


@pytest.mark.parametrize(
    ("options", "weights"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"temperature": 0}, [0, 1, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0]),
        ({"top_k": 3}, [0, 4, 2, 3]),
        ({"top_k": 99, "top_p": 1}, [1, 4, 2, 3]),
        ({"top_p": 0.69}, [0, 4, 0, 3]),
        ({"top_p": 0.71}, [0, 4, 2, 3]),
        ({"top_p": 1e-9}, [0, 1, 0, 0]),
        ({"top_k": 2, "top_p": 0.55}, [0, 1, 0, 0]),
        ({"temperature": 0.5, "top_p": 0.8}, [0, 16, 0, 9]),
    ],
)
def test_the_sampler_draws_from_what_its_options_leave(options, weights):
    found = decoding.sample(constant(0.1, 0.4, 0.2, 0.3), [0] * 4000, None, max_length=1, **options)
    shares = np.bincount(found.tokens.data[:, 0], minlength=4) / 4000
    np.testing.assert_allclose(shares, np.divide(weights, sum(weights)), atol=0.03)
    assert (shares == 0).tolist() == [weight == 0 for weight in weights]
    assert_close(found.log_probs, np.log([0.1, 0.4, 0.2, 0.3])[found.tokens.data[:, 0]])


@pytest.mark.parametrize("options", [{"top_k": 2}, {"top_p": 0.4}])
def test_ties_do_not_widen_the_choice(options):
    found = decoding.sample(constant(*[0.25] * 4), [0] * 50, None, max_length=2, **options)
    assert len(set(found.tokens.data.flat)) == 2


def test_a_generator_repeats_its_samples_and_spares_the_global_one():
    def draw(seed):
        generator = None if seed is None else lucid.random.Generator(seed)
        return outputs_of(
            Chain(2, 9).run(decoding.sample, [1] * 9, max_length=9, generator=generator)
        )

    first = draw(None)
    lucid.random.seed(0)
    assert draw(1) == draw(1) != draw(2) and draw(None) == first


@pytest.mark.parametrize("search", [decoding.beam_search, decoding.sample])
def test_an_empty_batch(search):
    found = search(constant(1.0), [], None, max_length=3)
    assert [x.shape for x in found] == [(0, 0), (0,), (0,)]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"step": lambda tokens, state: lucid.ones(2, 3)}, TypeError, r"return \(logits, state\)"),
        ({"step": lambda tokens, state: (tokens, state)}, ValueError, r"\(2, vocabulary\)"),
        ({"step": constant(np.nan, 1)}, FloatingPointError, "NaN for token 1"),
        ({"step": constant(np.inf, 1)}, FloatingPointError, "NaN for token 1"),
        ({"state": lucid.ones(1, 2, 5)}, ValueError, "2 rows along batch_axis 0"),
        ({"state": collections.deque()}, TypeError, "got a deque; pass reorder"),
        ({"state": {"a": 1}, "batch_axis": {"b": 0}}, ValueError, "the state's keys"),
        ({"state": (1, 2), "batch_axis": [0]}, ValueError, "an entry for each part"),
        ({"start": [[1, 1]]}, ValueError, "start must have one axis"),
        ({"eos": 2}, ValueError, "eos must be a token from 0 to 1"),
        ({"n_best": 5}, ValueError, "n_best must be at most 4"),
        ({"beam_size": 2**50, "max_length": 99}, ValueError, "beam_size must fit"),
    ],
)
def test_beam_search_refuses(options, error, message):
    sound = {"step": constant(0.5, 0.5), "start": [1, 1], "state": None, "max_length": 3}
    with pytest.raises(error, match=message):
        decoding.beam_search(**sound | options)


def test_the_released_result_is_still_found_by_its_pickles():
    assert pickle.loads(b"clucid.models._beam_search\nDecoded\n.") is decoding.Decoded


def test_the_transformer_samples():
    model, src = lucid.models.Transformer(7, 7, 8, 2, 1, 1, 8).eval(), lucid.tensor([[3, 4]] * 20)
    greedy = model.generate(src, 1, EOS, max_length=6)
    assert outputs_of(model.generate(src, 1, EOS, max_length=6, top_k=1)) == outputs_of(greedy)
    tokens, lengths, log_probs = model.generate(src, 1, EOS, max_length=6, temperature=2)
    logits = model(src, lucid.concatenate([src[:, :1] * 0 + 1, tokens[:, :-1]], 1))
    each = F.log_softmax(logits).gather(2, tokens[..., None])[..., 0]
    assert len(set(lengths.tolist())) > 2
    assert_close(log_probs, (each * (lucid.arange(6) < lengths[:, None])).sum(1), 1e-5)
    with pytest.raises(ValueError, match="beam_size must be 1 when sampling"):
        model.generate(src, 1, EOS, beam_size=2, top_p=0.9)


def plain_prefix_search(log_probs, blank, beam_size):
    """The kept prefixes, best first, with their log-probabilities."""
    beams = {(): np.array([1.0, 0])}
    for probs in np.exp(log_probs.astype(float)):
        after = collections.defaultdict(lambda: np.zeros(2))
        for (prefix, ends), label in itertools.product(beams.items(), range(len(probs))):
            if label == blank:
                after[prefix][0] += ends.sum() * probs[label]
            elif prefix[-1:] == (label,):
                after[prefix][1] += ends[1] * probs[label]
                after[(*prefix, label)][1] += ends[0] * probs[label]
            else:
                after[(*prefix, label)][1] += ends.sum() * probs[label]
        beams = dict(sorted(after.items(), key=lambda beam: -beam[1].sum())[:beam_size])
    return [(list(prefix), np.log(ends.sum())) for prefix, ends in beams.items()]


@pytest.mark.parametrize(("classes", "blank", "beam_size"), [(3, 0, 3), (3, 2, 6), (9, 4, 1)])
def test_ctc_beam_search(isa, dtype, classes, blank, beam_size):
    log_probs, lengths = log_softmax(2 * noise(1, 40, 4, classes, dtype=dtype)), [40, 9, 23, 40]
    log_probs[9:, 1] = np.nan
    found = on_each_thread_count(
        lambda: decoding.ctc_beam_search(
            lucid.tensor(log_probs), lengths, blank, beam_size=beam_size, n_best=beam_size
        )
    )
    beams = [plain_prefix_search(log_probs[:n, i], blank, beam_size) for i, n in enumerate(lengths)]
    assert outputs_of(found) == [prefix for each in beams for prefix, _ in each]
    assert_close(found.log_probs, [[total for _, total in each] for each in beams])


def test_a_wide_ctc_beam_finds_the_exact_probabilities():
    log_probs = lucid.tensor(log_softmax(noise(1, 4, 3)))
    found = decoding.ctc_beam_search(log_probs, beam_size=40, n_best=40)
    assert found.log_probs.exp().sum().item() == pytest.approx(1)
    losses = F.ctc_loss(
        log_probs[:, None].tile((1, 5, 1)),
        found.tokens[0, :5],
        [4] * 5,
        found.lengths[0, :5],
        0,
        "none",
    )
    assert_close(found.log_probs[0, :5], -losses)


def test_greedy_ctc_merges_repeats_and_can_miss_the_likeliest_labels():
    path = np.array([[1, 1, 0, 1, 2, 2], [2, 0, 0, 1, 1, 1], [1] * 6]).T
    log_probs = lucid.tensor(np.log(np.eye(3)[path] * 0.7 + 0.1))
    found = decoding.ctc_greedy_search(log_probs, [6, 3, 0], pad=-1)
    assert found.tokens.tolist() == [[1, 1, 2], [2, -1, -1], [-1] * 3]
    assert_close(found.log_probs, np.log(0.8) * np.array([6, 3, 0]))
    close = lucid.tensor(np.log([[0.6, 0.4]] * 2))
    assert outputs_of(decoding.ctc_greedy_search(close)) == [[]]
    assert outputs_of(decoding.ctc_beam_search(close)) == [[1]]
    assert outputs_of(decoding.ctc_beam_search(close, 1)) == [[]]


@pytest.mark.parametrize("search", [decoding.ctc_greedy_search, decoding.ctc_beam_search])
def test_ctc_searches_take_no_steps_and_refuse_bad_input(search):
    assert search(lucid.ones(0, 2, 3)).lengths.tolist() == [0, 0]
    for arguments, message in [
        ((lucid.ones(3),), "log_probs must have shape"),
        ((lucid.ones(2, 1, 3), [3]), "input_lengths must be 1 numbers from 0 to 2"),
        ((lucid.ones(2, 1, 3), None, 3), "blank must be at most 2"),
        ((lucid.tensor([[0, 0], [0, np.nan]]),), "got nan at step 1 of sequence 0"),
    ]:
        with pytest.raises(ValueError, match=message):
            search(*arguments)


def plain_distance(a, b):
    row = columns = np.arange(len(b) + 1)
    for token in a:
        row = np.r_[row[0] + 1, np.minimum(row[1:] + 1, row[:-1] + (b != token))]
        row = np.minimum.accumulate(row - columns) + columns
    return row[-1]


@pytest.mark.parametrize("alphabet", [2, 9, 2**62])
def test_edit_distances_around_the_width_of_a_word(alphabet):
    pairs = list(itertools.product([0, 1, 63, 64, 65, 129, 200], repeat=2))
    rng = np.random.default_rng(0)
    a = rng.integers(-alphabet, alphabet, (len(pairs), 200)) // 2
    b = np.where(rng.random(a.shape) < 0.2, a[:, ::-1], np.roll(a, 3, 1))
    found = on_each_thread_count(lambda: decoding.edit_distances(a, b, *zip(*pairs, strict=True)))
    assert found.tolist() == [plain_distance(a[i, :m], b[i, :n]) for i, (m, n) in enumerate(pairs)]


def test_edit_distance_of_any_tokens():
    assert decoding.edit_distance("kitten", "sitting") == 3
    assert decoding.edit_distance(["a", "cat", "sat"], ("cat", "sat", "down")) == 2
    assert decoding.edit_distance(lucid.tensor([1, 2]), list(lucid.tensor([1, 2, 3]))) == 1
    assert decoding.edit_distance([], "") == 0
    with pytest.raises(ValueError, match="edit_distances takes batches"):
        decoding.edit_distance(lucid.ones(2, 2), [1])
    with pytest.raises(TypeError, match="b must hold tokens"):
        decoding.edit_distance([1], [[1]])
