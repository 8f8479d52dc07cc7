/* Picks rows of compactly stored pixels and widens them to float32, in one pass. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "runtime/kernel.h"

/*   x     in   (any, length) of uint8, or of float16 if `halves`; aligned, C order
 *   rows  in   (count,) rows of x
 *   y     out  (count, length) of float32, C order; not empty
 *
 * Every value is kept exactly. */
typedef struct {
    const void *x;
    const int64_t *rows;
    float *y;
    ptrdiff_t count, length;
    int halves;
} GatherPixels;

Status gather_pixel_rows(const void *arguments);
