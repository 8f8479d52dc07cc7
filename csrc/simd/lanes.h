/* Multiplying by one lane of a register, which NEON does at no cost. */
#pragma once

#include "simd/vec.h"

#if defined(__aarch64__) && REAL_BITS == 32
#define MULTIPLIES_BY_LANE true

/* sum + a[lane] * b, for a constant lane. In C, compilers would load that lane by itself. */
INLINE vec vec_accumulate_lane(vec sum, vec a, int lane, vec b) {
#define BY_LANE(n)                                                                                 \
    if (lane == n)                                                                                 \
    __asm__ volatile("fmla %0.4s, %2.4s, %1.s[" #n "]" : "+w"(sum) : "w"(a), "w"(b))
    BY_LANE(0);
    BY_LANE(1);
    BY_LANE(2);
    BY_LANE(3);
#undef BY_LANE
    return sum;
}
#else
#define MULTIPLIES_BY_LANE false

INLINE vec vec_accumulate_lane(vec sum, vec a, int lane, vec b) {
    return vec_accumulate(sum, vec_splat(a[lane]), b);
}
#endif
