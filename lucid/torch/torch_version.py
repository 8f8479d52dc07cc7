"""The release of PyTorch whose behaviour this layer follows."""

from lucid.torch._namespace import Version as TorchVersion

__all__ = ["TorchVersion", "__version__"]

__version__ = TorchVersion("2.13.0")
