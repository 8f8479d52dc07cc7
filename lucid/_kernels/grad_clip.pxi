# Norms and clipping over a list of arrays. With `per_unit`, each slice along the first axis of an
# array with two or more axes is a unit; otherwise each array is one.

from libc.math cimport INFINITY

cdef extern from "generic/gradients.h" nogil:
    ctypedef bint c_flag "bool"
    ctypedef struct ListNorms:
        const SpanList *list
        double p, low, high
        double *unit_norms
        double *span_norms
        double *total
        c_flag *outside
    ctypedef struct UnitClips:
        const double *factors
        double low, high
    ctypedef struct ListClip:
        const SpanList *list
        UnitClips clips
    Status list_norms(const void *) noexcept
    Status list_clip(const void *) noexcept


def measure_norms(arrays, double p, bint per_unit=False, tuple bounds=None):
    """The p-norms of all arrays together, of each array and of each unit.

    A fourth result tells which arrays hold a value outside `bounds`, and is None without them.
    """
    if not p > 0:
        raise ValueError(f"p must be positive, got {p}")
    cdef ArrayList listed = array_list(tuple(arrays), per_unit, False)
    cdef cnp.ndarray norms = empty((listed.spans.count,), FLOAT64_DTYPE)
    cdef cnp.ndarray unit_norms = empty((listed.spans.units,), FLOAT64_DTYPE)
    cdef cnp.ndarray outside = None
    cdef double total = 0, low = 0, high = 0
    if bounds is not None:
        low, high = bounds
        outside = empty((listed.spans.count,), bool)
    cdef ListNorms request = ListNorms(
        &listed.spans, p, low, high, <double *>address(unit_norms), <double *>address(norms),
        &total, <c_flag *>address(outside),
    )
    launch(list_norms, &request, listed.spans.values)
    return total, norms, unit_norms, outside


@cython.final
cdef class Clips:
    """A factor for each unit of a list of arrays, and bounds to clamp to. Either may be None."""

    cdef cnp.ndarray factors
    cdef UnitClips clips
    cdef bint per_unit

    def __cinit__(self, factors=None, bint per_unit=False, tuple bounds=None):
        self.factors = dense_or_none(factors, FLOAT64_DTYPE, "factors")
        self.per_unit = per_unit
        self.clips = UnitClips(<const double *>address(self.factors), -INFINITY, INFINITY)
        if bounds is not None:
            self.clips.low, self.clips.high = bounds

    cdef int check_units(self, ptrdiff_t units) except -1:
        if self.factors is not None and shape_of(self.factors) != (units,):
            raise ValueError(f"factors must have shape {(units,)}, got {shape_of(self.factors)}")
        return 0

    def apply(self, arrays):
        """Clip the arrays in place, and return them."""
        cdef tuple targets = tuple(arrays)
        cdef ArrayList listed = array_list(targets, self.per_unit, True)
        self.check_units(listed.spans.units)
        cdef ListClip request = ListClip(&listed.spans, self.clips)
        launch(list_clip, &request, listed.spans.values, in_place=True)
        listed.copy_back()
        return targets
