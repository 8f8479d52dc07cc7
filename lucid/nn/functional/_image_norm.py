"""Batch, instance and group normalisation."""

from lucid._base.checks import check_int, check_number, check_optional_flag
from lucid._base.modes import modes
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
    channels = shape[1:2]
    for name, operand in per_channel.items():
        if operand is not None and check_tensor(name, operand).shape != channels:
            raise ValueError(
                f"{layer}: {name} must have shape {channels} for an input of shape {shape}, "
                f"got {operand.shape}"
            )
    return shape


def _check_running(
    layer: str, mean: Tensor | None, variance: Tensor | None, training: bool
) -> None:
    if mean is None or variance is None:
        raise ValueError(f"{layer}: running_mean and running_var must be given together, got one")
    for name, running in ("running_mean", mean), ("running_var", variance):
        array = check_tensor(name, running).data
        if array.dtype.kind != "f":
            raise TypeError(f"{layer}: running statistics must be floats, got {array.dtype}")
        if training and not array.flags.writeable:
            raise ValueError(f"{layer}: running statistics must be writable, got a read-only array")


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
    batches: Tensor | None = None,
) -> Tensor:
    """The "batch_norm" or "instance_norm", plus a residual of the same shape, then ReLU.

    With the number of earlier `batches`, the running statistics are their plain average.
    """
    per_sample, training = layer == "instance_norm", check_optional_flag("training", training)
    _check_operands(
        layer,
        input_,
        3 if per_sample else 2,
        running_mean=running_mean,
        running_var=running_var,
        weight=weight,
        bias=bias,
    )
    if has_running := running_mean is not None or running_var is not None:
        _check_running(layer, running_mean, running_var, training)
    op = rules.image_norm_of_sum if relu and residual is not None else rules.image_norm
    operands = input_, weight, bias, residual
    options = {"per_sample": per_sample, "groups": None, "eps": check_number("eps", eps, 0)}
    if has_running and not training:
        return apply(op, *operands, running_mean, running_var, relu=relu, **options)

    momentum = check_number("momentum", momentum, 0, 1)
    out, moments = apply(op, *operands, None, None, relu=relu, **options)
    if has_running and not modes.recomputing:
        for running, is_variance in (running_mean, False), (running_var, True):
            apply(
                rules.track,
                *(running, moments, input_, batches),
                is_variance=is_variance,
                per_sample=per_sample,
                momentum=momentum,
            )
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
    groups = check_int("num_groups", num_groups, 1)
    if shape[1] % groups:
        raise ValueError(
            f"group_norm: num_groups must divide the channels of an input of shape {shape}, "
            f"got {num_groups}"
        )
    operands, eps = (input_, weight, bias, None, None, None), check_number("eps", eps, 0)
    out, _ = apply(rules.image_norm, *operands, per_sample=True, groups=groups, eps=eps, relu=False)
    return out
