"""The layers of `lucid.nn` as functions."""

from lucid.nn.functional._linear import linear

__all__ = ["linear"]
