"""Listing, building and summarizing models."""

from lucid.models._registry import get_model, get_model_names

__all__ = ["get_model", "get_model_names"]
