"""`freeze`, `load`, and the model that they give."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_choice
from lucid._capture.graph import Value
from lucid._ops.record import Needs, Op, Result, moves_only
from lucid._tensor import Tensor, apply, as_tensor
from lucid.deploy._file import content_of, plan_in
from lucid.deploy._layout import Layout
from lucid.deploy._plan import Plan, leaf_kinds
from lucid.deploy._planning import plan_of
from lucid.deploy._schedule import Schedule
from lucid.deploy._trace import bound_arguments, trace_model
from lucid.deploy._weights import FORMATS
from lucid.serialization import _safetensors
from lucid.serialization._atomic import replacing
from lucid.serialization._files import as_path, load_file

__all__ = ["FrozenModel", "freeze", "load"]


def _conformed(name: str, x: Array, example: Value) -> Array:
    """An input in the example's dtype, if that keeps its meaning."""
    if x.ndim != len(example.shape):
        raise ValueError(
            f"{name} must have {len(example.shape)} axes, as in the example, got shape {x.shape}"
        )
    kinds = x.dtype.kind + example.dtype.kind
    if kinds in ("ff", "cc", "ii", "iu", "ui", "uu"):
        with np.errstate(over="ignore"):
            converted = x.astype(example.dtype)
        if kinds[0] in "fc" or np.array_equal(converted, x):
            return converted
    raise TypeError(f"{name} must fit dtype {example.dtype}, as in the example, got {x.dtype}")


def _gather_plain(parts: tuple[Layout, ...], given: Any, leaves: list[Tensor]) -> bool:
    """A quick `Layout.leaves` for tensors and arrays in tuples and lists, or else False."""
    if len(given) != len(parts):
        return False
    for part, x in zip(parts, given, strict=True):
        if type(x) is Tensor and part.kind == "tensor":
            leaves.append(x)
        elif type(x) is np.ndarray and part.kind == "tensor" and x.dtype.kind in "bif":
            leaves.append(as_tensor("an input", x))
        elif not (
            type(x) in (tuple, list)
            and part.kind in ("tuple", "list")
            and _gather_plain(part.parts, x, leaves)
        ):
            return False
    return True


def _as_op(plan: Plan) -> Op:
    """The whole plan as one op, so that a profile or a trace around the call sees it."""
    run, names, inputs = Schedule(plan).run, plan.arguments.names(), plan.inputs

    def frozen_model(needs: Needs, *given: Array) -> Result:
        arrays = [
            x if x.dtype == like.dtype and x.ndim == len(like.shape) else _conformed(name, x, like)
            for x, like, name in zip(given, inputs, names, strict=True)
        ]
        outputs = map(np.asarray, run(*arrays))
        # What is read-only is a constant, or a view of one.
        return tuple([x if x.flags.writeable else x.copy() for x in outputs]), None, ()

    return Op("frozen_model", frozen_model, cost=moves_only)


class FrozenModel:
    """What `freeze` and `load` return. Call it as the model was called when it was frozen.

    It takes tensors or NumPy arrays, and returns tensors that need no gradient. Several threads may
    call it at once, and it can be pickled.
    """

    def __init__(self, plan: Plan) -> None:
        self._plan, self._op = plan, _as_op(plan)
        self._numbers = [at for at, kind in enumerate(leaf_kinds(plan.result)) if kind == "number"]

    def __call__(self, *args: object, **kwargs: object) -> Any:
        arguments, positional = self._plan.arguments, self._plan.positional
        inputs: list[Tensor] = []
        if kwargs or len(args) > positional or not _gather_plain(arguments.parts, args, inputs):
            inputs = arguments.leaves(bound_arguments(arguments.keys[:positional], args, kwargs))
        outputs = [*apply(self._op, *inputs)]
        for at in self._numbers:
            outputs[at] = outputs[at].item()
        return self._plan.result.filled(outputs)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write one safetensors file for `lucid.deploy.load`, and return its absolute path.

        The new file takes the place of an old one only once it is whole and on the disk.
        """
        target, content = as_path(path).resolve(), content_of(self._plan)
        with replacing(target) as draft:
            _safetensors.write(content, draft)
        return target

    def __reduce__(self) -> tuple[Callable[..., "FrozenModel"], tuple[object]]:
        return _restored, (content_of(self._plan),)

    def __repr__(self) -> str:
        names = ", ".join(self._plan.arguments.keys)
        return f"<frozen model of ({names}) in {len(self._plan.nodes)} steps>"


def _restored(content: object) -> FrozenModel:
    return FrozenModel(plan_in(content))


def freeze(
    model: Callable[..., Any],
    /,
    *example_inputs: object,
    weights: str = "float32",
    **example_keywords: object,
) -> FrozenModel:
    """Return a faster copy of a module or a function for inference, which can be saved.

    The model runs in eval mode on the example, whose tensors may be nested in tuples, lists, dicts
    and packs. The copy takes the same arguments with tensors of other sizes. It raises a ValueError
    that names the model's line for a size that could not stay free. Later changes to the model do
    not reach it.

    `weights` is "float32", "bfloat16", "float16" or "int8": the format of the linear, recurrent,
    embedding and convolution weights. int8 needs no calibration.
    """
    check_choice("weights", weights, FORMATS)
    return FrozenModel(plan_of(trace_model(model, example_inputs, example_keywords), weights))


def load(path: str | os.PathLike[str]) -> FrozenModel:
    """Read what `FrozenModel.save` wrote, on any processor and without the model's source.

    No code from the file is run. One that is damaged, inconsistent or of a newer format version
    raises a ValueError that names it.
    """
    return load_file(as_path(path), lambda source: _restored(_safetensors.read(source)))
