/* Sums along an axis. */
#pragma once

#include "generic/stored.h"
#include "runtime/pool.h"

/* out[i, k] = (sum over j of x[i, j, k]) / divisor
 *
 *   x    in   (outer, count, inner) of `real` or float16, C order; every size at least 1
 *   out  out  (outer, inner) of `real`, C order
 *
 * Short runs are added in `real` and their sums in double. The runs depend on the sizes alone, so
 * the thread count cannot change the result. Subnormal numbers are kept. */
typedef struct {
    Stored x;
    void *out;
    ptrdiff_t outer, count, inner;
    double divisor;
} AxisSum;
DECLARE_KERNEL(axis_sum)
