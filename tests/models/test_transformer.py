import itertools
import runpy

import numpy as np
import pytest

import lucid
from lucid import models
from lucid.nn import functional as F
from tests.support import ROOT, assert_close, check_gradients

BOS, EOS, VOCABULARY = 0, 1, 4
SRC = np.random.default_rng(0).integers(0, 7, (6, 5))
PADDING = np.arange(5) >= np.array([5, 2, 4, 1, 5, 3])[:, None]


def small(seed=0, **options):
    lucid.random.seed(seed)
    return models.Transformer(7, VOCABULARY, 6, 2, 1, 2, 8, **options).to(lucid.Float64).eval()


@pytest.fixture(scope="module", params=[False, True], ids=["post-norm", "pre-norm"])
def half_trained(request):
    """Unsure of its outputs, but aware that their lengths follow those of the sources."""
    model = small(norm_first=request.param)
    tgt = np.where(PADDING, EOS, SRC % 2 + 2)
    optimizer = lucid.optim.Adam(model.parameters(), lr=0.02)
    for _ in range(40):
        logits = model(SRC, np.insert(tgt[:, :-1], 0, BOS, 1), src_padding_mask=PADDING)
        optimizer.zero_grad()
        F.cross_entropy(logits.reshape(-1, VOCABULARY), tgt.ravel(), label_smoothing=0.3).backward()
        optimizer.step()
    return model


def next_log_probs(model, source, prefix):
    with lucid.no_grad():
        return F.log_softmax(model(source[None], np.array([[BOS, *prefix]]))).data[0]


def uncached_search(model, source, beam_size, max_length, length_penalty):
    """One sentence, the whole model run for each beam, and no stopping early."""
    beams, ended = [(0.0, [])], []
    for length in range(1, max_length + 1):
        longer = [
            (log_prob + step, [*prefix, token])
            for log_prob, prefix in beams
            for token, step in enumerate(next_log_probs(model, source, prefix)[-1])
        ]
        kept = sorted(longer, reverse=True)[:beam_size]
        ended += [beam for beam in kept if beam[1][-1] == EOS or length == max_length]
        beams = [beam for beam in kept if beam[1][-1] != EOS]
    return max(ended, key=lambda beam: beam[0] / ((5 + len(beam[1])) / 6) ** length_penalty)


@pytest.mark.parametrize(("name", "count"), [("base", 62_584_544), ("big", 213_237_472)])
def test_parameter_count(weightless, name, count):
    assert models.utils.get_model(f"transformer_{name}").parameter_size == count


def test_embeddings_are_scaled_and_get_sinusoids():
    model, seen = models.Transformer(7, 4, 3, 1, 1, 1, 4).eval(), []
    model.transformer.register_forward_pre_hook(lambda module, args: seen.append(args[0]))
    model(SRC, SRC % 4)
    t = np.arange(5)
    positions = np.stack([np.sin(t), np.cos(t), np.sin(t / 10000 ** (2 / 3))], 1)
    assert_close(seen[0], model.src_embedding.weight.data[SRC] * 3**0.5 + positions)


def test_training_pass_reaches_every_parameter():
    model = models.Transformer(7, VOCABULARY, 8, 2, 2, 2, 16)
    logits = model(SRC, SRC[:, :3] % 4, src_padding_mask=PADDING)
    assert (logits.shape, logits.dtype) == ((6, 3, VOCABULARY), lucid.Float32)
    logits.square().sum().backward()
    for key, parameter in model.named_parameters():
        assert np.isfinite(parameter.grad).all(), key
        assert parameter.grad.any() or key.endswith("k_proj.bias"), key


def test_gradients():
    model = small()
    check_gradients(
        lambda: model(SRC[:2], SRC[2:4] % 4, src_padding_mask=PADDING[:2]),
        *(model.src_embedding.weight, model.tgt_embedding.weight, model.output.bias),
    )


def test_later_tokens_and_masked_ones_are_unseen():
    model, tgt = small(), SRC % 4
    logits = model(SRC, tgt, src_padding_mask=PADDING.astype(int))
    assert_close(logits[1, :3], model(SRC[1:2, :2], tgt[1:2, :3])[0])
    second = np.tile(np.arange(5) == 1, (6, 1))
    changed = np.where(second, (tgt + 1) % 4, tgt)
    for mask in {"tgt_padding_mask": second}, {"tgt_mask": second[:5]}:
        assert_close(model(SRC, changed, **mask)[:, 2:], model(SRC, tgt, **mask)[:, 2:])
    assert not np.allclose(model(SRC, tgt, second[:5]).data, model(SRC, tgt).data)


@pytest.mark.parametrize(("beam_size", "penalty"), [(1, 0.6), (2, 0), (3, 0.6), (5, 2)])
def test_cached_batch_decodes_as_uncached_sentences(half_trained, beam_size, penalty):
    model = half_trained
    search = {"beam_size": beam_size, "max_length": 6, "length_penalty": penalty}
    out = model.generate(SRC, BOS, EOS, src_padding_mask=PADDING, pad=-1, **search)
    expected = [
        uncached_search(model, source[~padding], **search)
        for source, padding in zip(SRC, PADDING, strict=True)
    ]
    lengths = [len(tokens) for _, tokens in expected]
    assert len(set(lengths)) > 1, "some sentences should leave the batch before others"
    assert out.lengths.tolist() == lengths
    assert out.tokens.tolist() == [row + [-1] * (max(lengths) - len(row)) for _, row in expected]
    assert_close(out.log_probs, [log_prob for log_prob, _ in expected])


def test_a_wide_beam_finds_the_likeliest_output():
    model = small(2)
    outputs = np.array(list(itertools.product(range(VOCABULARY), repeat=3)))
    totals = [next_log_probs(model, SRC[0], row[:2])[range(3), row].sum() for row in outputs]
    out = model.generate(SRC[:1], BOS, None, max_length=3, beam_size=10**9)
    assert out.tokens.tolist() == [outputs[np.argmax(totals)].tolist()]


@pytest.mark.parametrize("beam_size", [1, 3])
def test_the_cache_grows(dtype, beam_size):
    model = small().to(getattr(lucid, dtype.title()))
    tokens, lengths, log_probs = model.generate(SRC[:2], BOS, None, beam_size=beam_size)
    assert lengths.tolist() == [55, 55]
    for source, row, log_prob in zip(SRC, tokens.data, log_probs.data, strict=False):
        steps = next_log_probs(model, source, row[:-1])
        assert log_prob == pytest.approx(steps[range(55), row].sum(), rel=1e-4)


def test_generate_has_no_dropout_and_restores_the_mode():
    model = small(dropout=0.5)
    expected = model.generate(SRC, BOS, EOS, max_length=4)
    assert_close(model.train().generate(SRC, BOS, EOS, max_length=4).log_probs, expected.log_probs)
    assert all(module.training for module in model.modules())


def test_empty_batches_and_sources():
    model = small()
    assert [each.shape for each in model.generate(SRC[:0], BOS, EOS)] == [(0, 0), (0,), (0,)]
    hidden = model.generate(SRC, BOS, EOS, max_length=3, src_padding_mask=SRC >= 0)
    assert_close(model.generate(SRC[:, :0], BOS, EOS, max_length=3).log_probs, hidden.log_probs)


@pytest.mark.parametrize("beam_size", [1, 2])
def test_nan_weights_are_reported(beam_size):
    model = small()
    model.output.bias.data[2] = np.nan
    with pytest.raises(FloatingPointError, match="NaN for token 1"):
        model.generate(SRC, BOS, EOS, beam_size=beam_size)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model(SRC[0], SRC[0] % 4), r"src must have shape \(N, length\)"),
        (lambda model: model(SRC, SRC), "tgt must hold tokens from 0 to 3, got 5"),
        (lambda model: model(SRC - 1, SRC % 4), "src must hold tokens from 0 to 6, got -1"),
        (lambda model: model(SRC + 0.5, SRC % 4), "src must hold whole numbers"),
        (lambda model: model(SRC, SRC[:1] % 4), "src and tgt must have as many rows"),
        (lambda model: model(SRC, SRC % 4, tgt_padding_mask=PADDING.T), "tgt_padding_mask must"),
        (lambda model: model.generate(SRC, 4, EOS), "bos must be at most 3"),
        (lambda model: model.generate(SRC, BOS, -1), "eos must be at least 0"),
        (lambda model: model.generate(SRC, BOS, EOS, beam_size=0), "beam_size must be at least"),
        (lambda model: model.generate(SRC, BOS, EOS, max_length=0), "max_length must be at least"),
        (lambda model: model.generate(SRC, BOS, EOS, length_penalty=-1), "length_penalty must"),
        (lambda model: models.Transformer(7, 4, 6, 4, 1, 1, 8), "num_heads must divide d_model"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises((ValueError, IndexError), match=message):
        call(small())


def test_the_example_runs(capsys):
    main = runpy.run_path(str(ROOT / "examples/reverse_sequences.py"))["main"]
    main(["--steps", "2", "--words", "5"])
    assert capsys.readouterr().out.count(" of 5 exactly right") == 2


def test_lucid_dls_names_for_the_masks():
    model, tgt = small(), SRC % VOCABULARY
    holes = np.broadcast_to(np.arange(5) == 1, SRC.shape)
    expected = model(SRC, tgt, src_padding_mask=PADDING, tgt_padding_mask=holes)
    names = {"src_key_padding_mask": PADDING, "tgt_key_padding_mask": holes}
    assert_close(model(SRC, tgt, mem_key_padding_mask=PADDING, **names), expected, 0)
    assert abs(model(SRC, tgt, **names) - expected).max() > 1e-3
    last = np.broadcast_to(np.arange(5) == 4, SRC.shape)
    assert_close(model(SRC, tgt, mem_mask=last[:5]), model(SRC, tgt, mem_key_padding_mask=last))
    both = model(SRC, tgt, tgt_padding_mask=holes, tgt_key_padding_mask=last)
    assert_close(both, model(SRC, tgt, tgt_padding_mask=holes | last), 0)
