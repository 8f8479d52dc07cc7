/* The gates of each recurrent cell and their gradients, for a run of one row's hidden units. */
#pragma once

#include "kernels/recurrent.h"
#include "simd/vec.h"

/* Every pointer is to the first of `units` units. */
typedef struct {
    ptrdiff_t units;
    const real *from_x, *from_h; /* The two products with their biases; gates `units` apart. */
    const real *h_before;        /* GRU */
    real *c;                     /* LSTM: updated in place. */
    real *h;
    real *gates, *cell; /* What backward needs, as in Recurrence, or NULL. */
    ptrdiff_t gate_stride;
    bool fetch_next; /* Loads the next row of `gates` and `cell` ahead. Needs all the units. */
} CellForward;

#define cell_forward KERNEL(cell_forward)
void cell_forward(Cell cell, const CellForward *row);

typedef struct {
    ptrdiff_t units, gate_stride;
    const real *gates, *cell; /* As saved by forward. */
    const real *h, *h_before; /* Plain RNN; GRU */
    const real *c_before;     /* LSTM */
    const real *d_y;          /* Added to d_h, or NULL. */
    real *d_h; /* A GRU leaves here the part of the gradient that bypasses the gates. */
    real *d_c; /* LSTM: updated in place. */
    real *d_from_x, *d_from_h; /* Only a GRU writes d_from_h; for the others the two are equal. */
    /* The strides of `d_y` and of `d_from_x`. Unless the second is 0, the next row is loaded ahead,
     * as in forward. */
    ptrdiff_t y_stride, d_gate_stride;
    real *unprojected; /* An LSTM writes its h before the projection here, if not NULL. */
} CellBackward;

#define cell_backward KERNEL(cell_backward)
void cell_backward(Cell cell, const CellBackward *row);
