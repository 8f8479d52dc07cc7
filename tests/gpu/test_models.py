"""Every family of models and of distributions computes what it does on the CPU."""

import copy

import numpy as np
import pytest

import lucid
from lucid import distributions, models, nn, signal
from lucid.nn.utils import rnn
from tests.gpu.test_ops import assert_agree
from tests.models.test_detectors_learn import RECIPES, draw
from tests.models.test_zoo import tensors_in
from tests.models.zoo import MEMBERS
from tests.signals.families import FAMILIES, Parameters
from tests.support import noise

IN_CI = {"LeNet", "VAE", "fast_rcnn", "Normal", "Categorical", "Gamma", "MultivariateNormal"}


def cases(names):
    return [pytest.param(name, marks=[pytest.mark.slow] * (name not in IN_CI)) for name in names]


def on_both(model, compute):
    """What `compute(model, device)` gives on the GPU and on the CPU, with the same draws."""
    results = []
    for device in "gpu", "cpu":
        twin = copy.deepcopy(model).to(device)
        lucid.random.seed(0)
        results.append(compute(twin, device))
    return results


def with_gradients(model, outputs):
    for seed, out in enumerate(outputs):
        if out.requires_grad:
            out.backward(retain_graph=True, gradient=noise(seed, *out.shape, dtype="float32"))
    return [*outputs, *[x.grad for x in model.parameters() if x.grad is not None]]


@pytest.mark.parametrize("name", cases(MEMBERS))
def test_family(name):
    member = MEMBERS[name]
    arrays = [
        noise(seed, *each, dtype="float32") if isinstance(each, tuple) else each
        for seed, each in enumerate(member.inputs)
    ]

    def compute(model, device):
        inputs = [lucid.tensor(x, device=device) for x in arrays]
        trained = with_gradients(model, tensors_in(model(*inputs)))
        assert all(np.isfinite(lucid.tensor(x).numpy()).all() for x in trained)
        return trained

    model = member.build()
    assert len(compute(copy.deepcopy(model).to("gpu"), "gpu")) > len(member.outputs)
    # Masks follow the layout in memory, and batch norms of a few values magnify rounding.
    assert_agree(*on_both(model.eval(), compute), name, 2e-3)


@pytest.mark.parametrize("name", cases(RECIPES))
def test_detector_has_a_loss_and_predicts(name):
    build, _, _, loss, predict = RECIPES[name]
    images, targets = draw(np.random.default_rng(0), 2)

    def compute(model, device):
        given = [{k: lucid.tensor(v, device=device).data for k, v in x.items()} for x in targets]
        value = loss(model, images.to(device), targets if name == "detr" else given)
        value.backward()
        assert value.device == device
        return [value, np.array([len(found) for found in predict(model, images.to(device))])]

    assert_agree(*on_both(build(), compute), name, 2e-3)


GENERATORS = {
    "DDPM": lambda: (
        models.DDPM(models.DiffusionUNet(1, 4, [4], 1, groups=2), 4, 1, timesteps=2),
        lambda model, device: [model.sample(1)],
    ),
    "NCSN": lambda: (
        models.NCSN(1, 2, 2),
        lambda model, device: [
            model.sample(1, 4, 1, 1, 1e-5, verbose=False),
            model.eval().get_loss(lucid.ones(1, 1, 4, 4, device=device))[0],
        ],
    ),
    "VAE": lambda: (MEMBERS["VAE"].build(), lambda model, device: [model.sample(2, 2)]),
    "Transformer": lambda: (
        MEMBERS["Transformer"].build(),
        lambda model, device: model.generate(
            lucid.tensor([[1, 2, 6], [3, 3, 0]], device=device), 1, 2, max_length=18, beam_size=2
        )[:2],
    ),
}


@pytest.mark.parametrize("name", cases(GENERATORS))
def test_generator_draws(name):
    assert_agree(*on_both(*GENERATORS[name]()), name, 1e-3)


def packed(x):
    return rnn.pack_padded_sequence(x, lucid.tensor([2, 4, 1], device=x.device), False, False)


def tagged(crf, x):
    tags = lucid.ones(4, 3, dtype=int, device=x.device)
    assert len(crf.decode(x)) == 3
    return crf(packed(x), packed(tags)), crf(x, tags, tags > 0)


LAYERS = {
    "appended keys": lambda: (
        nn.MultiHeadAttention(6, 2, add_bias_kv=True, add_zero_attn=True),
        lambda layer, x: layer(x, x, x, is_causal=True),
    ),
    "GRU": lambda: (
        nn.GRU(6, 5, 2, dropout=0.3, bidirectional=True),
        lambda layer, x: rnn.pad_packed_sequence(layer(packed(x))[0]),
    ),
    "a cell of one's own": lambda: (
        nn.Recurrent(nn.LSTMCell(6, 5), bidirectional=True),
        lambda layer, x: [layer(packed(x))[0].data, layer(x)],
    ),
    "MinGRU": lambda: (nn.MinGRU(6, 5), lambda layer, x: rnn.unpack_sequence(layer(packed(x))[0])),
    "Mamba": lambda: (nn.Mamba(6), lambda layer, x: layer(packed(x))[0].data),
    "CRF": lambda: (nn.CRF(6, batch_first=False), tagged),
    "plain average": lambda: (
        nn.BatchNorm1d(3, momentum=None),
        lambda layer, x: [layer(x), layer(2 * x), *layer.buffers()],
    ),
    "max_norm": lambda: (
        nn.Embedding(5, 6, padding_idx=1, max_norm=1.0),
        lambda layer, x: [layer(x.argmax(0)), layer.weight.detach()],
    ),
    "reset": lambda: (
        nn.Sequential(nn.Embedding(3, 2, 0), nn.BatchNorm1d(2), nn.LSTM(2, 2), nn.Mamba(4)),
        lambda layers, x: [
            part.detach()
            for each in layers
            if each.reset_parameters() is None
            for part in each.parameters()
        ],
    ),
    "signals": lambda: (
        nn.Identity(),
        lambda _, x: [
            signal.mel_spectrogram(x.ravel(), 100, 16, n_mels=3),
            signal.istft(signal.stft(x.ravel(), 8), 8),
            nn.functional.rotate(x[None], 30, mode="bilinear"),
        ],
    ),
}


@pytest.mark.filterwarnings("ignore:lucid.compile")
@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    model, call = LAYERS[name]()

    def compute(layer, device):
        x = lucid.tensor(noise(0, 4, 3, 6, dtype="float32"), True, device=device)
        return [
            *with_gradients(layer, tensors_in(call(layer, x))),
            *[x.grad] * (x.grad is not None),
        ]

    assert_agree(*on_both(model, compute), name)


RECURRENT = {
    "RNN": lambda **options: nn.RNN(6, 5, 2, "relu", bias=False, **options),
    "GRU": lambda **options: nn.GRU(6, 5, 2, **options),
    "LSTM": lambda **options: nn.LSTM(6, 5, 2, proj_size=4, **options),
}
FORMS = {
    "dense": lambda x: x,
    "one step": lambda x: x[:, :1],
    "unsorted, with an empty sequence": lambda x: rnn.pack_padded_sequence(
        x, [2, 0, 4], True, False
    ),
    "sorted": lambda x: rnn.pack_padded_sequence(x, [3, 3, 1], True),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", RECURRENT)
def test_recurrent_layer_with_a_first_state(name, form, reads):
    def compute(layer, device):
        x, h, c = (
            lucid.tensor(noise(0, *shape, dtype="float32"), True, device=device)
            for shape in [(3, 4, 6), (4, 3, layer.proj_size or 5), (4, 3, 5)]
        )
        out, state = layer(FORMS[form](x), (h, c) if name == "LSTM" else h)
        found = with_gradients(
            layer, [out[0] if isinstance(out, tuple) else out, *tensors_in(state)]
        )
        assert not reads
        return [*found, *[each.grad for each in (x, h, c) if each.grad is not None]]

    model = RECURRENT[name](batch_first=True, bidirectional=True, dropout=0.3)
    assert_agree(*on_both(model, compute), name)


@pytest.mark.parametrize("name", cases(FAMILIES))
def test_distribution(name):
    def compute(_, device):
        made = Parameters(lambda x: lucid.tensor(x.astype("float32"), True, device=device))
        distribution = FAMILIES[name](distributions, made)
        values = (distribution.rsample if distribution.has_rsample else distribution.sample)((2,))
        results = [values, distribution.log_prob(values)]
        for method in "mean", "variance", "mode", "entropy", "enumerate_support":
            try:
                found = getattr(distribution, method)
                results.append(found() if callable(found) else found)
            except NotImplementedError:
                continue
        assert {x.device for x in results} == {device}
        results[1].sum().backward()
        return results + [leaf.grad for leaf in made.leaves if leaf.grad is not None]

    assert_agree(*on_both(nn.Identity(), compute), name, 1e-3)
