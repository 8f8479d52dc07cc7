"""Run the samples of PyTorch's operator database through `lucid.torch`, and count what agrees.

    python -m tools.torch_coverage                        # every operator, in float32
    python -m tools.torch_coverage 'nn.functional.*pool*' sum --dtype float64 int64
    python -m tools.torch_coverage --form method in-place errors
    python -m tools.torch_coverage --table                # a table in Markdown

An operator is "same" if every sample gives PyTorch's shapes, dtypes, values, gradients and views,
and "refused" if the others raise NotImplementedError. "failed" means another exception, and "wrong"
a different result. A value may agree with PyTorch's float64 one instead.
It needs torch and expecttest.
"""

import argparse
import fnmatch
import itertools
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from tools.torch_coverage import FORMS, VERDICTS, check, full_name, operators, table


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__,
        epilog="forms:\n" + "\n".join(f"  {name:10}{text}" for name, text in FORMS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("patterns", nargs="*", default=["*"], help="names, with * for any text")
    parser.add_argument("--skip", nargs="+", default=[], help="names to leave out")
    parser.add_argument("--dtype", nargs="+", default=["float32"])
    parser.add_argument("--form", nargs="+", default=["function"], choices=FORMS, metavar="FORM")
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
    for name, form in itertools.product(options.dtype, options.form):
        dtype, by_name = getattr(torch, name), {}
        for op in [op for op in chosen if dtype in op.supported_dtypes("cpu")]:
            if outcome := check(op, dtype, form, limit=options.limit, seed=options.seed):
                by_name[full_name(op)] = outcome
                if outcome.verdict != "same" and not options.table:
                    print(f"{outcome.verdict} {full_name(op)}: {outcome.detail}", flush=True)
        counts = Counter(outcome.verdict for outcome in by_name.values())
        print(table(by_name) + "\n\n" if options.table else "", end="")
        summary = ", ".join(f"{counts[x]} {x}" for x in VERDICTS)
        print(f"{name}, {form}: of {len(by_name)}, {summary}", flush=True)
        faults += counts["failed"] + counts["wrong"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
