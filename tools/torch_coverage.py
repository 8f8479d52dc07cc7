"""Run the samples of PyTorch's operator database through `lucid.torch`, and count what agrees.

    python -m tools.torch_coverage                        # every operator, in float32
    python -m tools.torch_coverage 'nn.functional.*pool*' sum --dtype float64 int64
    python -m tools.torch_coverage --variants             # as methods and in place too
    python -m tools.torch_coverage --table                # the manual's table

An operator is "same" if every sample gives PyTorch's shapes, dtypes, values and gradients, and
"refused" if the others raise NotImplementedError. "failed" means another exception, and "wrong" a
different result. It needs torch and expecttest.
"""

import argparse
import fnmatch
import functools
import random
import sys
import textwrap
import types
import warnings
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

import lucid.torch as ours

VERDICTS = ("same", "refused", "failed", "wrong")

_PRIVATE = "_[!_]* torch.* jiterator* native_* *_backward slice bmm.triton* hash_tensor masked.*"
_SPARSE = "sparse.* to_sparse"
_RANDOM = """
    bernoulli cauchy exponential geometric log_normal multinomial normal* rand* uniform *_lowrank
    *dropout* *.rrelu *.fractional_max_pool* *.multi_head_attention_forward
"""
_UNINITIALISED = "*empty* resize_*"
_LEFT_OUT = f"{_PRIVATE} {_SPARSE} {_RANDOM} {_UNINITIALISED}".split()
# Their vectors are unique only up to a sign or a phase, which a sample's own function removes.
_UP_TO_A_SIGN = ("svd", "linalg.svd", "linalg.eig", "linalg.eigh")
# PyTorch's float32 gradient is itself off by 1e-3 on the samples with large values.
_ROUGH_IN_PYTORCH = ("logcumsumexp",)
_TOLERANCES = {2: 1e-2, 4: 2e-4, 8: 1e-7}


class Outcome(NamedTuple):
    """An operator's worst verdict, with the first sample that earned it."""

    verdict: str
    detail: str = ""


class Mismatch(AssertionError):
    """The two libraries gave different results."""


def full_name(op: Any) -> str:
    return f"{op.name}.{op.variant_test_name}" if op.variant_test_name else op.name


@functools.cache
def operators() -> list[Any]:
    """The public, deterministic operators on dense tensors."""
    from torch.testing._internal.common_methods_invocations import op_db

    def is_left_out(op: Any) -> bool:
        return any(fnmatch.fnmatchcase(full_name(op), pattern) for pattern in _LEFT_OUT)

    return [op for op in op_db if not is_left_out(op)]


def _rebound(function: Any) -> Any:
    """A function from the database, reading `torch` as our package."""
    if not isinstance(function, types.FunctionType):
        return function
    names = function.__globals__ | {"torch": ours}
    names["wrapper_set_seed"] = lambda op, *args, **kwargs: op(*args, **kwargs)
    code, closure = function.__code__, function.__closure__
    return types.FunctionType(code, names, None, function.__defaults__, closure)


def _our_function(op: Any) -> Callable[..., Any]:
    if isinstance(op.op, types.FunctionType) and op.op.__module__.startswith("torch.testing"):
        return _rebound(op.op)
    is_function = "." in op.name or callable(getattr(torch, op.name, None))
    if op.name.startswith("__") or not is_function:
        return _method(op.name)
    return lambda *args, **kwargs: functools.reduce(getattr, op.name.split("."), ours)(
        *args, **kwargs
    )


def _method(name: str) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: getattr(x, name)(*args, **kwargs)


def _in_place(name: str) -> Callable[..., Any]:
    def write(x: Any, *args: Any, **kwargs: Any) -> Any:
        target = x.clone()
        getattr(target, f"{name}_")(*args, **kwargs)
        return target

    return write


def _translated(value: Any, leaves: list[tuple[Any, Any]]) -> Any:
    """One of a sample's arguments for our package, with the same strides. Leaves are noted."""
    if isinstance(value, torch.Tensor):
        for theirs, twin in leaves:
            if theirs is value:
                return twin
        if value.layout != torch.strided or value.dtype in (torch.bfloat16, torch.complex32):
            raise NotImplementedError(f"{value.layout} of {value.dtype}")
        plain = value.detach().resolve_conj().resolve_neg()
        memory = torch.empty(0, dtype=plain.dtype).set_(plain.untyped_storage()).clone()
        copy = memory.as_strided(plain.shape, plain.stride(), plain.storage_offset())
        twin = ours.from_numpy(copy.numpy()).requires_grad_(value.requires_grad)
        if value.requires_grad:
            leaves.append((value, twin))
        return twin
    if isinstance(value, torch.dtype | torch.layout | torch.memory_format):
        return getattr(ours, str(value).removeprefix("torch."))
    if isinstance(value, torch.device | torch.Size):
        return ours.Size(value) if isinstance(value, tuple) else ours.device(str(value))
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_translated(x, leaves) for x in value)
    if isinstance(value, dict):
        return {key: _translated(x, leaves) for key, x in value.items()}
    if isinstance(value, torch.nn.PairwiseDistance):
        return ours.nn.PairwiseDistance(value.norm, value.eps, value.keepdim)
    return _rebound(value)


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


def _compare(what: str, mine: Any, theirs: Any, bytes_in: int) -> None:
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
    if expected.dtype.kind in "fc":
        tolerance = _TOLERANCES[min(expected.real.itemsize, bytes_in)]
        # Sums cancel, so a small element may be off by a share of the typical one.
        sizes = abs(expected[np.isfinite(expected)].astype(complex))
        typical = max(float(np.sqrt(np.median(sizes) * sizes.max())) if sizes.size else 0, 0.1)
        agree = np.isclose(actual, expected, tolerance, tolerance * typical, equal_nan=True)
    if not agree.all():
        raise Mismatch(f"{what}: {actual[~agree][:3]} for {expected[~agree][:3]}")


def _compare_gradients(
    pairs: list[tuple[Any, Any]], leaves: list[tuple[Any, Any]], bytes_in: int
) -> None:
    pairs = [(x, y) for x, y in pairs if isinstance(y, torch.Tensor) and y.requires_grad]
    seeds = [torch.randn_like(y) for _, y in pairs]
    try:
        outputs, inputs = [y for _, y in pairs], [theirs for theirs, _ in leaves]
        expected = torch.autograd.grad(outputs, inputs, seeds, allow_unused=True)
    except RuntimeError:
        return  # PyTorch has no gradient here.
    given = [(x, _translated(seed, [])) for (x, _), seed in zip(pairs, seeds, strict=True)]
    given = [(x, seed) for x, seed in given if x.requires_grad]
    twins = [twin for _, twin in leaves]
    actual = [None] * len(twins)
    if given:
        ends, weights = zip(*given, strict=True)
        actual = ours.autograd.grad(ends, twins, weights, allow_unused=True)
    for position, (mine, theirs) in enumerate(zip(actual, expected, strict=True)):
        if mine is None and theirs is not None and theirs.numel():
            raise Mismatch(f"gradient {position} is missing")
        if mine is not None:
            theirs = torch.zeros_like(inputs[position]) if theirs is None else theirs
            _compare(f"gradient {position}", mine, theirs, bytes_in)


def _check_sample(op: Any, sample: Any, mine: Any, theirs: Any, dtype: torch.dtype) -> None:
    if sample.kwargs.get("dropout_p"):
        return
    leaves: list[tuple[Any, Any]] = []
    arguments = [sample.input, *sample.args]
    args, kwargs = _translated((arguments, sample.kwargs), leaves)
    try:
        expected = theirs(*arguments, **sample.kwargs)
    except (RuntimeError, TypeError, ValueError, IndexError):
        return  # Not every sample suits every variant.
    actual = mine(*args, **kwargs)
    bytes_in = dtype.to_real().itemsize if dtype.is_floating_point or dtype.is_complex else 4
    if op.name in _ROUGH_IN_PYTORCH and bytes_in == 4:
        bytes_in = 2
    steady = sample.output_process_fn_grad
    if op.name in _UP_TO_A_SIGN:
        actual, expected, steady = _rebound(steady)(actual), steady(expected), lambda x: x
    for position, pair in enumerate(_paired(actual, expected)):
        _compare(f"result {position}", *pair, bytes_in)
    if leaves:
        pairs = list(_paired(_rebound(steady)(actual), steady(expected)))
        _compare_gradients(pairs, leaves, bytes_in)


def _forms(op: Any, variants: bool) -> Iterator[tuple[str, Any, Any]]:
    yield "", _our_function(op), op.op
    if variants and "." not in op.name and not hasattr(op.op, "__code__"):
        if op.method_variant is not None:
            yield "method: ", _method(op.name), _method(op.name)
        if op.inplace_variant is not None:
            yield "in place: ", _in_place(op.name), _in_place(op.name)


def check(
    op: Any, dtype: torch.dtype, *, variants: bool = False, limit: int | None = None, seed: int = 0
) -> Outcome:
    """Run an operator's samples, or `limit` of them, in both libraries."""
    wants_gradients = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    worst = Outcome("same")
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for form, mine, theirs in _forms(op, variants):
            torch.manual_seed(seed)
            samples = list(op.sample_inputs("cpu", dtype, wants_gradients, set_seed=False))
            if limit is not None and len(samples) > limit:
                samples = random.Random(seed).sample(samples, limit)
            for sample in samples:
                try:
                    _check_sample(op, sample, mine, theirs, dtype)
                except Exception as error:
                    verdict = "refused" if isinstance(error, NotImplementedError) else "failed"
                    verdict = "wrong" if isinstance(error, Mismatch) else verdict
                    if VERDICTS.index(verdict) > VERDICTS.index(worst.verdict):
                        given = _described([sample.input, *sample.args, sample.kwargs])
                        worst = Outcome(verdict, f"{form}{error!r:.200} on {given:.200}")
    return worst


def _described(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{key}={_described(x)}" for key, x in value.items())
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_described, value))})"
    return repr(value)


def table(outcomes: dict[str, Outcome]) -> str:
    """A row for each package: how many of its operators agree, and which do not."""
    groups: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for name, outcome in outcomes.items():
        known = ("nn.functional.", "linalg.", "fft.", "special.", "signal.windows.")
        prefix = next((each for each in known if name.startswith(each)), "")
        groups[f"torch.{prefix}".rstrip(".")][name.removeprefix(prefix)] = outcome
    rows = ["| Package | Operators | Same on every sample | The others |", "|---|---|---|---|"]
    for package, members in sorted(groups.items()):
        others = [f"`{name}`" for name, each in sorted(members.items()) if each.verdict != "same"]
        count = len(members)
        rows.append(f"| `{package}` | {count} | {count - len(others)} | {', '.join(others)} |")
    return "\n".join(rows)


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=textwrap.dedent(__doc__), formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, with * for any text")
    parser.add_argument("--skip", nargs="+", default=[], help="names to leave out")
    parser.add_argument("--dtype", nargs="+", default=["float32"])
    parser.add_argument("--variants", action="store_true", help="also as methods and in place")
    parser.add_argument("--limit", type=int, help="the most samples of an operator")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", action="store_true", help="print a table in Markdown")
    options = parser.parse_args(argv)

    def matches(op: Any, patterns: list[str]) -> bool:
        return any(fnmatch.fnmatchcase(x, p) for p in patterns for x in (op.name, full_name(op)))

    chosen = [
        x for x in operators() if matches(x, options.patterns) and not matches(x, options.skip)
    ]
    faults = 0
    for dtype in [getattr(torch, name) for name in options.dtype]:
        outcomes = {}
        for op in [op for op in chosen if dtype in op.supported_dtypes("cpu")]:
            outcome = outcomes[full_name(op)] = check(
                op, dtype, variants=options.variants, limit=options.limit, seed=options.seed
            )
            if outcome.verdict != "same" and not options.table:
                print(f"{outcome.verdict} {full_name(op)}: {outcome.detail}", flush=True)
        counts = Counter(outcome.verdict for outcome in outcomes.values())
        print(table(outcomes) + "\n\n" if options.table else "", end="")
        print(f"{dtype}: of {len(outcomes)},", ", ".join(f"{counts[x]} {x}" for x in VERDICTS))
        faults += counts["failed"] + counts["wrong"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
