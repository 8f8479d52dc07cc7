/* Reading and writing at integer positions along one axis of a table. */
#pragma once

#include "generic/walk.h"

typedef enum { ALONG_READ, ALONG_WRITE, ALONG_ADD, ALONG_MAX, ALONG_MIN } AlongOp;

/* The simplified walk has three arrays: the values, their positions and the table, whose stride
 * along the axis is `steps[2]` instead. Reading walks over all axes, with a `count` of one. Other
 * ops leave the axis out, and take its `count` steps in order, so threads never meet.
 *
 * Reading and writing move items of 1, 2, 4, 8 or 16 bytes. The others take float32 or float64, or
 * with `is_whole` int64, and keep a NaN. A position outside [0, size) is skipped, and reported.
 *
 * Positions are int64, or int32 if `is_short`. A fourth array, if any, gets them as int32. */
typedef struct {
    Walk walk;
    ptrdiff_t count, steps[WALK_ARRAYS], size, item;
    AlongOp op;
    bool is_whole, is_short;
    int *found_outside;
} Along;
Status move_along(const void *arguments);
