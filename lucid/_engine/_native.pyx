# cython: language_level=3, auto_pickle=False, binding=False
"""The compiled part of autograd, which every op and every step of a backward pass goes through."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject_Call
from cpython.weakref cimport PyWeakref_NewRef

import os
import sys
import threading

import numpy as np

from lucid._base.arrays import cast, copy_into, copy_of, empty_like, sum_over
from lucid._base.axes import broadcast_axes
from lucid._base.checks import check_flag
from lucid._base.modes import modes, recording
from lucid._engine.errors import BackwardError
from lucid._kernels import empty
from lucid._ops import aliasing, maps
from lucid._ops.record import Effect, Sliced

cnp.import_array()

include "stamps.pxi"
include "nodes.pxi"
include "tensor_base.pxi"
include "gate.pxi"
include "order.pxi"
include "backward.pxi"
