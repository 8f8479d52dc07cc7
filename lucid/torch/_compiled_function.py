"""`lucid.compile` for functions of this layer's tensors."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import Any

from lucid._capture.recorder import CaptureError
from lucid._compile.compiled import Compiled
from lucid._compile.survey import STAND_INS
from lucid._compile.template import BOXES
from lucid._compile.trace import READS_VALUES
from lucid.torch._bridge import TensorBase, overriding, unwrap, wrap
from lucid.torch._grad_mode import is_inference_mode_enabled
from lucid.torch._tensor import Tensor
from lucid.torch.nn.modules._hooks import global_call_hooks

__all__ = ["compiled_function"]

STAND_INS[TensorBase] = "_lucid"
BOXES[Tensor] = unwrap, wrap


class _Compiled(Compiled):
    def _settings(self) -> Hashable:
        own = any(global_call_hooks), is_inference_mode_enabled(), overriding.get()
        return super()._settings(), own


class _WholeGraph(_Compiled):
    """Only a read of values raises: a program with hooks or the like runs in PyTorch."""

    def _give_up(self, reason: str) -> None:
        if reason.endswith(READS_VALUES):
            raise CaptureError(f"{reason}, which fullgraph=True forbids")
        super()._give_up(reason)


def compiled_function(
    function: Callable[..., Any], *, fullgraph: bool = False, disable: bool = False, **hints: object
) -> Callable[..., Any]:
    """A callable that runs the function or module by its plans. Other options are ignored."""
    return function if disable else (_WholeGraph if fullgraph else _Compiled)(function)
