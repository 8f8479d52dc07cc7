"""Layers, losses and the `Module` they are built on."""

from lucid.nn import functional, init, utils
from lucid.nn._containers import ModuleDict, ModuleList, ParameterDict, ParameterList, Sequential
from lucid.nn._decorators import auto_repr, set_state_dict_pass_attr
from lucid.nn._layers.linear import Linear
from lucid.nn._module import Module
from lucid.nn._parameter import Buffer, Parameter

__all__ = [
    "Buffer",
    "Linear",
    "Module",
    "ModuleDict",
    "ModuleList",
    "Parameter",
    "ParameterDict",
    "ParameterList",
    "Sequential",
    "auto_repr",
    "functional",
    "init",
    "set_state_dict_pass_attr",
    "util",
    "utils",
]

# The name that lucid-dl used first.
util = utils
