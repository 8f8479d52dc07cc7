"""Checks of gradients: against finite differences, and for NaN."""

from collections.abc import Callable
from contextlib import ContextDecorator, ExitStack
from typing import Any

import numpy as np

import lucid.autograd
from lucid._base.modes import modes
from lucid._engine import Watcher, call_site, watching
from lucid._ops.record import Grads, Op, Result, Rule, Sliced
from lucid.torch._errors import refuse
from lucid.torch.autograd.functional import on_functions

__all__ = [
    "detect_anomaly",
    "gradcheck",
    "gradgradcheck",
    "is_anomaly_enabled",
    "set_detect_anomaly",
]

# These choose how thoroughly PyTorch checks its own machinery.
_THOROUGHNESS = {"fast_mode", "nondet_tol", "gen_non_contig_grad_outputs", "masked"}
_THOROUGHNESS |= {f"check_{x}" for x in ("undefined_grad", "grad_dtypes", "batched_grad")}
_THOROUGHNESS |= {"check_backward_ad", "check_rev_over_rev"}
_FORWARD_MODE = ("check_forward_ad", "check_batched_forward_grad", "check_fwd_over_rev")


def _checking(rule: Callable[..., bool]) -> Callable[..., bool]:
    def check(func: Callable[..., Any], *args: Any, **options: Any) -> bool:
        refuse(rule.__name__, **{name: options.pop(name, False) for name in _FORWARD_MODE})
        kept = {name: value for name, value in options.items() if name not in _THOROUGHNESS}
        return on_functions(rule)(func, *args, **kept)

    check.__name__, check.__doc__ = rule.__name__, rule.__doc__
    return check


gradcheck = _checking(lucid.autograd.gradcheck)
gradgradcheck = _checking(lucid.autograd.gradgradcheck)


class _NanInGradients(Watcher):
    """Unlike lucid's own detector, it lets a forward pass make NaN."""

    def around(self, op: Op, rule: Rule) -> Rule:
        def run(*operands: Any, **options: Any) -> Result:
            out, vjp, saved = rule(*operands, **options)
            if vjp is None or self is not _detectors()[-1] or not self.checks:
                return out, vjp, saved
            needs, site = operands[0], call_site()

            def checked(grad: Any) -> Grads:
                grads = vjp(grad)
                for needed, each in zip(needs, grads, strict=False):
                    values = each.values if isinstance(each, Sliced) else each
                    if needed and values is not None and np.isnan(values).any():
                        raise RuntimeError(f"the gradient of {op.name} at {site} holds nan values")
                return grads

            return out, checked, saved

        return run

    checks = True


def _detectors() -> list[_NanInGradients]:
    return [each for each in modes.watchers if isinstance(each, _NanInGradients)]


class detect_anomaly(ContextDecorator):
    """Raise when the gradient of an op that runs in this block holds a NaN, and name its line."""

    def __init__(self, check_nan: bool = True) -> None:
        self._checks, self._stack = check_nan, ExitStack()

    def __enter__(self) -> None:
        detector = _NanInGradients()
        detector.checks = self._checks
        self._stack.enter_context(watching(detector))

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


class set_detect_anomaly:
    """Switch `detect_anomaly` on or off: from now on, or for a block."""

    _standing = ExitStack()

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        self._before = is_anomaly_enabled()
        self._standing.close()
        if mode and check_nan and not _detectors():
            self._standing.enter_context(detect_anomaly())
        for detector in _detectors():
            detector.checks = mode and check_nan

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        set_detect_anomaly(self._before)


def is_anomaly_enabled() -> bool:
    """Return whether gradients are being checked for NaN."""
    return any(detector.checks for detector in _detectors()[-1:])
