"""Building sizes in a normal form, so that equal ones mostly look alike and constants show.

Sums and products of integers are polynomials, whose atoms are axes and the other functions.
"""

import functools
import math
import operator
from collections import Counter
from collections.abc import Mapping

from lucid._capture.sizes import FUNCTIONS, WHOLE, Number, Size

__all__ = ["built", "substituted"]

# For each product of atoms, its coefficient.
_Polynomial = dict[tuple[Size, ...], int]
_Bounds = tuple[float, float]


def _is_real(x: Number) -> bool:
    return x.is_real if isinstance(x, Size) else isinstance(x, float)


def _terms(x: Number) -> _Polynomial:
    if not isinstance(x, Size):
        return {(): int(x)} if x else {}
    if x.op not in ("add", "mul"):
        return {(x,): 1}
    left, right = map(_terms, x.args)
    total: Counter[tuple[Size, ...]] = Counter()
    if x.op == "add":
        total.update(left)
        total.update(right)
    else:
        for atoms, count in left.items():
            for others, factor in right.items():
                total[tuple(sorted(atoms + others, key=repr))] += count * factor
    return {atoms: count for atoms, count in total.items() if count}


def _chained(op: str, parts: list[Number]) -> Number:
    return functools.reduce(lambda a, b: Size(op, (a, b)), parts)


def _sum_of(terms: _Polynomial) -> Number:
    products = [
        _chained("mul", [*atoms] if count == 1 and atoms else [*atoms, count])
        for atoms, count in sorted(terms.items(), key=lambda term: (not term[0], repr(term[0])))
        if count
    ]
    return _chained("add", products or [0])


def _difference(a: Number, b: Number) -> Number:
    return built("add", a, built("mul", b, -1))


def _bounds(x: Number) -> _Bounds:
    """The least and the most that a number can be, as far as is easily seen."""
    if not isinstance(x, Size):
        return x, x
    if x.op in ("axis", "sqrt", "exp"):
        return 0, math.inf
    (low, high), (other_low, other_high) = _bounds(x.args[0]), _bounds(x.args[-1])
    if x.op == "add":
        return low + other_low, high + other_high
    if x.op == "mul":
        corners = [a and b and a * b for a in (low, high) for b in (other_low, other_high)]
        return min(corners), max(corners)
    if x.op in ("min", "max"):
        choose = FUNCTIONS[x.op][0]
        return choose(low, other_low), choose(high, other_high)
    if x.op == "mod" and other_low > 0 and not x.is_real:
        return 0, other_high - 1
    if x.op in ("floordiv", "broadcast", "float", *WHOLE) and min(low, other_low) >= 0:
        return 0, math.inf
    return -math.inf, math.inf


def _is_at_most(a: Number, b: Number) -> bool:
    """Whether `a <= b` for all sizes."""
    if _bounds(_difference(a, b))[1] <= 0:
        return True
    if isinstance(a, Size) and a.op in ("min", "max"):
        return (any if a.op == "min" else all)(_is_at_most(x, b) for x in a.args)
    if isinstance(b, Size) and b.op in ("min", "max"):
        return (all if b.op == "min" else any)(_is_at_most(a, x) for x in b.args)
    return False


def _divided(a: Number, b: Number) -> tuple[_Polynomial, _Polynomial]:
    """A quotient and a rest, such that `a == quotient * b + rest`."""
    terms, divisor = _terms(a), _terms(b)
    if terms == divisor:
        return {(): 1}, {}
    if len(divisor) != 1:
        return {}, terms
    ((factors, scale),) = divisor.items()
    quotient: dict[tuple[Size, ...], int] = {}
    rest: dict[tuple[Size, ...], int] = {}
    for atoms, count in terms.items():
        if not atoms and not factors:
            quotient[()], rest[()] = divmod(count, scale)
        elif count % scale == 0 and not Counter(factors) - Counter(atoms):
            quotient[tuple((Counter(atoms) - Counter(factors)).elements())] = count // scale
        else:
            rest[atoms] = count
    return quotient, rest


def _cancelled(a: Number, b: Number) -> tuple[Number, Number, Number]:
    """Both numbers without the factor that all their terms share, and that factor."""
    both = _terms(a), _terms(b)
    shared = functools.reduce(operator.and_, [Counter(x) for terms in both for x in terms])
    scale = math.gcd(*both[0].values(), *both[1].values())
    a, b = (
        _sum_of({tuple((Counter(x) - shared).elements()): n // scale for x, n in terms.items()})
        for terms in both
    )
    return a, b, _sum_of({tuple(shared.elements()): scale})


def _floor_quotient(a: Number, b: Number) -> Number:
    quotient, terms = _divided(a, b)
    offset = terms.pop((), 0)
    inner, rest = _sum_of(terms), _sum_of({**terms, (): offset})
    if isinstance(inner, Size) and inner.op == "floordiv" and type(b) is int and b > 0:
        # (x // c + offset) // b, as after two strided layers, is (x + offset * c) // (c * b).
        x, c = inner.args
        if type(c) is int and c > 0:
            merged = built("floordiv", built("add", x, offset * c), c * b)
            return built("add", _sum_of(quotient), merged)
    return built("add", _sum_of(quotient), rest and _plain("floordiv", rest, b))


def _compared(op: str, a: Number, b: Number) -> Number:
    gap = _difference(a, b)
    if not isinstance(gap, Size):
        return FUNCTIONS[op][0](gap, 0)
    if op in ("lt", "le"):
        if _is_at_most(built("add", a, op == "lt"), b):
            return True
        return not _is_at_most(built("add", b, op == "le"), a) and Size(op, (a, b))
    if _is_at_most(built("add", a, 1), b) or _is_at_most(built("add", b, 1), a):
        return op == "ne"
    for one, other in (a, b), (b, a):
        if op == "eq" and isinstance(other, Size) and other.op == "min" and one in other.args:
            return built("le", one, other.args[other.args[0] == one])
    return Size(op, (a, b))


def _plain(op: str, *args: Number) -> Number:
    return Size(op, args) if any(isinstance(x, Size) for x in args) else FUNCTIONS[op][0](*args)


def _as_real(x: Number) -> Number:
    return x if _is_real(x) else _plain("float", x)


def built(op: str, *args: Number) -> Number:
    """One of `FUNCTIONS` of the arguments: a plain number if it is the same for all sizes."""
    if not any(isinstance(x, Size) for x in args):
        return _plain(op, *args)
    if op in WHOLE:
        return Size(op, args) if _is_real(args[0]) else args[0]
    if op == "float":
        return _as_real(args[0])
    if op in ("div", "pow", "sqrt", "log", "exp") or any(map(_is_real, args)):
        return Size(op, tuple(map(_as_real, args)))
    a, b = args
    if op in ("add", "mul"):
        return _sum_of(_terms(Size(op, args)))
    if op == "floordiv":
        return _floor_quotient(*_cancelled(a, b)[:2])
    if op == "mod":
        a, b, factor = _cancelled(a, b)
        rest = _sum_of(_divided(a, b)[1])
        return rest and built("mul", _plain(op, rest, b), factor)
    if op in ("min", "max"):
        for low, high in (a, b), (b, a):
            if _is_at_most(low, high):
                return low if op == "min" else high
        return Size(op, tuple(sorted(args, key=repr)))
    if op == "broadcast":
        parts = sorted({part for x in args for part in _broadcast_parts(x)} - {1}, key=repr)
        return next((x for x in parts if not isinstance(x, Size)), None) or _chained(op, parts)
    return _compared(op, a, b)


def _broadcast_parts(x: Number) -> list[Number]:
    if isinstance(x, Size) and x.op == "broadcast":
        return [part for each in x.args for part in _broadcast_parts(each)]
    return [x]


def substituted(x: Number, known: Mapping[Size, Number]) -> Number:
    """The number with each part that is `known` replaced."""
    if not isinstance(x, Size) or not known:
        return x
    if x.op != "axis":
        args = tuple([substituted(each, known) for each in x.args])
        x = x if args == x.args else built(x.op, *args)
    return substituted(known[x], known) if isinstance(x, Size) and x in known else x
