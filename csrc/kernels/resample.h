/* Separable resampling: each output row or column is a weighted sum of a few input ones. Every
 * interpolation mode is such a sum, and so is its gradient, with the taps transposed. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/kernel.h"

/* A sparse matrix. Output i sums weights[t] * input[sources[t]] for starts[i] <= t < starts[i + 1],
 * and is zero if that range is empty. */
typedef struct {
    ptrdiff_t outputs;
    const int64_t *starts, *sources;
    const void *weights; /* of `real` */
} Taps;

/*   x  in   (images, height, width, channels) of `real`, C order
 *   y  out  (images, rows.outputs, cols.outputs, channels), C order; not empty
 *
 * Channels-first images are images of one channel. With cols.starts NULL the columns stay as they
 * are, and cols.outputs is the width. One thread sums each value, in the order of the taps. */
typedef struct {
    const void *x;
    void *y;
    ptrdiff_t images, height, width, channels;
    Taps rows, cols;
} Resample;
DECLARE_KERNEL(resample)
