/* Dropout of single values. */
#pragma once

#include <stdint.h>

#include "runtime/pool.h"

/* out[i] = dropped ? x[i] * 0 + fill : x[i] * scale + shift
 *
 *   x     in   (count), contiguous
 *   gate  in   (count), contiguous, or NULL; x[i] counts as zero where gate[i] <= 0
 *   out   out  (count), contiguous; may be x or gate
 *
 * A value is dropped with `probability`, from 0 to 1. The choice depends on `key` and i alone, so
 * a second call drops the same values, and the gradient needs no stored mask. */
typedef struct {
    ptrdiff_t count;
    const void *x, *gate;
    void *out;
    uint64_t key;
    double probability, scale, shift, fill;
} Dropout;
DECLARE_KERNEL(dropout)
