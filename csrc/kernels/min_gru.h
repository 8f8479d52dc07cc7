/* The gates and the recurrence of minGRU (Feng et al., 2024). */
#pragma once

#include "generic/timeline.h"

/* h[t] = (1 - z) h[t - 1] + z c, with z = sigmoid(gate). `reverse` starts at each sequence's end.
 * `positive` turns a candidate c into c + 1/2, or below zero into sigmoid(c). All arrays are
 * `real`, in C order.
 *
 *   inputs   in   (rows, 2 width): candidates, then gates
 *   initial  in   (batch, width)
 *   h        out  (rows, width); an input of the gradient kernel
 *   final    out  (batch, width); unused by the gradient kernel
 *
 * That one reads grad_h and grad_final, and writes grad_inputs and grad_initial. */
typedef struct {
    Timeline line;
    ptrdiff_t width;
    bool reverse, positive;
    const void *inputs, *initial, *grad_h, *grad_final;
    void *h, *final, *grad_inputs, *grad_initial;
} MinGru;
DECLARE_KERNEL(min_gru)
DECLARE_KERNEL(min_gru_grad)
