/* The largest or the smallest value along an axis. */
#pragma once

#include <stdint.h>

#include "generic/stored.h"
#include "runtime/pool.h"

/* For each line of x, which is of `real` or narrower and has no size of zero:
 *
 *   values  out  (outer, inner) of `real`; NaN if the line has one
 *   places  out  (outer, inner); the first step that has the value
 *   ties    out  (outer, inner); how many steps have it, unless it is NaN */
typedef struct {
    Lines lines;
    Stored x;
    bool largest;
    void *values;
    int64_t *places, *ties;
} Extremes;
DECLARE_KERNEL(extremes)
