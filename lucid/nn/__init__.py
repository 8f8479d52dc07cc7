"""Layers, losses and the `Module` they are built on."""

from lucid.nn import functional, init, utils
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._parameter import Buffer, Parameter

__all__ = ["Buffer", "Linear", "Module", "Parameter", "functional", "init", "util", "utils"]

# The name that lucid-dl used first.
util = utils
