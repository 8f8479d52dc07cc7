/* Sums that threads share by cutting the terms into chunks. The shapes alone fix the chunks, and
 * their sums are added in order, so the thread count cannot change the total. */
#pragma once

#include "runtime/pool.h"
#include "simd/vec.h"

/* The largest power of two that is at most `limit`, which most thread counts divide; at least 1. */
static inline ptrdiff_t chunk_count(ptrdiff_t limit) {
    ptrdiff_t chunks = 1;
    while (2 * chunks <= limit)
        chunks *= 2;
    return chunks;
}

/* total[i] = the sum over chunks c of partials[c * size + i]. `total` may be `partials`. */
#define add_partial_sums KERNEL(add_partial_sums)
void add_partial_sums(real *total, const real *partials, ptrdiff_t chunks, ptrdiff_t size);
