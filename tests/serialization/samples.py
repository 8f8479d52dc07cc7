"""Values to save, and a comparison that misses nothing."""

import math
from collections import OrderedDict

import numpy as np

from tests.support import ROOT

DATA = ROOT / "tests" / "data"
DTYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()  # noqa: SIM905


def every_kind():
    """A checkpoint with each kind of value. The files in tests/data/formats hold it for good."""
    return {
        "model": OrderedDict((code, np.arange(6).reshape(2, 3).astype(code)) for code in DTYPES),
        "shapes": [np.array(2.5, np.float32), np.zeros((0, 3)), np.array(1j), np.zeros(0, "c16")],
        "optimizer": {
            "state": {1: {"step": 3, "exp_avg": np.float32([0.5, -0.0])}, 0: {}},
            "param_groups": [{"params": [0, 1], "betas": (0.9, 0.999), "amsgrad": False}],
        },
        "numbers": [0, -1, 2**53 + 1, -(2**127), 0.1, -0.0, 1.0, math.inf, math.nan, 1 - 2j],
        "scalars": [np.float32(0.1), np.float64(0.1), np.uint64(2**64 - 1), np.True_],
        "text": ["", "naïve 猫", "\ud800", b"\0\xff", None, True],
        "containers": [(), ((1,), [2]), {3}, frozenset({"a"}), {}],
        "keys": {None: 0, 2.5: 1, (1, "a"): 2, b"k": 3, np.int64(7): 4, "": 5},
    }


def assert_same(actual, expected):
    """The same types, key order, shapes and bits."""
    assert type(actual) is type(expected)
    if isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected)
        for ours, theirs in zip(actual, expected, strict=True):
            assert_same(ours, theirs)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        assert actual.tobytes() == expected.tobytes()
    elif isinstance(expected, float | complex):
        assert repr(actual) == repr(expected)
    else:
        assert actual == expected
