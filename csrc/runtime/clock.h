/* Monotonic time in nanoseconds. The including file defines _GNU_SOURCE. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)

static inline int64_t read_clock(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

static inline int64_t exact_time(void) {
    return read_clock(CLOCK_MONOTONIC);
}

/* Up to 10 ms behind, and several times quicker to read. */
static inline int64_t coarse_time(void) {
#if defined(CLOCK_MONOTONIC_COARSE)
    return read_clock(CLOCK_MONOTONIC_COARSE);
#else
    return exact_time();
#endif
}
