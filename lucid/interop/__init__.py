"""Moving weights between lucid's modules and PyTorch's. PyTorch need not be installed."""

from lucid.interop._torch import load_torch_state, torch_state

__all__ = ["load_torch_state", "torch_state"]
