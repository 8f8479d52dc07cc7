"""Shipping a trained model."""
