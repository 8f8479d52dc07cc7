"""The names of the package: those that are there at import, and those that load on first use."""

import importlib
import importlib.util
import math
import operator
import re
from collections.abc import Callable
from typing import Any

from lucid.torch import _absent, _bfloat16, _foreach, _grad_mode, _settings, _sparse
from lucid.torch._errors import missing_from
from lucid.torch._fast import FAST_FUNCTIONS
from lucid.torch._tensor import TYPED_TENSORS, Tensor
from lucid.torch._types import CONSTANTS
from lucid.torch.storage import UntypedStorage

__all__ = ["LAZY_NAMES", "NAMES", "Version", "loaded"]

_bfloat16.enable()

NAMES: dict[str, Any] = {
    **FAST_FUNCTIONS,
    **CONSTANTS,
    **TYPED_TENSORS,
    **_absent.NAMES,
    **_foreach.NAMES,
    **_sparse.NAMES,
    **{"sym_float": float, "sym_int": int, "sym_max": max, "sym_min": min},
    **{"UntypedStorage": UntypedStorage, "detach_": Tensor.detach_, "math": math},
    **{name: getattr(each, name) for each in (_grad_mode, _settings) for name in each.__all__},
    **{"e": math.e, "inf": math.inf, "nan": math.nan, "pi": math.pi, "newaxis": None},
}

# Each module, with the names that it lends to the package. Modules themselves need no entry.
_LENT = {
    "_compile": "compile",
    "_install": "install",
    "func": "vmap",
    "autograd": "is_anomaly_enabled",
    "amp": "autocast GradScaler",
    "serialization": "load save",
    "jit": "ScriptModule",
    "nn.functional": """
        adaptive_avg_pool1d adaptive_max_pool1d avg_pool1d bilinear celu celu_ channel_shuffle
        conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d cosine_similarity
        max_pool1d max_pool2d max_pool3d pairwise_distance pdist pixel_shuffle pixel_unshuffle
        prelu rms_norm rrelu selu selu_ threshold threshold_
    """,
    "_native_forms": """
        batch_norm dropout dropout_ embedding grid_sampler grid_sampler_2d grid_sampler_3d
        group_norm layer_norm gru_cell lstm_cell rnn_relu_cell rnn_tanh_cell
        _shape_as_tensor _softmax _weight_norm
    """,
}
LAZY_NAMES = {name: module for module, names in _LENT.items() for name in names.split()}
_refuse = missing_from("torch")


def loaded(name: str) -> Any:
    """A sub-package, or a name that one lends."""
    if name == "torch":
        return importlib.import_module("lucid.torch")
    module = f"lucid.torch.{LAZY_NAMES.get(name, name)}"
    if not name.isidentifier() or name.startswith("__") or not importlib.util.find_spec(module):
        return _refuse(name)
    found = importlib.import_module(module)
    return getattr(found, name) if name in LAZY_NAMES else found


def _release(version: object) -> tuple[int, ...]:
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    numbers = re.findall(r"\d+", re.split(r"[^\d.]", text)[0])
    return (*map(int, numbers), 0, 0, 0)[:3]


def _by_release(compare: Callable[[Any, Any], bool]) -> Callable[[str, object], bool]:
    return lambda self, other: compare(_release(self), _release(other))


class Version(str):
    """A version that compares by its numbers with strings and tuples, so that 2.13 follows 2.9."""

    __slots__ = ()
    __hash__ = str.__hash__
    __eq__, __ne__ = _by_release(operator.eq), _by_release(operator.ne)
    __lt__, __le__ = _by_release(operator.lt), _by_release(operator.le)
    __gt__, __ge__ = _by_release(operator.gt), _by_release(operator.ge)
