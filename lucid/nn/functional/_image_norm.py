"""Batch, instance and group normalisation."""

import math

import numpy as np

from lucid._base.arrays import Array
from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.modes import modes
from lucid._engine import stamp
from lucid._ops import image_norm as rules
from lucid._tensor import Tensor, apply, check_tensor

__all__ = ["batch_norm", "group_norm", "instance_norm"]


def _check_operands(
    layer: str, input_: Tensor, min_axes: int, **per_channel: Tensor | None
) -> tuple[int, ...]:
    """Return the input's shape, if each other operand has one value for each of its channels."""
    shape = check_tensor("input_", input_).shape
    if len(shape) < min_axes or shape[1] == 0:
        raise ValueError(
            f"{layer}: input_ must have shape (N, C, ...) with at least {min_axes} axes and one "
            f"channel, got {shape}"
        )
    for name, operand in per_channel.items():
        if operand is not None and check_tensor(name, operand).shape != shape[1:2]:
            raise ValueError(
                f"{layer}: {name} must have shape {shape[1:2]} for an input of shape {shape}, "
                f"got {operand.shape}"
            )
    return shape


def _running_arrays(
    layer: str, mean: Tensor | None, variance: Tensor | None, training: bool
) -> list[Array]:
    if mean is None and variance is None:
        return []
    if mean is None or variance is None:
        raise ValueError(f"{layer}: running_mean and running_var must be given together, got one")
    arrays = [check_tensor("running_mean", mean).data, check_tensor("running_var", variance).data]
    for array in arrays:
        if array.dtype.kind != "f":
            raise TypeError(f"{layer}: running statistics must be floats, got {array.dtype}")
        if training and not array.flags.writeable:
            raise ValueError(f"{layer}: running statistics must be writable, got a read-only array")
    return arrays


@np.errstate(all="ignore")
def _track(running: list[Array], moments: Array, count: int, momentum: float) -> None:
    """Move the running mean and the unbiased variance towards the batch's."""
    mean, variance = np.add.reduce(moments, 1)
    # A NumPy number makes the products float64, so that only the new value is rounded.
    weight, rest = momentum / moments.shape[1], np.float64(1 - momentum)
    running_mean, running_var = running
    running_mean[...] = running_mean * rest + mean * weight
    running_var[...] = running_var * rest + variance * (weight * count / (count - 1))
    stamp(running)


def tracking_norm(
    layer: str,
    input_: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None,
    bias: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    residual: Tensor | None = None,
    relu: bool = False,
) -> Tensor:
    """The "batch_norm" or "instance_norm", plus a residual of the same shape, then ReLU."""
    per_sample, training = layer == "instance_norm", check_optional_flag("training", training)
    shape = _check_operands(
        layer,
        input_,
        3 if per_sample else 2,
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    running = _running_arrays(layer, running_mean, running_var, training)
    operands, eps = (input_, weight, bias, residual), check_number("eps", eps, 0)
    if running and not training:
        moments = np.array(running, np.float64)[:, None]
        return apply(
            rules.image_norm, *operands, moments=moments, measured=False, eps=eps, relu=relu
        )

    momentum = check_number("momentum", momentum, 0, 1)
    samples = shape[0] if per_sample else 1
    count = math.prod(shape[2:]) * (1 if per_sample else shape[0])
    if count == 1:
        raise ValueError(
            f"{layer}: measuring a variance needs more than one value per channel, "
            f"got an input of shape {shape}"
        )
    moments = np.empty((2, samples, shape[1]))
    out = apply(rules.image_norm, *operands, moments=moments, measured=True, eps=eps, relu=relu)
    if running and samples * count and not modes.recomputing:
        _track(running, moments, count, momentum)
    return out


def batch_norm(
    input_: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Return `(input_ - mean) / sqrt(var + eps) * weight + bias` for each channel of (N, C, ...).

    When `training`, or without running statistics, the mean and variance are the batch's. Training
    also moves the running statistics, in place, a share `momentum` of the way to them.
    """
    return tracking_norm(
        "batch_norm", input_, running_mean, running_var, weight, bias, training, momentum, eps
    )


def instance_norm(
    input_: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Like `batch_norm`, with a mean and variance for each channel of each sample.

    The running statistics follow their average over the batch.
    """
    return tracking_norm(
        "instance_norm", input_, running_mean, running_var, weight, bias, training, momentum, eps
    )


def group_norm(
    input_: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Normalise each group of adjacent channels in each sample of (N, C, ...).

    `weight` and `bias`, of shape (C,), then scale and shift each channel.
    """
    shape = _check_operands("group_norm", input_, 2, weight=weight, bias=bias)
    if shape[1] % check_int("num_groups", num_groups, 1):
        raise ValueError(
            f"group_norm: num_groups must divide the channels of an input of shape {shape}, "
            f"got {num_groups}"
        )
    moments, eps = np.empty((2, shape[0], num_groups)), check_number("eps", eps, 0)
    return apply(
        rules.image_norm, input_, weight, bias, None, moments=moments, measured=True, eps=eps
    )
