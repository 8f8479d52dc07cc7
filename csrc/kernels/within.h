/* The test by which an op learns that its fast path has left the range of its precision. */
#pragma once

#include "runtime/kernel.h"

/* *holds = whether each of `count` values, `step` apart, is finite and lies in [low, high]. */
typedef struct {
    const void *x;
    ptrdiff_t count, step;
    double low, high;
    int *holds;
} Within;
DECLARE_KERNEL(within)
