"""A function with a plan for each signature that it has been called with."""

from __future__ import annotations

import functools
import inspect
import pickle
import random
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Sequence
from types import MethodType
from typing import Any

import numpy as np

from lucid._base.dtypes import default_float
from lucid._base.generator import generator
from lucid._base.modes import grad_enabled, modes
from lucid._capture.recorder import CaptureError
from lucid._compile.plan import Plan
from lucid._compile.replay import Diverged
from lucid._compile.survey import Survey, Wrapper
from lucid._compile.trace import Tracer
from lucid._engine import warn_user, watching
from lucid._tensor import Tensor

__all__ = ["Compiled"]

# A function may fill its caches. One that changes its surroundings so often with the same
# shapes always will.
_MOST_CHANGES = 3
# After so many captures in a row that were of no use, no more are tried.
_MOST_FAILURES = 16
# After so many signatures, the next may never come again, and is optimised only when it does.
_FEW_PLANS = 4

_lock = threading.RLock()


class _Key:
    """Hashed once, and usually found by its identity."""

    __slots__ = ("_hash", "_parts")

    def __init__(self, parts: Sequence[Hashable]) -> None:
        self._parts = tuple(parts)
        self._hash = hash(self._parts)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and self._parts == other._parts


def _layouts(tensors: Sequence[Tensor]) -> Hashable:
    arrays = [x.data for x in tensors]
    firsts: dict[int, int] = {}
    return tuple(
        [
            (
                a.shape,
                getattr(a, "strides", None),
                a.dtype,
                x.requires_grad,
                x.is_leaf,
                firsts.setdefault(id(a), at),
                firsts.setdefault(id(x._node), at),
            )
            for at, (x, a) in enumerate(zip(tensors, arrays, strict=True))
        ]
    )


def _draws_of(generators: Sequence[Any]) -> bytes:
    return pickle.dumps([random.getstate(), np.random.get_state(), generators])


def _site_of(function: Callable[..., Any]) -> str:
    """Where a function, or a module's `forward`, is defined."""
    function = inspect.unwrap(function)
    code = getattr(inspect.unwrap(getattr(function, "forward", function)), "__code__", None)
    return repr(function) if code is None else f"{code.co_filename}:{code.co_firstlineno}"


class Compiled(Wrapper):
    """Calls `__wrapped__` to capture a signature, and from then on runs that signature's plan."""

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        strict: bool = False,
        most: int = 64,
        warns: bool = True,
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self.strict, self._most = strict, most
        # None stands for a signature that runs eagerly.
        self._plans: OrderedDict[Hashable, tuple[Plan, Hashable] | None] = OrderedDict()
        self._missed: OrderedDict[int, None] = OrderedDict()
        self._surroundings: tuple[Survey, _Key] | None = None
        # For each capture since the last of any use, a hash of its shapes if it changed things.
        self._failures: list[int | None] = []
        self._has_resigned = False
        self._warns = warns

    def __get__(self, owner: object, kind: type | None = None) -> Callable[..., Any]:
        return self if owner is None else MethodType(self, owner)

    def __reduce__(self) -> tuple[Callable[..., Compiled], tuple[object, ...]]:
        make = functools.partial(type(self), strict=self.strict, most=self._most, warns=self._warns)
        return make, (self.__wrapped__,)

    def __repr__(self) -> str:
        return f"<compiled {self.__wrapped__!r}>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function, watchers = self.__wrapped__, modes.watchers
        is_nested = bool(watchers) and all(isinstance(each, Tracer) for each in watchers)
        if (watchers and not is_nested) or self._has_resigned:
            return function(*args, **kwargs)
        arguments = Survey((args, kwargs or None), of_arguments=True)
        surroundings, state = self._surveyed()
        if blind_spot := arguments.blind_spot or surroundings.blind_spot:
            self._give_up(f"{_site_of(function)} has access to {blind_spot}")
            return function(*args, **kwargs)
        tensors = arguments.tensors + surroundings.tensors
        key = state, _Key([*arguments.parts, _layouts(tensors), self._settings()])
        with _lock:
            found = self._plans.get(key, False)
            if found is not False:
                self._plans.move_to_end(key)
        if isinstance(found, tuple) and (
            not found[0].trace.held or _layouts(found[0].trace.held) == found[1]
        ):
            self._failures.clear()
            return self._run(found[0], key, tensors, args, kwargs)
        if found is None or (found is False and not self._is_worth_capturing(key)):
            return function(*args, **kwargs)
        return self._capture(key, arguments, surroundings, args, kwargs)

    def _settings(self) -> Hashable:
        return grad_enabled(), default_float(), modes.recomputing

    def _surveyed(self) -> tuple[Survey, _Key]:
        found = self._surroundings
        if found is None or not found[0].is_current():
            survey = Survey(self.__wrapped__)
            key = _Key(survey.parts)
            with _lock:
                key = next((old for old, _ in self._plans if old == key), key)  # type: ignore[has-type, misc]
            found = self._surroundings = survey, key
        return found

    def _is_worth_capturing(self, key: Hashable) -> bool:
        """With a full cache, a signature must come twice before it pushes out another."""
        with _lock:
            if len(self._plans) < self._most or self._missed.pop(hash(key), False) is None:
                return True
            self._missed[hash(key)] = None
            if len(self._missed) > self._most // 4:
                self._missed.popitem(last=False)
        self._warn(
            f"{_site_of(self.__wrapped__)} has had more than {self._most} signatures, so "
            "rare ones run eagerly; pad to fewer shapes, and keep numbers that change, also in "
            "attributes, in tensors"
        )
        return False

    def _run(
        self, plan: Plan, key: Hashable, tensors: list[Tensor], args: Any, kwargs: Any
    ) -> object:
        draws = generator().bit_generator.state if plan.draws else None
        try:
            return plan.run(tensors, eagerly=bool(modes.watchers))
        except Diverged as error:
            self._give_up(str(error))
            self._remember(key, None)
            if plan.writes:
                raise CaptureError(
                    f"{error}; this call has stopped halfway, and later ones run eagerly"
                ) from None
        except (ValueError, IndexError, ArithmeticError):
            # The function may catch it, and if not, the traceback will show its lines.
            if plan.writes:
                raise
        if draws is not None:
            generator().bit_generator.state = draws
        return self.__wrapped__(*args, **kwargs)

    def _capture(
        self, key: Hashable, arguments: Survey, surroundings: Survey, args: Any, kwargs: Any
    ) -> object:
        function, site = self.__wrapped__, _site_of(self.__wrapped__)
        both, is_nested = (arguments, surroundings), bool(modes.watchers)
        tensors = arguments.tensors + surroundings.tensors
        if any(x.is_gpu() for x in tensors):
            self._give_up(f"{site} has a tensor that is not on the CPU")
            self._remember(key, None)
            return function(*args, **kwargs)
        signature = hash(tuple([x.data.shape for x in arguments.tensors]))
        tracer = Tracer(tensors, raises=self.strict)
        generators = arguments.generators + surroundings.generators
        draws, tallied = _draws_of(generators), [x.tallied_tensors() for x in both]
        with watching(tracer):
            result = function(*args, **kwargs)
        if _draws_of(generators) != draws:
            tracer.refuse("draws numbers in Python or NumPy; use lucid.random", site)
        if [x.tallied_tensors() for x in both] != tallied:
            tracer.refuse("stores a tensor outside; return it instead", site)
        afterwards = Survey((args, kwargs or None), of_arguments=True), self._surveyed()[0]
        is_changed = any(
            old.parts != new.parts or list(map(id, old.tensors)) != list(map(id, new.tensors))
            for old, new in zip(both, afterwards, strict=True)
        )
        # Such as in a cache that the surveys cannot see.
        is_changed = is_changed or (tracer.refusal is None and tracer.has_left_tensors(result))
        if is_changed and tracer.refusal is None:
            self._failures.append(signature)
            if self._failures.count(signature) >= _MOST_CHANGES or self._has_failed_often():
                tracer.refuse("changes an attribute, a variable or an argument at every call", site)
                self._has_resigned = True
        trace = tracer.finish(result, arguments.arrays + surroundings.arrays, site)
        if trace is None:
            if not is_nested:
                self._give_up(str(tracer.refusal))
                self._remember(key, None)
                self._failures.append(None)
                self._has_resigned |= self._has_failed_often()
        elif not is_changed:
            self._failures.clear()
            plan = Plan(trace)
            if not is_nested and len(self._plans) < _FEW_PLANS:
                plan.prepare()
            self._remember(key, (plan, _layouts(trace.held)))
        return result

    def _has_failed_often(self) -> bool:
        return len(self._failures) >= _MOST_FAILURES

    def _remember(self, key: Hashable, entry: tuple[Plan, Hashable] | None) -> None:
        with _lock:
            self._plans[key] = entry
            if len(self._plans) > self._most:
                self._plans.popitem(last=False)

    def _give_up(self, reason: str) -> None:
        if self.strict:
            raise CaptureError(reason)
        self._warn(f"{reason}, so the call runs eagerly")

    def _warn(self, message: str) -> None:
        if self._warns:
            self._warns = False
            warn_user(f"lucid.compile: {message}")
