"""NumPy has two types for some widths, such as long and long long, which are equal as dtypes."""

import itertools
import operator

import numpy as np
import pytest

import lucid

ALIASES = [x + y for x, y in itertools.permutations("ilqILQ", 2) if np.dtype(x) == np.dtype(y)]
OPERATORS = [operator.add, operator.mul, operator.eq, operator.lt, operator.mod]


@pytest.mark.parametrize("codes", ALIASES)
def test_both_names_of_an_integer_type_mix(codes):
    first, second = np.array([7, 2, 5], codes[0]), np.array([1, 2, 3], codes[1])
    x, y = lucid.Tensor(first.copy()), lucid.Tensor(second)
    for function in OPERATORS:
        assert function(x, y).tolist() == function(first, second).tolist()
    assert lucid.where(x > 2, x, y).tolist() == [7, 2, 5]
    assert lucid.concatenate([x, y]).cumsum(0).tolist() == [7, 9, 14, 15, 17, 20]
    assert (x @ y).item() == 26 and x.clip(y, y).tolist() == [1, 2, 3]
    assert x[y - 1].tolist() == [7, 2, 5] and (x + 1).max().item() == 8
    x += y
    x[1:] = y[1:]
    assert x.tolist() == [8, 2, 3]
