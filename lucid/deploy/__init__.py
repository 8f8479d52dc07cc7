"""Shipping a trained model."""

from lucid.deploy._export import export_onnx

__all__ = ["export_onnx"]
