"""The order in which a trace runs: regions, and between them the steps that keep their own rule."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from lucid._capture.graph import Value
from lucid._compile.eligibility import can_lower, is_plain_view
from lucid._compile.region import Region
from lucid._compile.replay import Replayed, Tensors
from lucid._compile.trace import Role, Trace, Traced
from lucid._engine import wrap
from lucid._ops import linear, matmul, recurrent
from lucid._tensor import Tensor

__all__ = ["Plan"]

# Fewer steps than this take less time by their own rules than the call of a region does.
FEWEST_STEPS = 3
# A region takes a whole tensor only if its views show this share of it, as the gradient is whole.
_SHARE_IN_VIEW = 0.2
_STEPS_OF_A_LOOP = 4


def _precision_of(trace: Trace) -> np.dtype[np.generic]:
    counts = Counter([x.dtype.char for step in trace.steps for x in step.results])
    return np.dtype(np.float64 if counts["d"] > counts["f"] else np.float32)


def _is_recurrent(trace: Trace) -> bool:
    """Whether some weight serves many products, which gain most from being in one region."""
    bases: dict[Value, Value] = {}
    uses = Counter[Value]()
    for step in trace.steps:
        if step.role is Role.VIEWS:
            bases.update(dict.fromkeys(step.results, bases.get(step.inputs[0], step.inputs[0])))
        elif step.op in (linear.linear, matmul.matmul, recurrent.recurrent_cell):
            uses.update({bases.get(x, x) for x in step.inputs[1:]})
    return max(uses.values(), default=0) >= _STEPS_OF_A_LOOP


class _Stages:
    """Cuts a trace into as few stages as it can. In each, the foreign steps precede the native.

    A plain view belongs to no stage. It is taken where it is needed, so that the tensors which
    leave a region share memory just as they did.
    """

    def __init__(self, trace: Trace, dtype: np.dtype[np.generic]) -> None:
        self.foreign: dict[int, list[Traced]] = defaultdict(list)
        self.native: dict[int, list[Traced]] = defaultdict(list)
        self.views: dict[Value, Traced] = {}
        self.bases: dict[Value, Value] = {}
        # Foreign steps of stage s run at time 2 s, and native ones at 2 s + 1.
        times: dict[Value, int] = {}
        last = last_write = last_draw = 0
        in_loop = _is_recurrent(trace)
        # A result ends its region, so that its node gets the gradient from its uses inside too.
        returned = set() if in_loop else {x for x, tracked in trace.outputs if tracked}
        for step in trace.steps:
            if is_plain_view(step) and all(0 not in x.shape for x in step.results):
                self.views.update(dict.fromkeys(step.results, step))
                self.bases.update(dict.fromkeys(step.results, self.base_of(step.inputs[0])))
                continue
            time = max([last_write, *[times.get(self.base_of(x), 0) for x in step.inputs]])
            if can_lower(step, dtype, in_loop):
                time |= 1
                self.native[time // 2].append(step)
            else:
                time = max(time, {Role.WRITES: last, Role.DRAWS: last_draw}.get(step.role, 0))
                time += time % 2
                self.foreign[time // 2].append(step)
                last_write = time if step.role is Role.WRITES else last_write
                last_draw = time if step.role is Role.DRAWS else last_draw
            last = max(last, time)
            ends = time % 2 == 1 and not returned.isdisjoint(step.results)
            times.update(dict.fromkeys(step.results, time + ends))
        self.count = last // 2 + 1

    def base_of(self, value: Value) -> Value:
        return self.bases.get(value, value)

    def views_behind(self, value: Value, known: set[Value]) -> list[Traced]:
        """The steps that lead from a known value to this one, whose results become known."""
        steps = []
        while value not in known:
            steps.append(self.views[value])
            value = steps[-1].inputs[0]
        known.update([x for step in steps for x in step.results])
        return steps[::-1]

    def with_views(self, steps: list[Traced]) -> tuple[list[Traced], list[Value]]:
        """The steps of a region with the views that they read, and its inputs."""
        made = {x for step in steps for x in step.results}
        outer: dict[Value, dict[Value, None]] = defaultdict(dict)
        for value in [x for step in steps for x in step.inputs]:
            if (base := self.base_of(value)) not in made:
                outer[base][value] = None
        inputs: list[Value] = []
        for base, values in outer.items():
            shown = sum([math.prod(x.shape) for x in values])
            is_key = base.dtype == np.uint64
            takes_whole = shown >= _SHARE_IN_VIEW * math.prod(base.shape) and not is_key
            inputs += [base] if takes_whole else values
        known, result = {*inputs, *made}, []
        for step in steps:
            for value in step.inputs:
                result += self.views_behind(value, known)
            result.append(step)
        return result, inputs


class Plan:
    """Repeats a trace on other tensors. It never changes, so threads may share it."""

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.draws = any(step.role is Role.DRAWS for step in trace.steps)
        self.writes = any(step.role is Role.WRITES for step in trace.steps)
        self._constants = {value: wrap(array) for value, array in trace.constants.items()}
        self._eager = [Replayed(step, trace.tracked) for step in trace.steps]
        self._parts: list[tuple[Replayed | Region, list[Value]]] | None = None

    def prepare(self) -> list[tuple[Replayed | Region, list[Value]]]:
        """Each part, with the values that nothing needs after it."""
        if self._parts is None:
            parts, needed = self._in_order(), {value for value, _ in self.trace.outputs}
            spent = []
            for part in reversed(parts):
                spent.append(
                    [x for x in dict.fromkeys([*part.inputs, *part.results]) if x not in needed]
                )
                needed.update(spent[-1])
            self._parts = list(zip(parts, reversed(spent), strict=True))
        return self._parts

    def _in_order(self) -> list[Replayed | Region]:
        trace, dtype = self.trace, _precision_of(self.trace)
        stages = _Stages(trace, dtype)
        # The last stage in which each value, or a view of it, is read outside its own region.
        wanted = {stages.base_of(value): stages.count for value, _ in trace.outputs}
        for stage in reversed(range(stages.count)):
            for step in stages.foreign[stage] + stages.native[stage]:
                for value in step.inputs:
                    wanted.setdefault(stages.base_of(value), stage)
        known = {*trace.inputs, *trace.constants, *trace.fresh}
        parts: list[Replayed | Region] = []

        def provide(values: Iterable[Value]) -> None:
            for value in values:
                parts.extend(
                    [Replayed(x, trace.tracked) for x in stages.views_behind(value, known)]
                )

        for stage in range(stages.count):
            foreign, native = stages.foreign[stage], stages.native[stage]
            if len(native) < FEWEST_STEPS:
                foreign, native = foreign + native, []
            for step in foreign:
                provide(step.inputs)
                parts.append(Replayed(step, trace.tracked))
                known.update(step.results)
            if native:
                results = [x for step in native for x in step.results if wanted.get(x, 0) > stage]
                steps, inputs = stages.with_views(native)
                provide(inputs)
                parts.append(Region(steps, inputs, results, trace, dtype))
                known.update(results)
        provide([value for value, _ in trace.outputs])
        return parts

    def run(self, given: Sequence[Tensor], *, eagerly: bool = False) -> object:
        """The function's result. `eagerly` shows every step to whoever is watching."""
        trace = self.trace
        tensors: Tensors = dict(zip(trace.inputs, [*given, *trace.held], strict=True))
        tensors |= self._constants
        for value, array in trace.fresh.items():
            tensors[value] = wrap(array.copy("K"))
        if eagerly:
            for step in self._eager:
                step.run(tensors)
        else:
            for part, spent in self.prepare():
                part.run(tensors)
                for value in spent:
                    del tensors[value]
        return trace.template.filled(
            [
                tensors[x] if tracked or x not in trace.tracked else wrap(tensors[x].data)
                for x, tracked in trace.outputs
            ]
        )
