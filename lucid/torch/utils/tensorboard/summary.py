"""The summaries of a run's hyperparameters. Each is a tag, and the fields beside it."""

import time
from collections.abc import Mapping
from typing import Any

from lucid.torch._errors import missing_from, refuse
from lucid.torch._tensor import Tensor
from lucid.torch.utils.tensorboard._events import message

__all__ = ["hparams"]

Summary = tuple[str, bytes]
# For each type: its code in an experiment, and the field of a value that holds it.
_TYPES: dict[type, tuple[int, int]] = {str: (1, 3), float: (3, 2)}
_SUCCESS = 1


def _summary(name: str, field: int, content: bytes) -> Summary:
    plugin = message((1, "hparams"), (2, message((field, content))))
    return f"_hparams_/{name}", message((9, message((1, plugin))))


def _plain(name: str, value: Any) -> str | float:
    if not isinstance(value, str | int | float | Tensor):
        raise ValueError(f"{name!r} must be a number, string or tensor, got {type(value).__name__}")
    return str(value) if isinstance(value, str) else float(value)


def hparams(
    hparam_dict: Mapping[str, Any],
    metric_dict: Mapping[str, Any],
    hparam_domain_discrete: object = None,
) -> tuple[Summary, Summary, Summary]:
    """Return the summaries of the experiment, of the run's start and of its end."""
    refuse("hparams", hparam_domain_discrete=hparam_domain_discrete)
    columns = [(5, message((1, message((2, name))))) for name in metric_dict]
    values = []
    for name, value in {k: _plain(k, x) for k, x in hparam_dict.items() if x is not None}.items():
        code, field = _TYPES[type(value)]
        columns.append((4, message((1, name), (4, code))))
        values.append((1, message((1, name), (2, message((field, value))))))
    return (
        _summary("experiment", 2, message(*columns)),
        _summary("session_start_info", 3, message(*values, (5, time.time()))),
        _summary("session_end_info", 4, message((1, _SUCCESS))),
    )


__getattr__ = missing_from("torch.utils.tensorboard.summary")
