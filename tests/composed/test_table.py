"""Holds each op against its composition, and each row against differences and its capture."""

import numpy as np
import pytest

import lucid
from lucid._capture.running import capture, replay
from lucid._composed import compositions, primitives
from lucid._engine import apply, watching
from lucid.autograd import grad
from tests.composed.calls import (
    EVERY_ROW,
    Collector,
    calls_of,
    every_op,
    is_plain,
    leaves,
    listed,
    run,
)
from tests.support import as_array, noise

DIFFERENTIABLE = [row for row in EVERY_ROW if row.differentiable]
each_row = pytest.mark.parametrize("row", EVERY_ROW, ids=lambda row: row.name)
each_differentiable = pytest.mark.parametrize("row", DIFFERENTIABLE, ids=lambda row: row.name)


def assert_agree(actual, expected, tolerance, what):
    for one, other in zip(actual, expected, strict=True):
        one, other = as_array(one), as_array(other)
        assert one.shape == other.shape, what
        scale = 1 + np.abs(other[np.isfinite(other)].astype(complex)).max(initial=0)
        np.testing.assert_allclose(one, other, 0, tolerance * scale, err_msg=what)


def slopes(outputs, inputs, **options):
    """The gradients of a curved function of the outputs."""
    inputs = [x for x in inputs if isinstance(x, lucid.Tensor) and x.requires_grad]
    terms = [abs(out + 9).sin() * noise(7, *out.shape) for out in outputs if out.requires_grad]
    if not terms:
        return [lucid.zeros_like(x) for x in inputs]
    found = grad(sum(term.sum() for term in terms), inputs, allow_unused=True, **options)
    pairs = zip(found if len(inputs) > 1 else [found], inputs, strict=True)
    return [lucid.zeros_like(x) if slope is None else slope for slope, x in pairs]


def along(tensors, seed):
    return sum((lucid.tensor(noise(seed + i, *x.shape)) * x).sum() for i, x in enumerate(tensors))


def test_every_op_is_a_primitive_or_has_a_composition():
    assert every_op() - primitives() - compositions.keys() == set()


def test_every_op_has_a_row():
    assert every_op() - {call.op for row in EVERY_ROW for call in calls_of(row)} == set()


@each_row
def test_options_are_plain_and_compositions_agree(row):
    for call in calls_of(row):
        name = call.op.name
        assert all(map(is_plain, call.options.values())), f"{name} has options {call.options}"
        if call.op not in compositions:
            continue
        fused_inputs, inputs = call.tensors(), call.tensors()
        fused = listed(apply(call.op, *fused_inputs, **call.options))
        with watching(inner := Collector()):
            composed = listed(compositions[call.op](*inputs, **call.options))
        assert call.op not in {each.op for each in inner.calls}, f"{name} is composed of itself"
        assert [x.dtype for x in composed] == [x.dtype for x in fused], name
        assert_agree(composed, fused, 1e-9, name)
        assert_agree(slopes(composed, inputs), slopes(fused, fused_inputs), 1e-8, name)


@each_differentiable
def test_second_derivatives(row):
    def first(arrays, **options):
        inputs = [lucid.tensor(x, requires_grad=True) for x in arrays]
        return inputs, slopes(run(row, *inputs), inputs, **options)

    def second(arrays):
        inputs, recorded = first(arrays, create_graph=True)
        assert_agree(recorded, first(arrays)[1], 1e-8 if arrays[0].itemsize == 8 else 1e-4, "first")
        along(recorded, 20).backward()
        return [np.zeros_like(x.data) if x.grad is None else x.grad for x in inputs]

    for shapes in row.shapes:
        arrays, step = row.inputs(shapes), 1e-6
        above, below = (
            first([np.asarray(x + by * noise(20 + i, *x.shape)) for i, x in enumerate(arrays)])[1]
            for by in (step, -step)
        )
        measured = [
            (as_array(a) - as_array(b)) / (2 * step) for a, b in zip(above, below, strict=True)
        ]
        assert_agree(second(arrays), measured, 1e-5, "float64")
    assert_agree(second([x.astype(np.float32) for x in arrays]), measured, 2e-3, "float32")


@each_row
def test_a_capture_holds_for_other_values(row):
    shapes = row.shapes[0]
    lucid.random.seed(0)
    graph = capture(lambda *xs: listed(row.function(*xs)), leaves(row, shapes))
    others = [np.asarray(row.domain(noise(50 + i, *shape))) for i, shape in enumerate(shapes)]
    expected = run(row, *[lucid.tensor(x.copy(), True) for x in others])
    lucid.random.seed(0)
    assert_agree(replay(graph, [lucid.tensor(x, True) for x in others]), expected, 1e-12, "replay")
