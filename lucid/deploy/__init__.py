"""Shipping a trained model."""

from lucid.deploy._export import export_onnx
from lucid.deploy._frozen import FrozenModel, freeze, load

__all__ = ["FrozenModel", "export_onnx", "freeze", "load"]
