"""The record of the ops that a function ran, and what reads it."""
