/* The layers of a frozen model, on float32 arrays in C order and generic/frozen_matrix.h's weights.
 *
 * Subnormal numbers count as zero. A row's result depends neither on the other rows nor on the
 * thread count. An int8 product is the same on every processor; frozen_operand.c says how it rounds
 * its input. */
#pragma once

#include "generic/frozen_matrix.h"
#include "generic/windows.h"
#include "kernels/recurrent.h"

enum { NO_ACTIVATION = -1, ACTIVATION_RELU };

/* out = f(sums + bias + residual), where f, `a` and `b` are as in activation.h. `bias` has a value
 * for each output, and `residual` is shaped as `out`. Both may be NULL. */
typedef struct {
    const float *bias, *residual;
    float *out;
    int activation;
    double a, b;
} Finish;

/* The sums are x (rows, inputs) times the transposed matrix.
 *
 * With `windows`, x is a batch of images of `channels` channels, a row is a window, and the inputs
 * are the channels of each tap in turn. The matrix must then not be int8. */
typedef struct {
    const FrozenMatrix *matrix;
    ptrdiff_t rows;
    const float *x;
    const Windows *windows;
    ptrdiff_t channels;
    Finish finish;
} FrozenProduct;
DECLARE_FROZEN_KERNEL(frozen_product)

/* A 3x3 convolution of stride 1 over two axes, by Winograd's F(side x side, 3x3) for a side of 2
 * or 4. The float32 matrix has the filters' (side + 2)^2 points: for each strip of the `channels`
 * outputs, a whole strip for each point. */
typedef struct {
    const FrozenMatrix *matrix;
    int side;
    const float *x;
    Windows windows;
    ptrdiff_t channels;
    Finish finish;
} FrozenWinograd;
DECLARE_FROZEN_KERNEL(frozen_winograd)

/* A recurrent matrix and its bias have all the gates of so many units, then those of the next. */
static inline ptrdiff_t unit_group(Cell cell) {
    return cell == CELL_LSTM ? FROZEN_STRIP / 2 : FROZEN_STRIP;
}

/* One direction of one recurrent layer, with the batch and the cells of recurrent.h. */
typedef struct {
    Cell cell;
    bool reverse;
    ptrdiff_t steps, batch;
    const int64_t *offsets;
    const FrozenMatrix *weight_ih, *weight_hh, *weight_hr; /* The last may be NULL. */
    const float *bias_ih, *bias_hh;                        /* May be NULL. */
    const float *x;
    float *h, *c; /* in/out  the first states, then the last */
    float *y;     /* out     (rows, size of h), with rows `y_stride` apart */
    ptrdiff_t y_stride;
} FrozenRecurrence;
DECLARE_FROZEN_KERNEL(frozen_recurrence)
