/* Regions of interest: boxes on images, each reduced to a grid of bins. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/kernel.h"

enum { MAX_ROI_SAMPLES = 16 };

/*   maps     (images, height, width, channels) of `real`, C order; only `images` may be zero
 *   bins     (count, rows, cols, channels) of `real`, C order; only `count` may be zero
 *   boxes    in  (count, 4), finite, as left, top, right, bottom; pixel i spans i to i + 1
 *   owners   in  (count,), the image of each box
 *   choices  as `bins`: each maximum's pixel within its image. Only for pooling, whose forward pass
 *            writes them unless they are NULL
 *
 * With `samples` from 1 to MAX_ROI_SAMPLES, a bin is the mean of that many squared evenly spread
 * bilinear samples (RoIAlign). A sample takes the nearest edge's value up to half a pixel outside
 * the image, and is zero beyond.
 *
 * With `samples` zero, the pixels that the box touches, or else the nearest one, are divided as in
 * adaptive pooling, and a bin is their maximum (RoI pooling). The first maximum or NaN is chosen.
 *
 * The forward pass writes `bins`. The backward pass reads their gradient and writes that of `maps`,
 * where one thread sums each pixel in the order of the boxes. */
typedef struct {
    ptrdiff_t images, height, width, channels, count, rows, cols, samples;
    const double *boxes;
    const int64_t *owners;
    void *maps, *bins;
    int32_t *choices;
} Rois;
DECLARE_KERNEL(rois)
DECLARE_KERNEL(rois_backward)
