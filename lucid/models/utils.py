"""Listing, building and summarizing models."""

from lucid.models._registry import get_model, get_model_names
from lucid.models._summary import summarize

__all__ = ["get_model", "get_model_names", "summarize"]
