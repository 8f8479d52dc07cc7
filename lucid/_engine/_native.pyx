# cython: language_level=3, auto_pickle=False, binding=False, freethreading_compatible=True
# cython: embedsignature=True, embedsignature.format=clinic
"""The compiled part of autograd, which every op and every step of a backward pass goes through."""

cimport cython
cimport numpy as cnp
from cpython.object cimport PyObject, PyObject_Call
from cpython.ref cimport Py_DECREF, Py_INCREF
from cpython.tuple cimport PyTuple_GetItem, PyTuple_New

import os
import sys
import threading

import numpy as np

from lucid._base.arrays import cast, copy_into, copy_of, empty_like, sum_over
from lucid._base.axes import broadcast_axes
from lucid._base.checks import check_flag
from lucid._base.modes import modes, recording
from lucid._base.sparse import SparseGradient
from lucid._engine.errors import BackwardError
from lucid._kernels import empty
from lucid._ops import aliasing, maps
from lucid._ops.record import Effect, Sliced

cdef extern from "Python.h":
    ctypedef object (*newfunc)(void *, object, PyObject *)
    ctypedef void *PyCFunction
    ctypedef struct PyMethodDef:
        const char *ml_name
        PyCFunction ml_meth
        int ml_flags
        const char *ml_doc
    enum: Py_tp_new, METH_FASTCALL, METH_KEYWORDS
    object PyCFunction_NewEx(PyMethodDef *, PyObject *, object)
    void *PyType_GetSlot(void *, int)
    int PyTuple_SetItem(PyObject *, Py_ssize_t, PyObject *)

cnp.import_array()

include "locks.pxi"
include "devices.pxi"
include "stamps.pxi"
include "nodes.pxi"
include "tensor_base.pxi"
include "gate.pxi"
include "order.pxi"
include "backward.pxi"
