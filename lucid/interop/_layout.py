"""Where PyTorch's state dict for a model differs from lucid's.

Layers that are not mentioned here have the same keys and shapes in both.
"""

from typing import Any

from lucid import nn
from lucid._tensor import Tensor
from lucid.nn._state import prefixed_modules
from lucid.nn._torch_names import TorchNamed
from lucid.nn.utils._weight_norms import norm_suffixes

__all__ = ["TorchLayout"]

_TRANSFORMER_LAYERS = (nn.TransformerEncoderLayer, nn.TransformerDecoderLayer)


class TorchLayout:
    """The differences for one model.

    - `joined`: PyTorch's key, and lucid's keys for its equal parts along the first axis;
    - `renamed`: PyTorch's key for a part of a weight under a norm, and lucid's;
    - `counters`: PyTorch's `num_batches_tracked` key, and the norm that has it as an attribute;
    - `extra_biases`: lucid's key for a bias that PyTorch's layer lacks, and that bias.
    """

    def __init__(self, model: nn.Module) -> None:
        if not isinstance(model, nn.Module):
            raise TypeError(f"model must be a lucid Module, got {type(model).__qualname__}")
        self.joined: dict[str, list[str]] = {}
        self.renamed: dict[str, str] = {}
        self.counters: dict[str, Any] = {}
        self.extra_biases: dict[str, Tensor] = {}
        for prefix, module in prefixed_modules(model):
            if isinstance(module, TorchNamed):
                for theirs, parts in module._torch_names().items():
                    owner, name = module._place_of(parts[0])
                    if (suffixes := norm_suffixes(owner, name)) and len(parts) == 1:
                        for suffix in suffixes:
                            self.renamed[prefix + theirs + suffix] = prefix + parts[0] + suffix
                    elif suffixes or getattr(owner, name, None) is not None:
                        self.joined[prefix + theirs] = [prefix + part for part in parts]
            elif isinstance(module, nn.Module) and _is_layer_without_bias(module):
                self._add_norm_biases(prefix, module)
            elif isinstance(module, nn.Transformer):
                self._add_final_norm_biases(prefix, module)
            elif _counts_batches(module):
                self.counters[f"{prefix}num_batches_tracked"] = module

    def _add_norm_biases(self, prefix: str, parent: nn.Module) -> None:
        for name, child in parent.named_children():
            if isinstance(child, nn.LayerNorm) and child.bias is not None:
                self.extra_biases[f"{prefix}{name}.bias"] = child.bias

    def _add_final_norm_biases(self, prefix: str, module: nn.Transformer) -> None:
        for name, stack in module.named_children():
            if any(map(_is_layer_without_bias, stack.modules())):
                self._add_norm_biases(f"{prefix}{name}.", stack)


def _is_layer_without_bias(module: object) -> bool:
    return isinstance(module, _TRANSFORMER_LAYERS) and module.linear1.bias is None


def _counts_batches(module: object) -> bool:
    has_statistics = getattr(module, "running_mean", None) is not None
    return has_statistics and isinstance(getattr(module, "num_batches_tracked", None), int)
