/* Softmax and its logarithm. */
#pragma once

#include "runtime/pool.h"

/* softmax:       out = softmax(x) along the middle axis, or its logarithm
 * softmax_grad:  out = the gradient of x, where `x` now holds that result and `grad` its gradient
 *
 * All arrays are (outer, size, inner) in C order. The largest value is subtracted first, so
 * nothing overflows. A NaN or +inf, or -inf throughout, makes its own line along the axis NaN.
 * Its gradient is NaN too, unless `grad` is zero all along it.
 * Lines are never split, so the thread count cannot change the result. */
typedef struct {
    ptrdiff_t outer, size, inner;
    bool logarithm;
    const void *x, *grad;
    void *out;
} Softmax;
DECLARE_KERNEL(softmax)
DECLARE_KERNEL(softmax_grad)
