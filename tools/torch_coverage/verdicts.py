"""A verdict for each operator, and the table of them."""

import itertools
import random
import warnings
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from tools.torch_coverage.cases import cases
from tools.torch_coverage.comparison import Mismatch, compare_errors, compare_results

VERDICTS = ("same", "refused", "failed", "wrong")
# A limited run draws from this many times as many samples, since making them all takes long.
_CHOICE = 10


class Outcome(NamedTuple):
    """A verdict, with the sample that earned it."""

    verdict: str
    detail: str = ""


def outcomes(
    op: Any, dtype: torch.dtype, form: str = "function", *, limit: int | None = None, seed: int = 0
) -> Iterator[Outcome]:
    """Run an operator's samples, or `limit` of them, in both libraries."""
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        torch.manual_seed(seed)
        calls = list(itertools.islice(cases(op, dtype, form), limit and limit * _CHOICE))
        if limit is not None and len(calls) > limit:
            calls = random.Random(seed).sample(calls, limit)
        for case in calls:
            try:
                if form == "errors":
                    compare_errors(case)
                else:
                    compare_results(op.name, case, dtype, form == "second")
            except Exception as error:
                verdict = "refused" if isinstance(error, NotImplementedError) else "failed"
                verdict = "wrong" if isinstance(error, Mismatch) else verdict
                given = _described([*case.args, case.kwargs])
                text = str(error) if verdict == "wrong" else repr(error)
                yield Outcome(verdict, f"{text:.200} on {given:.200}")
            else:
                yield Outcome("same")


def check(op: Any, dtype: torch.dtype, form: str = "function", **options: Any) -> Outcome | None:
    """The first of the worst `outcomes`, or None if the operator has no such form."""
    found = outcomes(op, dtype, form, **options)
    return max(found, key=lambda outcome: VERDICTS.index(outcome.verdict), default=None)


def _described(value: Any) -> str:
    if isinstance(value, torch.Tensor):
        return f"{str(value.dtype).removeprefix('torch.')}{list(value.shape)}"
    if isinstance(value, dict):
        return ", ".join(f"{key}={_described(x)}" for key, x in value.items())
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_described, value))})"
    return repr(value)


def table(by_name: dict[str, Outcome]) -> str:
    """A row for each package: how many of its operators agree, and which do not."""
    groups: dict[str, dict[str, Outcome]] = defaultdict(dict)
    for name, outcome in by_name.items():
        known = ("nn.functional.", "linalg.", "fft.", "special.", "signal.windows.")
        prefix = next((each for each in known if name.startswith(each)), "")
        groups[f"torch.{prefix}".rstrip(".")][name.removeprefix(prefix)] = outcome
    rows = ["| Package | Operators | Same on every sample | The others |", "|---|---|---|---|"]
    for package, members in sorted(groups.items()):
        others = [f"`{name}`" for name, each in sorted(members.items()) if each.verdict != "same"]
        count = len(members)
        rows.append(f"| `{package}` | {count} | {count - len(others)} | {', '.join(others)} |")
    return "\n".join(rows)
