import types

import numpy as np
import pytest

from lucid.nn import _parameter, init


@pytest.fixture
def undrawn():
    """Layers leave their random weights unwritten, for a test that sets or ignores them."""
    with init._undrawn():
        yield


@pytest.fixture
def weightless(monkeypatch, undrawn):
    """Each new parameter has its true shape over a single number in memory."""

    def empty(shape, dtype):
        return np.lib.stride_tricks.as_strided(np.zeros(1, dtype), shape, (0,) * len(shape))

    monkeypatch.setattr(_parameter, "np", types.SimpleNamespace(empty=empty))
