"""Every row of the tables of ops and layers, and the ops that pass the gate when a row runs."""

import importlib
import pkgutil
from dataclasses import dataclass, fields, is_dataclass

import numpy as np

import lucid
from lucid import _ops
from lucid._engine import Watcher, watching
from lucid._ops.record import Op
from tests.composed import rows
from tests.tensor.table import OPS


def modules_of(package):
    names = [f"{package.__name__}.{each.name}" for each in pkgutil.iter_modules(package.__path__)]
    return map(importlib.import_module, names)


EVERY_ROW = [*OPS, *(row for module in modules_of(rows) for row in module.ROWS)]


@dataclass
class Call:
    op: Op
    needs: list
    operands: list
    options: dict

    def tensors(self, dtype=None):
        """New leaves for the operands that wanted a gradient, and copies of the others."""

        def tensor(x, needed):
            is_cast = dtype is not None and x.dtype == np.float64
            return lucid.tensor(x.astype(dtype) if is_cast else copied(x), needed)

        pairs = zip(self.operands, self.needs, strict=True)
        return [tensor(x, needed) if isinstance(x, np.ndarray) else x for x, needed in pairs]


def copied(x):
    return x.copy("K") if isinstance(x, np.ndarray) else x


class Collector(Watcher):
    def __init__(self):
        self.calls = []

    def around(self, op, rule):
        def collected(needs, *operands, **options):
            self.calls.append(Call(op, list(needs), list(map(copied, operands)), options))
            return rule(needs, *operands, **options)

        return collected


def listed(results):
    return list(results) if isinstance(results, tuple | list) else [results]


def leaves(row, shapes, dtype="float64"):
    return [lucid.tensor(x.astype(dtype), requires_grad=True) for x in row.inputs(shapes)]


def run(row, *tensors):
    """The row's results, with the same random draws each time."""
    lucid.random.seed(0)
    return listed(row.function(*tensors))


def calls_of(row):
    with watching(collector := Collector()):
        for shapes in row.shapes:
            run(row, *leaves(row, shapes))
    return collector.calls


def every_op():
    """The records in the modules of `lucid._ops`, and in their tables."""
    found = set()
    for module in modules_of(_ops):
        for value in vars(module).values():
            members = value.values() if isinstance(value, dict) else [value]
            found.update(member for member in members if isinstance(member, Op))
    return found


def is_plain(value):
    """Whether an option is a plain value, which holds no array, code or other object."""
    if is_dataclass(value):
        return all(is_plain(getattr(value, each.name)) for each in fields(value))
    if isinstance(value, tuple | list):
        return all(map(is_plain, value))
    if isinstance(value, slice):
        return is_plain((value.start, value.stop, value.step))
    plain = int | float | complex | str | np.dtype | np.generic
    return value is None or value is ... or isinstance(value, plain)
