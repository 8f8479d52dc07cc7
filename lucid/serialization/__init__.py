"""Saving and loading tensors, state dicts and whole training checkpoints."""

from lucid.serialization._files import load, save

__all__ = ["load", "save"]
