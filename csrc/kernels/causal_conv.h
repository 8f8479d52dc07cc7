/* A short filter along time for each column, which continues a stream. */
#pragma once

#include "generic/timeline.h"

/* y[t] = bias + the sum of weight[k] * x[t - (taps - 1) + k], where steps before the first come
 * from `initial`. All arrays are `real`, in C order.
 *
 *   x        in   (rows, width)
 *   weight   in   (taps, width), with taps >= 1
 *   bias     in   (width), or NULL
 *   initial  in   (batch, taps - 1, width), oldest first
 *   y        out  like x
 *   final    out  like initial: the last inputs of each sequence
 *
 * The gradient kernel reads grad_y and grad_final in place of writing y and final. It writes
 * grad_x, grad_initial and each sequence's share of the weight's, (batch, taps, width). */
typedef struct {
    Timeline line;
    ptrdiff_t width, taps;
    const void *x, *weight, *bias, *initial, *grad_y, *grad_final;
    void *y, *final, *grad_x, *grad_initial, *grad_weights;
} CausalConv;
DECLARE_KERNEL(causal_conv)
DECLARE_KERNEL(causal_conv_grad)
