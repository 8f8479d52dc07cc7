"""Flags, values that must fit a dtype, and absurd sizes, across the layers and the data side."""

import inspect
import re

import numpy as np
import pytest

import lucid
from lucid import data, datasets, distributed, nn, transforms, visual
from lucid.nn import functional as F
from lucid.nn import init
from lucid.nn.utils import rnn
from tests.datasets.files import contents, csv_rows, csv_text

PACKAGES = nn, F, init, nn.utils, rnn, transforms, data, datasets, visual, distributed
# Modules and containers have their own tests.
CORE = re.compile(r"lucid\.nn\._(module|containers|parameter|decorators|hook|inference)")


def ones(*shape):
    return lucid.ones(*shape)


def parameters_of(function):
    return inspect.signature(function).parameters.values()


def public_callables():
    """(name, the class that must be built first or None, what to call)."""
    for package in PACKAGES:
        for name in package.__all__:
            member = getattr(package, name)
            if not callable(member) or CORE.match(member.__module__) or inspect.isabstract(member):
                continue
            yield name, None, member
            for attribute, method in inspect.getmembers(member, inspect.isroutine):
                is_ours = (getattr(method, "__module__", None) or "").startswith("lucid")
                if is_ours and attribute[0] != "_" and not CORE.match(method.__module__):
                    yield (
                        f"{name}.{attribute}",
                        None if inspect.ismethod(method) else member,
                        method,
                    )


FLAGS = {
    f"{name}({parameter.name})": (name, owner, function, parameter.name)
    for name, owner, function in public_callables()
    for parameter in parameters_of(function)
    if re.fullmatch(r"(<class ')?bool('>| \| None)?", str(parameter.annotation))
}


def required_arguments(name, function, root):
    """Sound arguments for a call, chosen by their names."""
    dims = int(found[1]) if (found := re.search(r"(\d)d", name)) else 2
    sizes = (
        "in_features in1_features in2_features out_features in_channels out_channels num_features "
        "num_groups num_channels normalized_shape input_size hidden_size embed_dim d_model "
        "num_heads num_layers kernel_size block_size batch_size num_samples max_norm size "
        "dim_feedforward num_embeddings embedding_dim num_tags threshold"
    )
    tokens = (
        "query key value src tgt memory log_probs padded_sequences tensor x1 x2 logits "
        "anchor positive negative"
    )
    known = {
        **dict.fromkeys(sizes.split(), 2),
        **dict.fromkeys(tokens.split(), ones(2, 2, 2)),
        **dict.fromkeys(["input_", "target"], ones(*[2] * (dims + 2))),
        **dict.fromkeys(["lengths", "weights", "input_lengths", "target_lengths"], (1, 1)),
        **dict.fromkeys(["dataset", "data_source", "sampler"], range(4)),
        **dict.fromkeys(["sequences", "batch", "parameters"], (ones(2), ones(1))),
        "targets": lucid.tensor([[1], [1]]),
        "sequence": rnn.pack_sequence([ones(2)]),
        **dict.fromkeys(["embeddings", "weight"], ones(2, 2)),
        "var": 1.0,
        "grid": ones(2, 2, 2, 2),
        "theta": ones(2, 2, 3),
        "mode": "GRU",
        "module": nn.Linear(2, 2),
        "cell": nn.RNNCell(2, 2),
        "encoder_layer": nn.TransformerEncoderLayer(2, 2, 2),
        "decoder_layer": nn.TransformerDecoderLayer(2, 2, 2),
        "root": root,
    }
    chosen = {
        "affine_grid": {"size": (2, 2, 2, 2)},
        "embedding_bag": {"input_": ones(2, 2)},
        "interpolate": {"size": 2},
        "Upsample": {"size": 2, "mode": "bilinear"},
        "Transformer": {"d_model": 2, "num_heads": 2, "dim_feedforward": 2},
        "build_module_mermaid_chart": {"input_shape": (1, 2)},
    }.get(name, {})
    needed = [p.name for p in parameters_of(function) if p.default is p.empty and p.name != "self"]
    return {key: known[key] for key in needed} | chosen


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    for kind in datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10, datasets.CIFAR100:
        (folder / f"{kind.__name__}.csv").write_text(csv_text(csv_rows(*contents(kind, 5))))
    return folder


def test_the_walk_finds_functions_classes_and_methods():
    assert {"dropout(training)", "LSTM(bias)", "Transformer.forward(src_is_causal)"} < set(FLAGS)


@pytest.mark.parametrize("case", FLAGS)
def test_a_flag_is_true_or_false_and_not_merely_truthy(case, root):
    name, owner, function, flag = FLAGS[case]
    built = [owner(**required_arguments(owner.__name__, owner, root))] if owner else []
    arguments = required_arguments(name, function, root)
    for wrong in "False", "", 0.5, 2, [False], np.array([True, False]):
        with pytest.raises(TypeError, match=f"^{flag} must be True or False, got"):
            function(*built, **arguments | {flag: wrong})
    # These files have no coarse labels.
    for right in (0, np.False_) if flag == "coarse" else (0, 1, np.False_, np.True_):
        function(*built, **arguments | {flag: right})


def test_none_counts_as_false_where_pytorch_programs_pass_it():
    assert nn.Linear(2, 2, bias=None).bias is None
    x = lucid.random.randn(1, 1, 2, 2)
    for call in (
        lambda flag: F.interpolate(x, 3, align_corners=flag),
        lambda flag: F.scaled_dot_product_attention(x, x, x, is_causal=flag),
    ):
        assert call(None).tolist() == call(False).tolist() != call(True).tolist()


FILLS = {
    "pad": lambda x, value: F.pad(x, (1, 0), value=value)[0],
    "pad_sequence": lambda x, value: rnn.pad_sequence([x, x[:0]], padding_value=value)[0, 1],
    "pad_packed_sequence": lambda x, value: rnn.pad_packed_sequence(
        rnn.pack_sequence([x]), padding_value=value, total_length=2
    )[0][1, 0],
    "pad_collate": lambda x, value: data.pad_collate([x, x[:0]], padding_value=value)[0][1, 0],
    "constant": lambda x, value: init.constant(x, value) or x[0],
}


@pytest.mark.parametrize("fill", FILLS)
@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [
        ("uint8", 255.0, [256, -1, np.int64(300), 0.5]),
        ("int64", 2**63 - 1, [2**63, 2.0**63, np.uint64(2**63), np.nan, np.inf, 1.5]),
        ("bool", 1, [2, 0.5]),
        ("float16", -np.inf, [-1e9, 70_000, np.float32(1e6)]),
        ("float32", 0.25, [1e39, 1j, np.complex64(1j)]),
    ],
)
def test_a_fill_must_fit_the_dtype(fill, dtype, fits, does_not):
    x = lucid.tensor(np.zeros(1, dtype))
    for value in does_not:
        with pytest.raises(ValueError, match=f"a number that {dtype} can hold"):
            FILLS[fill](x, value)
        assert x.item() == 0
    assert FILLS[fill](x, fits).item() == fits


def test_integers_must_fit_the_floats_that_they_are_joined_with():
    with pytest.raises(ValueError, match="float16 can hold, got 70000"):
        rnn.pad_sequence([lucid.tensor([1, 70_000]), lucid.tensor(np.ones(1, np.float16))])


@pytest.mark.parametrize(
    ("draw", "name"), [(init.normal, "mean"), (init.normal, "std"), (init.orthogonal, "gain")]
)
def test_random_initial_values_must_fit_the_dtype(draw, name):
    with pytest.raises(ValueError, match=f"{name} must be a number that float16 can hold"):
        draw(lucid.tensor(np.zeros((2, 2), np.float16)), **{name: 1e6})


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("num_layers", lambda: nn.LSTM(2, 2, 2**31)),
        ("num_layers", lambda: nn.GRU(2, 2**14, 10**5)),
        ("num_layers", lambda: nn.TransformerEncoder(nn.Identity(), 2**31)),
        ("num_decoder_layers", lambda: nn.Transformer(2, 2, 1, 2**31, 2)),
        ("size", lambda: F.interpolate(ones(1, 1, 2, 2), 2**31)),
        ("scale_factor", lambda: F.interpolate(ones(1, 1, 2, 2), scale_factor=1e9)),
        ("size", lambda: F.affine_grid(ones(1, 2, 3), (1, 1, 2**30, 2**30))),
        ("pad", lambda: F.pad(ones(2, 2), (2**30,) * 4, "replicate")),
    ],
)
def test_an_absurd_size_is_refused_before_any_work(name, call):
    with pytest.raises(ValueError, match=f"^{name} must (be at most|fit this machine)"):
        call()


@pytest.mark.parametrize("axis", [0, -1])
@pytest.mark.parametrize(
    ("function", "expected"), [(F.softmax, 1), (F.log_softmax, 0), (F.normalize, -1)]
)
def test_a_tensor_without_axes_counts_as_one_value_along_an_axis(function, expected, axis):
    x = lucid.tensor(-3.0, requires_grad=True)
    out = function(x, axis=axis)
    out.backward()
    assert (out.shape, out.item()) == ((), expected)
    assert x.grad == pytest.approx(0, abs=1e-7)
