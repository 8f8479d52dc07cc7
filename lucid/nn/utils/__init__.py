"""Gradient clipping, and helpers for sequences of unequal length."""

__all__ = []
