/* The selective state-space recurrence of Mamba (Gu and Dao, 2023). */
#pragma once

#include "generic/timeline.h"

/* The columns that one task takes. */
enum { SELECTIVE_STRIP = 64 };

/* h[t, n] = exp(delta[t] a[n]) h[t - 1, n] + delta[t] x[t] b[t, n], and y[t] is the sum over n of
 * c[t, n] h[t, n]. Neither kernel stores h for every step. All arrays are `real`, in C order.
 *
 *   x, delta  in   (rows, width)
 *   a         in   (states, width)
 *   b, c      in   (rows, states)
 *   initial   in   (batch, states, width)
 *   y         out  like x
 *   final     out  like initial
 *
 * The gradient kernel reads grad_y and grad_final in place of writing y and final. It writes
 * grad_x, grad_delta and grad_initial, and shares that the caller adds up: each sequence's of a,
 * (batch, states, width), and each strip's of b and of c, (strips, rows, states). */
typedef struct {
    Timeline line;
    ptrdiff_t width, states;
    const void *x, *delta, *a, *b, *c, *initial, *grad_y, *grad_final;
    void *y, *final, *grad_x, *grad_delta, *grad_a, *grad_b, *grad_c, *grad_initial;
} SelectiveScan;
DECLARE_KERNEL(selective_scan)
DECLARE_KERNEL(selective_scan_grad)
