"""Errors that give lucid's spelling for a name or keyword of PyTorch's.

A class gets no `__getattr__` for this, since that would slow down every attribute. Only functions
with a keyword that PyTorch spells otherwise are wrapped.
"""

import functools
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, NoReturn, TypeVar

__all__ = [
    "TENSOR_METHODS",
    "PyTorchName",
    "explain_keywords",
    "explaining",
    "missing_names",
    "with_keywords_explained",
]

_T = TypeVar("_T")
_LAYER = "or run the program unchanged with `python -m lucid.torch`"

# For each of lucid's keywords, PyTorch's.
_KEYWORDS = {
    "axis": ("dim", "dims"),
    "axes": ("dims",),
    "keepdims": ("keepdim",),
    "start_axis": ("start_dim",),
    "end_axis": ("end_dim",),
    "axis1": ("dim1",),
    "axis2": ("dim2",),
    "num_heads": ("nhead",),
    "mem_mask": ("memory_mask",),
    "mem_key_padding_mask": ("memory_key_padding_mask",),
    "mem_is_causal": ("memory_is_causal",),
}

TENSOR_METHODS = {
    "view": "x.reshape(...)",
    "view_as": "x.reshape(other.shape)",
    "reshape_as": "x.reshape(other.shape)",
    "expand": "x.broadcast_to(shape)",
    "expand_as": "x.broadcast_to(other.shape)",
    "permute": "x.transpose((a, b, c))",
    "t": "x.T",
    "contiguous": "x itself, since every op takes any layout",
    "cpu": 'x.to("cpu")',
    "dim": "x.ndim",
    "numel": "x.size",
    "clamp": "x.clip(low, high)",
    "clamp_": "x.clip_(low, high)",
    "clamp_min": "x.clip(low)",
    "pow": "x ** y",
    "mm": "x @ y",
    "bmm": "x @ y",
    "eq": "x == y",
    "ne": "x != y",
    "amax": "x.max(axis)",
    "amin": "x.min(axis)",
    "norm": "lucid.linalg.norm(x)",
    "relu": "F.relu(x)",
    "softmax": "F.softmax(x, axis)",
    "log_softmax": "F.log_softmax(x, axis)",
    "repeat_interleave": "x.repeat(...)",
    "type_as": "x.astype(other.dtype)",
    "is_floating_point": "x.dtype == lucid.Float",
    "retain_grad": "x.keep_grad = True",
    "copy_": "x[...] = values",
    "fill_": "x[...] = value",
    "zero_": "x[...] = 0",
    "masked_fill_": "x[mask] = value",
    "new_zeros": "lucid.zeros(shape, dtype=x.dtype)",
    "new_ones": "lucid.ones(shape, dtype=x.dtype)",
}
_RANDOM = ("rand", "randn", "randint", "multinomial", "bernoulli", "Generator")
_NAMES = {
    "lucid": {
        **{f"float{bits}": f"lucid.Float{bits}" for bits in (16, 32, 64)},
        **{f"int{bits}": f"lucid.Int{bits}" for bits in (8, 16, 32, 64)},
        **{name: f"lucid.random.{name}" for name in _RANDOM},
        **{name: TENSOR_METHODS[name] for name in ("pow", "mm", "bmm", "eq", "permute", "numel")},
        **{name: TENSOR_METHODS[name] for name in ("norm", "relu", "softmax", "log_softmax")},
        "float": "lucid.Float32",
        "double": "lucid.Float64",
        "long": "lucid.Int64",
        "uint8": "lucid.UInt8",
        "bool": "Python's bool",
        "cat": "lucid.concatenate",
        "clamp": "lucid.clip",
        "mul": "lucid.multiply",
        "einsum": "lucid.einops.einsum",
        "from_numpy": "lucid.tensor",
        "as_tensor": "lucid.to_tensor",
        "manual_seed": "lucid.random.seed",
        "randperm": "lucid.random.permutation",
        "randn_like": "lucid.random.randn(x.shape)",
        "rand_like": "lucid.random.rand(x.shape)",
        "is_grad_enabled": "lucid.grad_enabled",
        "inference_mode": "lucid.no_grad",
        "utils": "lucid.data for torch.utils.data",
    },
    "lucid.nn": {
        "MultiheadAttention": "nn.MultiHeadAttention",
        "Hardswish": "nn.HardSwish",
        "Hardsigmoid": "nn.HardSigmoid",
    },
}


def _advice(name: str, ours: str) -> str:
    return f"{name} is PyTorch's spelling; write {ours}, {_LAYER}"


class PyTorchName:
    """An attribute that is missing, and says what to write instead."""

    __slots__ = ("_holder", "_name", "_ours")

    def __init__(self, holder: Any, name: str, ours: str) -> None:
        self._holder, self._name, self._ours = holder, name, ours

    def __get__(self, instance: object, owner: type) -> object:
        # A user's mixin that comes later among the bases may have the name.
        later = super(self._holder, owner if instance is None else instance)
        if hasattr(later, self._name):
            return getattr(later, self._name)
        missing = f"{owner.__name__!r} object has no attribute {self._name!r}"
        raise AttributeError(f"{missing}: {_advice(self._name, self._ours)}")


def missing_names(module: str, present: Mapping[str, object]) -> Callable[[str], NoReturn]:
    """A module's `__getattr__`. PyTorch's name may also be one of `present` and an underscore."""

    def missing(name: str) -> NoReturn:
        ours = _NAMES.get(module, {}).get(name)
        if name.endswith("_") and name[:-1] in present:
            ours = name[:-1]
        advice = f": {_advice(name, ours)}" if ours else ""
        raise AttributeError(f"module {module!r} has no attribute {name!r}{advice}")

    return missing


def _parameters(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]


def _is_spelled_otherwise(value: object) -> bool:
    return type(value) is FunctionType and not _KEYWORDS.keys().isdisjoint(_parameters(value))


def with_keywords_explained(function: _T) -> _T:
    """Decorate a function, so that the error for one of PyTorch's keywords names lucid's."""
    inner: Any = function

    @functools.wraps(inner)
    def call(*args: object, **kwargs: object) -> object:
        try:
            return inner(*args, **kwargs)
        except TypeError as error:
            own = _parameters(inner)
            pairs = [(x, ours) for ours in own for x in _KEYWORDS.get(ours, ()) if x in kwargs]
            if pairs and "unexpected keyword" in str(error):
                theirs, ours = ("=, ".join(names) + "=" for names in zip(*pairs, strict=True))
                error.args = (f"{error}: {_advice(theirs, ours)}",)
            raise

    return call  # type: ignore[return-value]


def explain_keywords(namespace: dict[str, Any]) -> None:
    """`with_keywords_explained` for each of a module's public functions that needs it."""
    for name in namespace["__all__"]:
        if _is_spelled_otherwise(namespace.get(name)):
            namespace[name] = with_keywords_explained(namespace[name])
            namespace[name].__module__ = namespace["__name__"]  # Where a pickle will look.


def explaining(names: Mapping[str, str]) -> Callable[[_T], _T]:
    """Decorate a class: explain PyTorch's `names`, and its keywords for the public methods."""

    def decorate(cls: Any) -> Any:
        for base in cls.__mro__:
            for name, member in vars(base).items():
                if name[0] != "_" and _is_spelled_otherwise(member):
                    setattr(base, name, with_keywords_explained(member))
        for name, ours in names.items():
            if not hasattr(cls, name):
                setattr(cls, name, PyTorchName(cls, name, ours))
        return cls

    return decorate
