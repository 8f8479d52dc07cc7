"""From nodes to a program: fused formulas, addresses, and the places where threads must meet."""

from __future__ import annotations

import functools
import math
import struct
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from lucid import _kernels
from lucid._base.arrays import Array
from lucid._compile.fusion import fused
from lucid._compile.nodes import Buffer, Ints, Node, Operand, Place, View
from lucid._compile.products import BY_COLUMNS, as_instructions
from lucid._compile.sharing import AXES, Task, shared_out

__all__ = ["Assembled", "aligned"]

# As in csrc/kernels/program.h.
_FIRST_REGISTER, _PLACES = 64, 5
_COPY, _ADD_TO, _IN_RANGE, _COMPARISON, _ELEMENTWISE, _ACTIVATION, _ACTIVATION_GRAD = range(7)
_MOST_THREADS = 256
# A product with this much work, in additions, shares it among the threads by itself.
_LARGE_PRODUCT = 20_000

_KINDS, _COMPARISONS, _OPS, _ACTIVATIONS = _kernels.program_names()
_CODES = {
    "in_range": (_IN_RANGE, 0),
    **{name: (_COMPARISON, number) for number, name in enumerate(_COMPARISONS)},
    **{name: (_ELEMENTWISE, number) for number, name in enumerate(_OPS)},
    **{name: (_ACTIVATION, number) for number, name in enumerate(_ACTIVATIONS)},
    **{f"{name}_grad": (_ACTIVATION_GRAD, number) for number, name in enumerate(_ACTIVATIONS)},
}


def aligned(size: int) -> int:
    """Room for so many values that ends on a cache line."""
    return -(-size // 16) * 16


class _Formulas:
    """The code of fused maps. Until `finished`, each intermediate value has a negative place."""

    def __init__(self, task: Task, is_private: Mapping[Buffer, bool]) -> None:
        self.task = task
        self.operands: list[Operand] = []
        self.written: set[Buffer] = set()
        self._code: list[list[int]] = []
        self._numbers: dict[object, int] = {}
        self._latest: dict[Place, int] = {}
        last = {node.out[:4]: node for node in task.nodes}
        read = {x[:4] for node in task.nodes for x in node.reads}
        for node in task.nodes:
            is_last = last[node.out[:4]] is node
            self._add(
                node,
                is_last and not is_private[node.out.buffer],
                is_last and node.out[:4] not in read,
            )

    def _in_memory(self, x: Operand) -> int:
        key = x[:4] if isinstance(x, View) else x.hex()
        if key not in self._numbers:
            self._numbers[key] = len(self.operands)
            self.operands.append(x)
        return self._numbers[key]

    def _emit(self, code: tuple[int, int], *places: int, out: int | None = None) -> int:
        out = -1 - len(self._code) if out is None else out
        self._code.append([*code, out, *places])
        return out

    def _read(self, x: Operand) -> int:
        return (
            self._latest[x[:4]]
            if isinstance(x, View) and x[:4] in self._latest
            else self._in_memory(x)
        )

    def _in_vectors(self, place: int) -> int:
        x = self.operands[place] if place >= 0 else None
        is_strided = isinstance(x, View) and self.task.strides_of(x)[-1] > 1
        return self._emit((_COPY, 0), place) if is_strided else place

    def _add(self, node: Node, stores: bool, is_unread: bool) -> None:
        start, out, key = len(self._code), node.out, node.out[:4]
        places = list(map(self._read, node.operands or [0.0]))
        value = places[0]
        if node.formula not in ("copy", "replace", "clear"):
            value = self._emit(_CODES[node.formula], *map(self._in_vectors, places))
        if node.adds and (out.repeats or (is_unread and key not in self._latest)):
            self._emit((_ADD_TO, 0), value, out=self._in_memory(out))
            self.written.add(out.buffer)
            return
        if node.adds:
            value = self._emit(
                _CODES["add"], self._in_vectors(self._read(out)), self._in_vectors(value)
            )
        if stores:
            self.written.add(out.buffer)
            is_fresh = len(self._code) > start and self._code[-1][2] == value
            if is_fresh and self.task.strides_of(out)[-1] == 1:
                value = self._code[-1][2] = self._in_memory(out)
            else:
                self._emit((_COPY, 0), value, out=self._in_memory(out))
        self._latest[key] = value

    def finished(self) -> list[list[int]]:
        """The rows of the table, in which values that are never alive at once share a register."""
        last_use = {place: at for at, row in enumerate(self._code) for place in row[2:]}
        registers: dict[int, int] = {}
        free = list(range(2 * _FIRST_REGISTER - 1, _FIRST_REGISTER - 1, -1))
        rows = []
        for at, (family, number, out, *places) in enumerate(self._code):
            free += [registers[x] for x in set(places) if x < 0 and last_use[x] == at]
            if out < 0:
                registers[out] = free.pop()
            found = [registers.get(x, x) for x in (out, *places)]
            rows.append([family, number, *found, *found[-1:] * (_PLACES - len(found))])
        return rows


@functools.lru_cache(maxsize=4096)
def _row_pattern(shape: Ints, strides: Ints) -> tuple[int, int] | None:
    """The period after which rows start again, and how far one reaches within its own stretch."""
    rows, step, reach = shape[0], strides[0], 0
    for size, stride in zip(shape[1:], strides[1:], strict=True):
        if stride < step:
            reach += (size - 1) * stride
        elif size > 1 and (not step or stride % (rows * step)):
            return None
    return (rows * step, reach) if step else None


def _owners(shape: Ints, strides: Ints, offset: int) -> Ints | None:
    """A description of which thread touches which element, or None if any may touch any."""
    if shape[0] == 1:
        return ()
    pattern = _row_pattern(shape, strides)
    return (
        (shape[0], strides[0])
        if pattern and offset % pattern[0] + pattern[1] < strides[0]
        else None
    )


def _work(task: Task) -> int:
    """Roughly in additions."""
    size, kind = math.prod(task.shape), task.nodes[0].kind
    if kind in ("gather", "scatter"):
        return size // task.shape[3]
    return size // 8 if "product" in kind else size * (len(task.nodes) if kind == "map" else 4)


class Assembled:
    """A program that reads the `inputs`, and writes the `outputs`.

    `homes` has the buffers that lie at an offset within one of those. All others are temporary.
    """

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Buffer],
        outputs: Sequence[Buffer],
        homes: Mapping[Buffer, tuple[Buffer, int]],
        dtype: np.dtype[np.generic],
        batch: int,
        keys: int = 0,
    ) -> None:
        # The numbers are slot 0, and the temporaries are the last.
        slots = {buffer: slot for slot, buffer in enumerate([*inputs, *outputs], 1)}
        self._addresses = {buffer: (slot, 0) for buffer, slot in slots.items()}
        self._addresses |= {
            x: (slots[home], at) for x, (home, at) in homes.items() if home in slots
        }
        self._scratch_slot, self._scratch_size = len(slots) + 1, 0
        self._free: dict[int, list[int]] = defaultdict(list)
        self._numbers: dict[str, int] = {}
        self._instructions: list[list[int]] = []
        self._operands: list[Ints] = []
        self._formulas: list[list[int]] = []
        # For the phase under way: its first instruction, and by address the owners and whether
        # something has written there.
        self._phase: list[int] | None = None
        self._touched: dict[tuple[int, int], tuple[Ints | None, bool]] = {}
        self.phases = 0

        self._assemble(shared_out(fused(as_instructions(nodes)), batch))
        with np.errstate(over="ignore"):
            self._constants = np.array([float.fromhex(x) for x in self._numbers]).astype(dtype)
        sizes = [len(self._constants), *[x.size for x in slots], self._scratch_size]
        tables = (self._instructions, 16), (self._operands, 2 + AXES), (self._formulas, 2 + _PLACES)
        instructions, operands, formulas = (
            np.array(rows, np.int64).reshape(-1, width) for rows, width in tables
        )
        self._program = _kernels.Program(
            instructions, operands, formulas, np.array(sizes), len(inputs) + 1, keys, dtype
        )
        self.kinds = Counter([_KINDS[row[0]] for row in self._instructions])
        del self._instructions, self._operands, self._formulas, self._addresses, self._touched

    def run(self, arrays: Sequence[Array], keys: Array) -> bool:
        """Run on the inputs and outputs. If the result is False, the ops' own rules must."""
        scratch = _kernels.empty((self._scratch_size,), self._constants.dtype)
        return self._program.run((self._constants, *arrays, scratch), keys)

    def _assemble(self, tasks: list[Task]) -> None:
        buffers = [
            dict.fromkeys([x.buffer for node in task.nodes for x in (*node.writes, *node.reads)])
            for task in tasks
        ]
        left = Counter([buffer for own in buffers for buffer in own])
        is_private = {x: count == 1 and x not in self._addresses for x, count in left.items()}
        for task, own in zip(tasks, buffers, strict=True):
            first = task.nodes[0]
            if first.kind == "map":
                code = _Formulas(task, is_private)
                self._add(task, code.operands, code.written, code.finished())
            else:
                operands = [first.out, *first.operands, *first.writes[1:]]
                self._add(task, operands, {x.buffer for x in first.writes}, [])
            for buffer in own:
                left[buffer] -= 1
                slot, offset = self._addresses.get(buffer, (0, 0))
                if not left[buffer] and slot == self._scratch_slot:
                    self._free[buffer.size].append(offset)

    def _address_of(self, buffer: Buffer) -> tuple[int, int]:
        if buffer not in self._addresses:
            if not (free := self._free[buffer.size]):
                free.append(self._scratch_size)
                self._scratch_size += aligned(buffer.size)
            self._addresses[buffer] = self._scratch_slot, free.pop()
        return self._addresses[buffer]

    def _add(
        self, task: Task, operands: list[Operand], written: set[Buffer], code: list[list[int]]
    ) -> None:
        first, shape, work = task.nodes[0], task.shape, _work(task)
        by_columns = first.kind == "pack" or (
            first.kind == "packed_product" and first.option & BY_COLUMNS
        )
        row = [_KINDS.index(first.kind), *shape, len(self._operands), len(operands)]
        row += [len(self._formulas), len(code), first.adds, first.option, 0, 0]
        row += struct.unpack("2q", struct.pack("2d", *first.numbers))
        self._instructions.append(row)
        self._formulas += code
        touches = []
        for x in operands:
            if isinstance(x, float):
                number = self._numbers.setdefault(x.hex(), len(self._numbers))
                self._operands.append((0, number, *[0] * AXES))
                continue
            address, strides = self._address_of(x.buffer), task.strides_of(x)
            self._operands.append((address[0], address[1] + x.offset, *strides))
            owners = None if by_columns else _owners(shape, strides, x.offset)
            touches.append((address, owners, x.buffer in written))

        is_alone = first.kind == "product" and shape[0] == 1 and work >= _LARGE_PRODUCT
        if self._phase is None or is_alone or any(self._must_wait(*touch) for touch in touches):
            self._phase, self._touched = row, {}
            self.phases += 1
        self._phase[12] = max(self._phase[12], _MOST_THREADS if by_columns else shape[0])
        self._phase[13] += work
        for address, owners, writes in touches:
            earlier, was_written = self._touched.get(address, (owners, False))
            self._touched[address] = owners if owners == earlier else None, writes or was_written
        if is_alone:
            self._phase = None

    def _must_wait(self, address: tuple[int, int], owners: Ints | None, writes: bool) -> bool:
        if address not in self._touched:
            return False
        earlier, was_written = self._touched[address]
        return (writes or was_written) and (owners is None or owners != earlier)
