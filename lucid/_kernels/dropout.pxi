# Dropout.

from libc.stdint cimport uint64_t

cdef extern from "kernels/dropout.h" nogil:
    ctypedef struct Dropout:
        ptrdiff_t count
        const void *x
        const void *gate
        void *out
        uint64_t key
        double probability, scale, shift, fill
    Kernel dropout_kernel(Precision)


cdef int check_probability(double probability) except -1:
    if not 0 <= probability <= 1:
        raise ValueError(f"probability must be from 0 to 1, got {probability}")
    return 0


def dropout(
    cnp.ndarray x not None,
    uint64_t key,
    double probability,
    double scale,
    double shift=0,
    double fill=0,
):
    """`x * scale + shift`, but `fill` at the places that `key` picks with `probability`."""
    cdef Precision precision = precision_of(x, "x")
    check_probability(probability)
    x = dense(x, dtype_of(precision), "x")
    cdef cnp.ndarray out = new_like(x)
    cdef Dropout job = Dropout(
        cnp.PyArray_SIZE(x), address(x), NULL, address(out), key, probability, scale, shift, fill
    )
    launch(dropout_kernel(precision), &job, job.count)
    return out


def gate_and_drop(cnp.ndarray x not None, gate, uint64_t key, double probability, double scale):
    """Zero `x` in place where `gate`, which may be `x`, is at most 0; then as in `dropout`."""
    cdef Precision precision = precision_of(x, "x")
    check_probability(probability)
    if not cnp.PyArray_ISCARRAY(x):
        raise ValueError(f"x must be writable, aligned and C-ordered, got {describe(x)}")
    gate = dense(gate, dtype_of(precision), "gate", shape_of(x))
    if address(gate) != address(x) and may_overlap(gate, x):
        gate = gate.copy()
    cdef Dropout job = Dropout(
        cnp.PyArray_SIZE(x), address(x), address(gate), address(x), key, probability, scale, 0, 0
    )
    launch(dropout_kernel(precision), &job, job.count)
