/* Cuts a window of its own out of each image of a batch, mirrored or not. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/kernel.h"

/* A window may reach beyond its image, or miss it. */
typedef struct {
    int64_t top, left, flip_rows, flip_cols;
} CropWindow;

/*   x        in   (images, channels, height, width) items, C order
 *   windows  in   one per image; |top| and |left| below 2^62
 *   fill     in   one item, for whatever lies outside the image
 *   y        out  (images, channels, out_height, out_width) items, C order; not empty
 *
 * Items are opaque and need no alignment. */
typedef struct {
    const char *x, *fill;
    const CropWindow *windows;
    char *y;
    ptrdiff_t images, channels, height, width, out_height, out_width, item_size;
} Crop;

Status crop_images(const void *arguments);
