/* One direction of one recurrent layer over a packed batch, forward and backward.
 *
 * The batch is sorted longest first. Step t holds one row for each sequence still running, and
 * these rows follow those of step t - 1. A dense batch is a pack of equal lengths.
 *
 * All arrays are of `real`, in C order. Subnormal numbers count as zero. The thread count cannot
 * change a result. */
#pragma once

#include "runtime/kernel.h"

/* The gates of a GRU are ordered r, z, n, and those of an LSTM i, f, g, o. */
typedef enum { CELL_TANH, CELL_RELU, CELL_GRU, CELL_LSTM } Cell;

static inline int gate_count(Cell cell) {
    return cell == CELL_LSTM ? 4 : cell == CELL_GRU ? 3 : 1;
}

typedef struct {
    Cell cell;
    bool reverse; /* Each sequence runs from its own last step to its first. */
    ptrdiff_t steps, batch;
    const int64_t *offsets; /* (steps + 1): the first row of each step. NULL for a dense batch. */
    ptrdiff_t inputs, hidden;
    ptrdiff_t outputs; /* The size of h: `hidden`, unless there is a projection. */

    const void *x;         /* (rows, inputs) */
    const void *weight_ih; /* (gates * hidden, inputs) */
    const void *weight_hh; /* (gates * hidden, outputs) */
    const void *weight_hr; /* (outputs, hidden), an LSTM's projection, or NULL */
    const void *h0;        /* (batch, outputs) */
    const void *c0;        /* (batch, hidden); LSTM only */

    /* Forward writes these and backward reads them. */
    void *y; /* (rows, outputs), with rows `y_stride` apart */
    ptrdiff_t y_stride;
    void *gates; /* (rows, gates * hidden), activated. NULL for a plain RNN, or to save nothing. */
    void *cells; /* (rows, hidden): an LSTM's c, or a GRU's W_hn h + b_hn. NULL as `gates`. */
} Recurrence;

/* A sequence without steps keeps its initial state. Scratch memory does not grow with `steps`. */
typedef struct {
    Recurrence layer;
    const void *bias_ih, *bias_hh; /* in   (gates * hidden), or NULL */
    void *h_n, *c_n;               /* out  like h0 and c0 */
} RecurrentForward;
DECLARE_KERNEL(recurrent_forward)

/* Changes nothing in `layer`, so it can run again. Any of the last six may be NULL to skip it. */
typedef struct {
    Recurrence layer;
    const void *d_y; /* in      like y, with the same stride; NULL stands for zeros */
    void *d_h, *d_c; /* in/out  the gradients of the final states, then of the initial ones */
    bool add_to_d_x; /* The other direction has written d_x already. */
    void *d_x;       /* out     like x */
    void *d_weight_ih, *d_weight_hh, *d_weight_hr, *d_bias_ih, *d_bias_hh;
} RecurrentBackward;
DECLARE_KERNEL(recurrent_backward)
