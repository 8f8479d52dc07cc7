/* Reading a long run of values from front to back. */
#pragma once

#include "simd/vec.h"

/* The processor's own prefetching starts over at each page. Asking for the values ahead gained
 * about a tenth on tensors in memory, at distances from 512 to 2048 bytes. */
enum { STREAM_AHEAD_BYTES = 1536 };

/* `vec_load_part`, for a loop that will go on to read what follows. */
INLINE vec stream_load(const real *from, ptrdiff_t count) {
    prefetch_near((const char *)from + STREAM_AHEAD_BYTES);
    return vec_load_part(from, count);
}
