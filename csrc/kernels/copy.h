/* Copies between any two layouts. */
#pragma once

#include "generic/walk.h"

typedef enum {
    FROM_SAME,
    FROM_OTHER_FLOAT,
    FROM_UINT8,
    FROM_BOOL,
    FROM_INT64,
    FROM_HALF,
    TO_HALF,
    HALF_TO_HALF,
} CopySource;

/* Array 0 of the simplified walk, of `real` or float16, = array 1. They must not overlap.
 *
 * FROM_SAME moves bits, so it serves any type of that size. It is fast when the target's rows
 * are contiguous, and the source is contiguous along its rows or its columns, or constant. */
typedef struct {
    Walk walk;
    CopySource source;
} StridedCopy;
DECLARE_KERNEL(strided_copy)
