"""Finding the op that makes a NaN."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from lucid._base.devices import DeviceArray
from lucid._base.sparse import SparseGradient
from lucid._engine import BackwardError, Watcher, call_site, watching
from lucid._ops.record import Grads, Needs, Op, Result, Rule, Sliced, Value, moves_only


def _any_nan(values: Iterable[object]) -> bool:
    arrays = (
        value.values if isinstance(value, Sliced | SparseGradient) else value for value in values
    )
    return any(
        np.isnan(x).any()  # type: ignore[arg-type]
        for x in arrays
        if isinstance(x, np.ndarray | DeviceArray | np.inexact | float | complex)
    )


class _NanFinder(Watcher):
    def around(self, op: Op, rule: Rule) -> Rule:
        def checked(needs: Needs, *operands: Value | None, **options: object) -> Result:
            out, vjp, saved = rule(needs, *operands, **options)
            if vjp is None and op.cost is moves_only:
                return out, vjp, saved  # It makes, copies or tests values, and computes none.
            site, several = call_site(), isinstance(out, tuple)
            if _any_nan(out if several else (out,)):
                verb = "was given" if _any_nan([x for x in operands if x is not out]) else "made"
                raise RuntimeError(f"{op.name} {verb} a NaN, at {site}")
            shape = None if several else np.shape(out)

            def checked_vjp(grad: Any) -> Grads:
                was_given = _any_nan(grad if several else (grad,))
                results = vjp(grad) if vjp else ()
                if _any_nan(x for x, needed in zip(results, needs, strict=True) if needed):
                    verb = "was given" if was_given else "made"
                    reason = f"its gradient {verb} a NaN; the op was called at {site}"
                    raise BackwardError(shape, op.name, reason)
                return results

            return out, vjp and checked_vjp, saved

        return checked


@contextmanager
def detect_anomaly() -> Iterator[None]:
    """Raise at the first op whose result or gradient holds a NaN, naming it and its line.

    It covers the ops that this thread runs inside the block, and their gradients whenever those
    are computed. Every result is scanned, so it is slow.
    """
    with watching(_NanFinder()):
        yield
