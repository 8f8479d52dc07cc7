"""Exported models give lucid's results in ONNX Runtime, at other sizes than the example's."""

import sys

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid.deploy import export_onnx
from lucid.nn.utils import rnn
from tests.deploy.cases import (
    CASES,
    EXAMPLES,
    OTHER_SIZES,
    WIDTH,
    Tagger,
    assert_same,
    built,
    ids,
    tokens,
    values,
)
from tests.deploy.runtime import Exported
from tests.models.zoo import MEMBERS
from tests.support import ROOT


def assert_holds(exported, *inputs, tolerance=1e-5):
    assert_same(exported(*inputs), exported.expected(*inputs), tolerance)


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
@pytest.mark.parametrize("name", CASES)
def test_sizes_stay_free(tmp_path, name, example):
    model, inputs = built(name)
    exported = Exported(tmp_path, model, *inputs(*example))
    for sizes in OTHER_SIZES:
        assert_holds(exported, *inputs(*sizes))


LAYERS = {
    "RNN": lambda **options: nn.RNN(WIDTH, 5, 2, **options),
    "RNN with ReLU": lambda **options: nn.RNN(WIDTH, 5, 2, "relu", bias=False, **options),
    "GRU": lambda **options: nn.GRU(WIDTH, 5, 2, **options),
    "LSTM": lambda **options: nn.LSTM(WIDTH, 5, 2, **options),
    "LSTM with a projection": lambda **options: nn.LSTM(WIDTH, 5, 2, proj_size=3, **options),
}


@pytest.mark.parametrize("bidirectional", [False, True])
@pytest.mark.parametrize("form", ["dense", "packed"])
@pytest.mark.parametrize("name", LAYERS)
def test_recurrent_layers_are_onnx_own(tmp_path, name, form, bidirectional):
    layer = LAYERS[name](bidirectional=bidirectional, batch_first=True).eval()

    def inputs(*lengths):
        x, shape = values(len(lengths), max(lengths), WIDTH), (2 + 2 * bidirectional, len(lengths))
        h = values(*shape, layer.proj_size or 5)
        if form == "packed":
            x = rnn.pack_padded_sequence(x, lengths, True, enforce_sorted=False)
        return x, (h, values(*shape, 5, seed=7)) if name.startswith("LSTM") else h

    exported = Exported(tmp_path, layer, *inputs(3, 2))
    assert exported.kinds.count(name.split()[0]) == 2
    assert_holds(exported, *inputs(2, 0, 6, 1, 6))
    assert_holds(exported, *inputs(1))


def test_nothing_of_the_examples_pack_becomes_a_constant(tmp_path):
    model = Tagger(nn.LSTM(WIDTH, 3, bidirectional=True))
    exported = Exported(tmp_path, model, values(2, 4, WIDTH), [4, 2])
    (node,) = [node for node in exported.graph.node if node.op_type == "LSTM"]
    (cast,) = [each for each in exported.graph.node if node.input[4] in each.output]
    assert list(cast.input) == ["lengths"] and not any(node.input[5:])
    # The pack's rows and order are never made.
    assert not {"TopK", "NonZero", "GatherND"} & set(exported.kinds)
    assert_holds(exported, values(5, 9, WIDTH), np.array([2, 7, 1, 7, 4]))


def test_ops_on_a_packs_rows_and_fields(tmp_path):
    embedding, lstm, head = nn.Embedding(9, WIDTH), nn.LSTM(WIDTH, 3), nn.Linear(3, 2)

    def model(ids, lengths, is_sorted):
        pack = rnn.pack_padded_sequence(ids, lengths, enforce_sorted=is_sorted)
        out = lstm(pack.map(embedding))[0].map(head)
        return out, rnn.pad_packed_sequence(out, total_length=len(ids) + 1), tuple(out)

    ids = lucid.tensor(np.arange(20).reshape(5, 4) % 9)
    for is_sorted, lengths in (False, [2, 4, 1, 4]), (True, [4, 4, 2, 1]):
        exported = Exported(tmp_path, model, ids[:3, :2], [3, 1], is_sorted=is_sorted)
        expected = exported.expected(ids, lengths, is_sorted)
        assert_same(exported(ids, np.array(lengths)), expected)


def test_any_sequence_of_a_list_may_be_the_longest(tmp_path):
    lstm = nn.LSTM(WIDTH, 3)

    def model(*parts):
        return rnn.pad_sequence(parts), lstm(rnn.pack_sequence(parts, enforce_sorted=False))

    exported = Exported(tmp_path, model, values(3, WIDTH), values(2, WIDTH))
    assert_holds(exported, values(2, WIDTH), values(6, WIDTH))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags_of_one_length(tmp_path, mode):
    exported = Exported(tmp_path, nn.EmbeddingBag(7, 3, mode=mode, padding_idx=1), ids(2, 2))
    assert_holds(exported, ids(5, 3))


def test_a_cell_and_a_single_sequence(tmp_path):
    cell, gru = nn.LSTMCell(WIDTH, 3), nn.GRU(3, 2)
    exported = Exported(tmp_path, lambda x: gru(cell(x, cell(x))[1]), values(1, WIDTH))
    assert exported.kinds.count("LSTM") == 2
    assert_holds(exported, values(6, WIDTH))


def classifiers():
    for name, member in MEMBERS.items():
        if name == "BERT":  # Sequence models, generators and detectors follow.
            return
        is_quick = name in ("LeNet", "ConvNeXt", "MobileNet_V3", "SwinTransformer", "ViT")
        yield pytest.param(member, id=name, marks=[] if is_quick else [pytest.mark.slow])


@pytest.mark.parametrize("member", list(classifiers()))
def test_classifiers(tmp_path, member):
    lucid.random.seed(0)
    model, (_, *image) = member.build(), member.inputs[0]
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with lucid.no_grad():  # So that the signal neither dies nor grows on its way.
        model(values(8, *image))
    exported = Exported(tmp_path, model.eval(), values(1, *image))
    assert_holds(exported, values(3, *image), tolerance=1e-3)


def test_a_resnet_is_plain_convolutions_on_images_of_any_size(tmp_path):
    model = MEMBERS["ResNet"].build()
    exported = Exported(tmp_path, model, values(1, 3, 32, 32))
    assert model.training
    assert {"Conv", "Relu", "Gemm"} <= set(exported.kinds)
    assert not {"BatchNormalization", "Where", "Mul"} & set(exported.kinds)
    model.eval()
    assert_holds(exported, values(2, 3, 64, 96))


def test_names_and_axes(tmp_path):
    def model(x, *, output):
        return {"sum": x @ values(WIDTH, 2) + output, "steps": x.shape[1]}

    exported = Exported(tmp_path, model, *tokens(2, 3), output=values(2, 3, 2))
    axes = {
        each.name: [n.dim_param or n.dim_value for n in each.type.tensor_type.shape.dim]
        for each in (*exported.graph.input, *exported.graph.output)
    }
    free = ["x.shape[0]", "x.shape[1]"]
    assert axes == {
        "x": [*free, WIDTH],
        "output": [*free, 2],
        "output.sum": [*free, 2],
        "output.steps": [],
    }


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: sum(x.unbind(1)), "Got: 5 Expected: 3"),
        (lambda x: x * 2 if x.shape[1] > 4 else x * 3, r"x\.shape\[1\] <= 4 must hold"),
    ],
)
def test_the_file_refuses_sizes_that_it_does_not_hold_for(tmp_path, function, message):
    exported = Exported(tmp_path, function, *tokens(2, 3))
    assert_holds(exported, *tokens(4, 3))
    with pytest.raises(Exception, match=message):
        exported(*tokens(2, 5))


class Determinant(nn.Module):
    def forward(self, x):
        return lucid.linalg.det(x)


class Twice(lucid.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x * 2


@pytest.mark.parametrize(
    ("model", "error", "message"),
    [
        (
            nn.Sequential(nn.ReLU(), nn.Sequential(Determinant())),
            NotImplementedError,
            r"cannot export det in module '1\.0', at .*test_onnx\.py",
        ),
        (Twice.apply, NotImplementedError, "cannot export Twice"),
        (lambda x: x + lucid.random.randn(3), NotImplementedError, "normal .* draws random"),
        (lambda x: x if x.sum() > 0 else -x, RuntimeError, "reads the values"),
        (lambda x: None, ValueError, "must return a tensor"),
        (3, TypeError, "model must be a module or a function, got int"),
    ],
)
def test_a_refusal_leaves_the_old_file(tmp_path, model, error, message):
    (path := tmp_path / "model.onnx").write_text("old")
    with pytest.raises(error, match=message):
        export_onnx(model, path, values(3, 3))
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


def test_without_the_extra_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ImportError, match="pip install onnx"):
        export_onnx(nn.ReLU(), tmp_path / "model.onnx", values(2))


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "onnx.md").read_text(encoding="utf-8")
    exec(page.partition("```python no-run\n")[2].partition("```")[0], {})
    assert (tmp_path / "tagger.onnx").exists()


def test_more_than_a_file_can_hold_is_refused(tmp_path):
    table = lucid.tensor(np.broadcast_to(np.float32(1), (2**27, 4)))
    with pytest.raises(ValueError, match=r"at most 2 GiB, got 2\.00 GiB"):
        export_onnx(lambda ids: table[ids], tmp_path / "model.onnx", lucid.arange(2))
    assert not list(tmp_path.iterdir())
