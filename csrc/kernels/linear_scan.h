/* The first-order linear recurrence. */
#pragma once

#include "generic/timeline.h"

/* h[t] = a[t] * h[t - 1] + b[t], or with `reverse` from h[t + 1]. All arrays are `real`, in C
 * order. With `is_complex`, neighbouring columns are the two parts of one number.
 *
 *   line          in   a dense batch, `batch_first`
 *   a             in   read with `a_strides` by sequence, step and column; the last is 1, or 0
 *                      for real numbers
 *   b             in   (batch, steps, width); for the gradient kernel, the gradient of h
 *   initial       in   (batch, width), or NULL, and then the first step's `a` plays no part
 *   h             out  like b; an input of the gradient kernel, read only for grad_a
 *   grad_a        out  like b, or NULL
 *   grad_b        out  like b
 *   grad_initial  out  like initial, or NULL */
typedef struct {
    Timeline line;
    ptrdiff_t width, a_strides[3];
    bool reverse, is_complex;
    const void *a, *b, *initial;
    void *h, *grad_a, *grad_b, *grad_initial;
} LinearScan;
DECLARE_KERNEL(linear_scan)
DECLARE_KERNEL(linear_scan_grad)
