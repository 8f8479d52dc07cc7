"""Modules of other packages that need PyTorch's binaries, as `install` serves them."""

__all__: list[str] = []
