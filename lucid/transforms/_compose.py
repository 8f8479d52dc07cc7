"""Chains of transforms, and running one over a batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lucid._base.checks import check_optional_flag
from lucid._base.dtypes import DTypeLike, numpy_dtype
from lucid._tensor import Tensor
from lucid.data import default_collate
from lucid.nn import Module
from lucid.transforms._base import keeps_call

__all__ = ["Compose", "ToTensor", "Transform", "check_transform", "transform_batch"]

Transform = Callable[[Any], Any]


def check_transform(name: str, transform: Any) -> Transform:
    """Return `transform`, if it can be called on a sample."""
    # Other classes, such as `int` and `Tensor`, are fit to convert one.
    if isinstance(transform, type) and issubclass(transform, Module | Compose):
        kind = transform.__name__
        raise TypeError(f"{name} must be an instance such as {kind}(...), got the class {kind}")
    if not callable(transform):
        raise TypeError(f"{name} must be callable, got {transform!r}")
    return transform


class Compose:
    """Applies transforms, or any functions of one argument, one after the other."""

    def __init__(self, transforms: Iterable[Transform]) -> None:
        if not isinstance(transforms, Iterable):
            raise TypeError(f"transforms must be a list of transforms, got {transforms!r}")
        self.transforms = [check_transform("each of transforms", each) for each in transforms]

    def __call__(self, x: Any) -> Any:
        for transform in self.transforms:
            x = transform(x)
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.transforms!r})"


class ToTensor(Module):
    """Makes a tensor of an array, list or number. It neither scales values nor moves axes."""

    def __init__(
        self, requires_grad: bool = False, keep_grad: bool = False, dtype: DTypeLike | None = None
    ) -> None:
        super().__init__()
        self.requires_grad = check_optional_flag("requires_grad", requires_grad)
        self.keep_grad = check_optional_flag("keep_grad", keep_grad)
        if dtype is not None:
            numpy_dtype(dtype)
        self.dtype = dtype

    @property
    def batched(self) -> bool:
        """Whether a data set may hand over whole batches."""
        return keeps_call(self, ToTensor)

    def forward(self, x: Tensor | ArrayLike) -> Tensor:
        return Tensor(x, self.requires_grad, self.keep_grad, self.dtype)


def _steps(transform: Any) -> Iterator[Transform]:
    if keeps_call(transform, Compose):
        for inner in transform.transforms:
            yield from _steps(inner)
    elif transform is not None:
        yield transform


def _can_stack(samples: list[Any], shape: tuple[int, ...]) -> bool:
    return all(isinstance(x, Tensor | np.ndarray) and x.shape == shape for x in samples)


def transform_batch(transform: Transform | None, batch: Any) -> Any:
    """Transform the rows of `batch`, a tensor or an array, and return them as one batch.

    A step whose `batched` attribute is true gets all rows at once. Any other may rely on seeing one
    sample, so it is called for each.
    """
    rank = batch.ndim - 1
    samples: list[Any] | None = None  # Holds the data while it is not one batch.
    for step in _steps(transform):
        batched = getattr(step, "batched", False) is True
        if batched and samples:
            # A step that changed the number of axes has changed what the first one means.
            shape = getattr(samples[0], "shape", ())
            if len(shape) == rank and _can_stack(samples, shape):
                stack = np.stack if isinstance(samples[0], np.ndarray) else default_collate
                batch, samples = stack(samples), None
        if batched and samples is None:
            batch = step(batch)
        else:
            samples = [step(sample) for sample in (batch if samples is None else samples)]
    return default_collate(samples) if samples else batch
