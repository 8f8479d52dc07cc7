/* Reads each image of a batch through an affine map of its own, at the nearest pixels. */
#pragma once

#include <stddef.h>

#include "runtime/kernel.h"

/* One coordinate of the source of pixel (row, col): start + per_col * col + per_row * row. */
typedef struct {
    double start, per_col, per_row;
} WarpAxis;

/*   x     in   (images, channels, height, width) items, C order; not empty
 *   maps  in   two per image: for the source's column, then for its row
 *   y     out  like x, and must not overlap it; comes filled with what lies outside an image
 *
 * Ties round to even, and NaN lies outside. Items are opaque and need no alignment. */
typedef struct {
    const char *x;
    const WarpAxis *maps;
    char *y;
    ptrdiff_t images, channels, height, width, item_size;
} Warp;

Status warp_images(const void *arguments);
