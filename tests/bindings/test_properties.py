"""Every binding gives a right answer or an exception, whatever it is handed.

The other tests judge plain calls against NumPy. Here a call with odd arguments is judged against
the plain call with the same values, made on the baseline instruction set with one thread.
"""

import ast
import inspect
import warnings

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from lucid import _kernels
from lucid._kernels import _native
from tests.bindings import cases
from tests.bindings.sampler import DTYPES, Sampler

REFUSALS = (TypeError, ValueError, IndexError, OverflowError, MemoryError)
REFUSED = object()


def for_every_case(test):
    # A smaller seed is no simpler an example, so there is nothing to shrink.
    seeded = settings(phases=[Phase.generate])(given(seed=st.integers(0, 2**32))(test))
    return pytest.mark.parametrize("name", cases.CASES)(seeded)


@pytest.fixture(autouse=True)
def quiet_casts():
    with warnings.catch_warnings(action="ignore"):
        yield


def leaves(tree):
    if isinstance(tree, tuple | list):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def rebuilt(tree, values):
    """The nested tuples with `values` for their leaves."""
    values = iter(values)
    return tuple(rebuilt(t, values) if isinstance(t, tuple) else next(values) for t in tree)


def on_arrays(change, values):
    return [change(value) if isinstance(value, np.ndarray) else value for value in values]


class Example:
    def __init__(self, name, seed):
        self.sampler = Sampler(seed)
        self.function, *self.tree = cases.CASES[name](self.sampler)
        self.values = leaves(self.tree)

    def plain(self, values):
        _kernels.set_isa("baseline")
        _kernels.set_threads(1)
        return self.function(*rebuilt(self.tree, on_arrays(lambda x: x.copy("C"), values)))

    def odd(self, values, refusals=REFUSALS):
        _kernels.set_isa(self.sampler.choice(_kernels.supported_isas()))
        _kernels.set_threads(self.sampler.randint(1, 3))
        try:
            return self.function(*rebuilt(self.tree, values))
        except refusals:
            return REFUSED

    def disguised(self, values):
        """Few calls with many arrays would be accepted if all were disguised."""
        share = self.sampler.choice([0.3, 1])
        s = self.sampler
        return on_arrays(lambda x: s.disguised(x) if s.random() < share else x.copy(), values)


def is_finite(value):
    return not isinstance(value, float | np.ndarray) or np.isfinite(value).all()


def assert_same(actual, expected, tolerance=1e-3, only_finite=False):
    for ours, theirs in zip(leaves(actual), leaves(expected), strict=True):
        assert (ours is None) == (theirs is None)
        if ours is not None:
            ours, theirs = np.asarray(ours, complex), np.asarray(theirs, complex)
            if only_finite:
                ours = np.where(np.isfinite(ours + theirs), ours, theirs)
            scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, 0, tolerance * scale, strict=True)


@for_every_case
def test_strides_byte_order_alignment_and_write_protection(name, seed):
    example = Example(name, seed)
    values = on_arrays(example.sampler.repeated, example.values) if seed % 4 == 0 else None
    arguments = values or example.disguised(example.values)
    before = on_arrays(np.copy, arguments)
    may_refuse = name in cases.PICKY or values is not None
    result = example.odd(arguments, REFUSALS if may_refuse else ())
    expected = example.plain(example.values)
    if result is not REFUSED:
        assert_same(result, example.plain(before) if values else expected)
    for argument, original in zip(arguments, before, strict=True):
        if isinstance(argument, np.ndarray) and not (may_refuse and argument.flags.writeable):
            np.testing.assert_array_equal(argument, original)


@for_every_case
def test_other_dtypes(name, seed):
    example = Example(name, seed)
    s, values = example.sampler, list(example.values)
    places = [i for i, value in enumerate(values) if isinstance(value, np.ndarray)]
    for place in s.sample(places, min(1, len(places))):
        dtype = np.dtype(s.choice(DTYPES))
        # Negative values would wrap around to huge ones, whose rounding errors drown the result.
        source = np.maximum(values[place], 0) if dtype.kind == "u" else values[place]
        values[place] = np.array(source).astype(dtype)
    equal_values = [
        value.astype(model.dtype) if isinstance(value, np.ndarray) else value
        for value, model in zip(values, example.values, strict=True)
    ]
    result = example.odd(example.disguised(values))
    # As numbers, a mask means something else.
    same_masks = all((values[i].dtype == bool) == (example.values[i].dtype == bool) for i in places)
    if result is not REFUSED and same_masks:
        assert_same(result, example.plain(equal_values), 2e-2)


@for_every_case
def test_shapes_and_numbers_that_do_not_fit(name, seed):
    example = Example(name, seed)
    s, values = example.sampler, list(example.values)
    for place in s.sample(range(len(values)), min(len(values), s.randint(1, 2))):
        values[place] = s.spoiled(values[place])
    result = example.odd(example.disguised(values), (*REFUSALS, AttributeError))
    if result is not REFUSED:
        # How far a NaN spreads through masked products depends on the width of a tile.
        assert_same(result, example.plain(values), only_finite=not all(map(is_finite, values)))


def test_every_binding_has_a_case():
    def public(owner):
        members = vars(owner).items()
        return {name: value for name, value in members if callable(value) and name[0] != "_"}

    bindings = public(_native)
    methods = [public(value) for value in bindings.values() if isinstance(value, type)]
    tree = ast.parse(inspect.getsource(cases))
    used = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    # The instances of these two come from other bindings.
    assert set(bindings).union(*methods) - used == {"Packing"}
