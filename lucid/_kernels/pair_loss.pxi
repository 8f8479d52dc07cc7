# Losses that compare each value with its own target.

cdef extern from "kernels/pair_loss.h" nogil:
    ctypedef enum LossTerm:
        LOSS_VALUE
        LOSS_SLOPE_IN_X
        LOSS_SLOPE_IN_TARGET
    ctypedef struct PairLoss:
        int function
        LossTerm term
        double a, b, scale
        ptrdiff_t count
        const void *x
        const void *target
        const void *factors
        void *out
        double *total
    const char *pair_loss_name(int)
    Kernel pair_loss_kernel(Precision)


cdef list pair_loss_names = listed_names(pair_loss_name)


def pair_loss(
    str name,
    cnp.ndarray x not None,
    target,
    double a,
    double b,
    str term,
    factors=None,
    double scale=1,
):
    """A term of the named loss, with parameters `a` and `b`, times `factors` and `scale`.

    `term` is "values", their "sum" as a float, or the "slopes" in `x` or the "target_slopes".
    """
    cdef Precision precision = precision_of(x, "x")
    cdef int function = position_in(pair_loss_names, name, "name")
    cdef int position = position_in(["values", "slopes", "target_slopes", "sum"], term, "term")
    cdef LossTerm[4] terms = [LOSS_VALUE, LOSS_SLOPE_IN_X, LOSS_SLOPE_IN_TARGET, LOSS_VALUE]
    x = dense(x, dtype_of(precision), "x")
    target = dense(target, x.descr, "target", shape_of(x))
    factors = dense_or_none(factors, x.descr, "factors", shape_of(x))
    cdef cnp.ndarray out = None if term == "sum" else new_like(x)
    cdef double total = 0
    cdef PairLoss job = PairLoss(
        function, terms[position], a, b, scale, cnp.PyArray_SIZE(x),
        address(x), address(target), address(factors), address(out), &total,
    )
    launch(pair_loss_kernel(precision), &job, job.count)
    return total if out is None else out
