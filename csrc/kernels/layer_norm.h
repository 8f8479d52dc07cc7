/* Layer norm and RMS norm, which normalize each row by its own statistics. */
#pragma once

#include "runtime/pool.h"

enum { ROW_MOMENTS = 3 };

/* out[r, :] = d / sqrt(mean(d^2) + eps) * weight + bias,
 * where d = x[r, :] - mean(x[r, :]) if `centered`, and otherwise d = x[r, :]
 *
 *   x, out        (rows, cols), C order; cols >= 1
 *   weight, bias  (cols), or NULL
 *   moments       (rows, ROW_MOMENTS): the mean as a sum of two parts, and 1 / sqrt(...)
 *
 * The mean's second part keeps d accurate when the mean is far larger than the spread.
 *
 * The gradient kernel reads `moments` and `grad` (rows, cols). It writes the gradient of x to
 * `out`, and those of the weight and the bias to `grad_affine` (2, cols) unless that is NULL.
 * The thread count cannot change a result. */
typedef struct {
    ptrdiff_t rows, cols;
    bool centered;
    double eps;
    const void *x, *weight, *bias, *grad;
    void *out, *moments, *grad_affine;
} LayerNorm;
DECLARE_KERNEL(layer_norm)
DECLARE_KERNEL(layer_norm_grad)
