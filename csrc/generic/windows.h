/* The geometry of a window that slides over images, for convolution and pooling.
 *
 * Images are channels-last, (batch, depth, height, width, channels) in C order. Those with fewer
 * axes have leading ones of size 1. A pixel's number counts from the start of the batch. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/sizes.h"

enum { SPATIAL_AXES = 3 };

/* Tap t of output position o lies on input position o * stride + t * dilation - padding.
 * All but `padding` are at least 1. Any output size is safe: what lies outside is padding. */
typedef struct {
    ptrdiff_t input, output, kernel, stride, dilation, padding;
} WindowAxis;

typedef struct {
    ptrdiff_t batch;
    WindowAxis axes[SPATIAL_AXES];
} Windows;

/* The j in [0, taps) for which start + j * reach lies in [0, size). If none do, it is [0, 0). */
static inline Range taps_inside(ptrdiff_t start, ptrdiff_t reach, ptrdiff_t taps, ptrdiff_t size) {
    ptrdiff_t begin = start >= 0 ? 0 : divide_up(-start, reach);
    ptrdiff_t end = start + (taps - 1) * reach < size ? taps : divide_up(size - start, reach);
    return begin < end ? (Range){begin, end} : (Range){0, 0};
}
