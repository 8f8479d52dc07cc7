"""The operators of `lucid.torch` on a seeded part of PyTorch's operator database.

`python -m tools.torch_coverage` runs all of it.
"""

import random

import pytest

torch = pytest.importorskip("torch")
pytest.importorskip("expecttest")

import lucid.torch  # noqa: E402
from tools import torch_coverage as coverage  # noqa: E402

REFUSED = (
    *("as_strided.partial_views", "as_strided_scatter", "bfloat16", "chalf", "linalg.ldl_"),
    *("linalg.pinv.hermitian", "special.airy", "special.bessel", "special.modified_bessel_k"),
    "special.scaled_modified_bessel_k",
)
# Their samples are large, and `test_resampling.py` and `test_ctc.py` compare them.
SLOW = ("grid_sampler", "nn.functional.ctc_loss", "nn.functional.max_unpool")


def faults(dtype, form, count, limit, allowed=("same",)):
    """The operators, of `count` drawn ones, that do not agree on `limit` drawn samples."""
    ops = [op for op in coverage.operators() if dtype in op.supported_dtypes("cpu")]
    ops = [op for op in ops if not coverage.full_name(op).startswith(REFUSED + SLOW)]
    drawn = random.Random(f"{dtype} {form}").sample(ops, count)
    found = {coverage.full_name(op): coverage.check(op, dtype, form, limit=limit) for op in drawn}
    assert any(found.values())
    return {name: each for name, each in found.items() if each and each.verdict not in allowed}


def test_values_gradients_and_views():
    assert not faults(torch.float32, "function", 100, 3)


@pytest.mark.parametrize("form", ["method", "in-place", "strided", "second"])
def test_other_ways_to_call(form):
    assert not faults(torch.float32, form, 20, 2)


@pytest.mark.parametrize("dtype", [torch.float64, torch.int64, torch.bool], ids=str)
def test_other_dtypes(dtype):
    assert not faults(dtype, "function", 15, 2, ("same", "refused"))


def test_what_is_missing_is_refused():
    ops = [op for op in coverage.operators() if coverage.full_name(op).startswith(REFUSED)]
    assert {coverage.check(op, torch.float32).verdict for op in ops} == {"refused"}


@pytest.mark.parametrize(
    "fake",
    [
        lambda x: x.sin() * 1.001,
        lambda x: x.sin().double(),
        lambda x: x.sin().detach() + (x - x.detach()),
        lambda x: x.detach().sin(),
    ],
    ids=["value", "dtype", "gradient", "no gradient"],
)
def test_a_fault_is_noticed(monkeypatch, fake):
    (op,) = [op for op in coverage.operators() if op.name == "sin"]
    monkeypatch.setattr(lucid.torch, "sin", fake)
    assert coverage.check(op, torch.float32).verdict == "wrong"
