"""Every row of the tables of ops and layers, captured on some values and replayed on others."""

import numpy as np
import pytest

import lucid
from lucid._compile import plan
from tests.compile.support import assert_same, passes
from tests.composed.calls import EVERY_ROW, listed
from tests.support import noise


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:lucid.compile")
@pytest.mark.parametrize("row", EVERY_ROW, ids=lambda row: row.name)
def test_a_plan_holds_for_other_values(row, monkeypatch):
    monkeypatch.setattr(plan, "FEWEST_STEPS", 1)

    def function(*inputs):
        return listed(row.function(*inputs))

    def inputs(shapes, seed):
        arrays = [np.asarray(row.domain(noise(seed + at, *x))) for at, x in enumerate(shapes)]
        return [lucid.tensor(x, requires_grad=True) for x in arrays]

    for shapes in row.shapes:
        compiled = lucid.compile(function)
        for seed in (1, 50):
            expected = passes(function, inputs(shapes, seed))
            assert_same(passes(compiled, inputs(shapes, seed)), expected)
