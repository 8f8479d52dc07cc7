"""Writes the API reference, and records the public names so that none goes unnoticed."""
