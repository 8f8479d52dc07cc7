"""What it takes for one call to agree in both libraries."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_leaves, tree_map

import lucid.torch as ours
from tools.torch_coverage.cases import Case
from tools.torch_coverage.twins import Twins, rebound, translated

# Their vectors are unique only up to a sign or a phase, which a sample's own function removes.
_UP_TO_A_SIGN = ("svd", "linalg.svd", "linalg.eig", "linalg.eigh")
_TOLERANCES = {2: 1e-2, 4: 2e-4, 8: 1e-7}
_ERRORS = (RuntimeError, TypeError, ValueError, IndexError, AssertionError, AttributeError)


class Mismatch(AssertionError):
    """The two libraries gave different results."""


def _paired(mine: Any, theirs: Any) -> Iterator[tuple[Any, Any]]:
    if not isinstance(theirs, list | tuple):
        yield mine, theirs
        return
    if not isinstance(mine, list | tuple) or len(mine) != len(theirs):
        raise Mismatch(f"{len(theirs)} results were expected, got {mine!r}")
    for field in getattr(type(theirs), "__match_args__", ()):
        if not hasattr(mine, field):
            raise Mismatch(f"the result has no field {field}")
    for pair in zip(mine, theirs, strict=True):
        yield from _paired(*pair)


def _close(actual: Any, expected: Any, tolerance: float) -> Any:
    # Sums cancel, so a small element may be off by a share of the typical one.
    sizes = abs(expected[np.isfinite(expected)].astype(complex))
    typical = max(float(np.sqrt(np.median(sizes) * sizes.max())) if sizes.size else 0, 0.1)
    return np.isclose(actual, expected, tolerance, tolerance * typical, equal_nan=True)


def _compare(what: str, mine: Any, theirs: Any, bytes_in: int, exact: Callable[[], Any]) -> None:
    """An element may agree with `exact()` instead, where PyTorch's own rounding shows."""
    if not isinstance(theirs, torch.Tensor):
        if type(mine) is not type(theirs) or mine != theirs:
            raise Mismatch(f"{what}: {mine!r} for {theirs!r}")
        return
    if not isinstance(mine, ours.Tensor):
        raise Mismatch(f"{what}: {mine!r} for a tensor")
    if tuple(mine.shape) != tuple(theirs.shape) or str(mine.dtype) != str(theirs.dtype):
        raise Mismatch(f"{what}: {mine.dtype} {mine.shape} for {theirs.dtype} {theirs.shape}")
    actual, expected = mine.numpy(force=True), theirs.numpy(force=True)
    agree = actual == expected
    if expected.dtype.kind in "fc" and not agree.all():
        tolerance = _TOLERANCES[min(expected.real.itemsize, bytes_in)]
        agree = _close(actual, expected, tolerance)
        if not agree.all() and (wide := exact().get(what)) is not None:
            agree |= _close(actual, wide.numpy(force=True), tolerance)
    if not agree.all():
        raise Mismatch(f"{what}: {actual[~agree][:3]} for {expected[~agree][:3]}")


def _gradients(pairs: Twins, leaves: Twins, create_graph: bool) -> Twins:
    """Both libraries' gradients for each leaf, from the same random weights for the results."""
    pairs = [(x, y) for x, y in pairs if isinstance(y, torch.Tensor) and y.requires_grad]
    draws = torch.Generator().manual_seed(len(pairs))
    kinds = [torch.complex64 if y.is_complex() else torch.float32 for _, y in pairs]
    seeds = [
        torch.randn(y.shape, generator=draws, dtype=kind).to(y.dtype)
        for (_, y), kind in zip(pairs, kinds, strict=True)
    ]
    options = {"allow_unused": True, "create_graph": create_graph}
    try:
        outputs, inputs = [y for _, y in pairs], [theirs for theirs, _ in leaves]
        expected = torch.autograd.grad(outputs, inputs, seeds, **options)
    except RuntimeError:
        return []  # PyTorch has no gradient here.
    given = [(x, translated(seed, [])) for (x, _), seed in zip(pairs, seeds, strict=True)]
    given = [(x, seed) for x, seed in given if x is not None and x.requires_grad]
    actual = [None] * len(leaves)
    if given:
        ends, weights = zip(*given, strict=True)
        actual = ours.autograd.grad(ends, [twin for _, twin in leaves], weights, **options)
    return list(zip(actual, expected, strict=True))


def _with_zeros(what: str, pairs: Twins) -> Iterator[tuple[str, Any, Any]]:
    for position, (mine, theirs) in enumerate(pairs):
        if mine is not None:
            zeros = torch.from_numpy(np.zeros_like(mine.numpy(force=True)))
            yield f"{what} {position}", mine, zeros if theirs is None else theirs
        elif theirs is not None and (theirs.numel() if what == "gradient" else theirs.any()):
            raise Mismatch(f"{what} {position} is missing")


def _compare_sharing(results: Twins, twins: Twins) -> None:
    """A result must be a view of an argument in both libraries or in neither."""

    def shares(a: Any, b: Any) -> bool:
        return a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr()

    for mine, theirs in results:
        if isinstance(theirs, torch.Tensor) and theirs.numel() and not theirs.is_conj():
            for given, twin in twins:
                if shares(theirs, given) != shares(mine, twin):
                    raise Mismatch("a copy for a view" if shares(theirs, given) else "a view")


def _observed(name: str, case: Case, second: bool) -> Iterator[tuple[str, Any, Any]]:
    """A name and both libraries' values, for results, gradients and the arguments afterwards."""
    twins: Twins = []
    args, kwargs = translated((case.args, case.kwargs), twins)
    try:
        expected = case.theirs(*case.args, **case.kwargs)
    except _ERRORS:
        return  # Not every sample suits every form.
    actual, steady = case.mine(*args, **kwargs), case.steady
    if name in _UP_TO_A_SIGN:
        actual, expected, steady = rebound(steady)(actual), steady(expected), lambda x: x
    results = list(_paired(actual, expected))
    for position, pair in enumerate(results):
        yield f"result {position}", *pair
    for position, (given, twin) in enumerate(twins):
        yield f"argument {position} afterwards", twin, given
    if leaves := [pair for pair in twins if pair[0].requires_grad]:
        grads = _gradients(list(_paired(rebound(steady)(actual), steady(expected))), leaves, second)
        yield from _with_zeros("gradient", grads)
        if second:
            yield from _with_zeros("second derivative", _gradients(grads, leaves, False))
    _compare_sharing(results, twins)


def _widened(x: Any) -> Any:
    if not isinstance(x, torch.Tensor) or not (x.is_floating_point() or x.is_complex()):
        return x
    return (
        x.detach().to(torch.promote_types(x.dtype, torch.float64)).requires_grad_(x.requires_grad)
    )


def compare_results(name: str, case: Case, dtype: torch.dtype, second: bool) -> None:
    """Raise Mismatch unless results, gradients and what became of the arguments agree."""

    @functools.cache
    def exact() -> dict[str, Any]:
        args, kwargs = tree_map(_widened, (case.args, case.kwargs))
        wide = case._replace(args=args, kwargs=kwargs)
        return {what: theirs for what, _, theirs in _observed(name, wide, second)}

    given = [x for x in tree_leaves((case.args, case.kwargs)) if isinstance(x, torch.Tensor)]
    sizes = [x.itemsize for x in given if x.is_floating_point()]
    is_inexact = dtype.is_floating_point or dtype.is_complex
    bytes_in = min([dtype.to_real().itemsize if is_inexact else 4, *sizes])
    for what, mine, theirs in _observed(name, case, second):
        _compare(what, mine, theirs, bytes_in, exact)


def compare_errors(case: Case) -> None:
    """Raise Mismatch unless an `except` clause for PyTorch's exception would catch ours."""
    args, kwargs = translated((case.args, case.kwargs), [])
    try:
        case.theirs(*case.args, **case.kwargs)
    except _ERRORS as error:
        kind = next(each for each in _ERRORS if isinstance(error, each))
        expected = f"{kind.__name__}({str(error)!r:.70})"
    else:
        return
    try:
        case.mine(*args, **kwargs)
    except kind:
        return
    except NotImplementedError:
        raise
    except Exception as error:
        raise Mismatch(f"{error!r:.90} for {expected}") from None
    raise Mismatch(f"no {expected}")
