/* The p-norm of one run of values, on the calling thread. */
#pragma once

#include "runtime/kernel.h"

/* *norm = (sum of |x|^p)^(1/p) for p > 0, or the largest |x| for infinite p.
 *
 * The result is right whenever a double can hold it, subnormal values included. It is NaN if a
 * value is, and otherwise infinite if a value is.
 *
 * Call it with subnormal numbers flushed, or the squares of small values are slow. It switches to
 * `exact_mode`, the mode from before, for the rare run whose norm depends on them. */
typedef struct {
    const void *values;
    ptrdiff_t count;
    double p;
    FloatMode exact_mode;
    double *norm;
} PNorm;
DECLARE_KERNEL(p_norm)

/* The norm of values whose largest size is `largest`, from the sum of (|x| / largest)^p. */
double norm_from_relative_sum(double largest, double sum, double p);

/* The norm of the whole from the norms of its parts, with the same promises as `p_norm`. */
double combine_norms(const double *norms, ptrdiff_t count, double p);
