/* Sine, cosine and tangent, good to 3, 3 and 4 units in the last place. NaN and infinities give
 * NaN. */
#pragma once

#include <stdbool.h>

#include "simd/exp.h"

/* Up to here the count of quarter turns times each of the first parts of pi / 2 is exact. */
#define TRIG_LIMIT ((real)BY_PRECISION(8192, 1048576))

INLINE bool any_lane(ivec mask) {
#if defined(__AVX512F__)
    return _mm512_test_epi32_mask((__m512i)mask, (__m512i)mask) != 0;
#elif defined(X86)
    return X86(movemask)((vec)mask) != 0;
#else
    return vec_largest(vec_select(mask, vec_splat(1), vec_zero())) > 0;
#endif
}

/* An angle as quarter turns, in the low bits, and a rest within [-pi / 4, pi / 4]. */
typedef struct {
    uvec quarters;
    vec sine, cosine; /* Of the rest, by Taylor's series. */
} Turn;

INLINE Turn turn_of(vec x) {
#if REAL_BITS == 32
    static const real half_pi[] = {0x1.92p+0f, 0x1.fb4p-12f, 0x1.444p-24f, 0x1.68c234p-39f};
#else
    static const real half_pi[] = {0x1.921fb544p+0, 0x1.0b4611a6p-34, 0x1.3198a2ep-69,
                                   0x1.b839a252049c1p-104};
#endif
    static const real odd_terms[] = {
        -1.0 / 6,        1.0 / 120,        -1.0 / 5040,          1.0 / 362880,
        -1.0 / 39916800, 1.0 / 6227020800, -1.0 / 1307674368000, 1.0 / 355687428096000};
    static const real even_terms[] = {
        -1.0 / 2,       1.0 / 24,        -1.0 / 720,         1.0 / 40320,
        -1.0 / 3628800, 1.0 / 479001600, -1.0 / 87178291200, 1.0 / 20922789888000};
    vec rounded = x * (real)0.6366197723675814 + ROUNDER, n = rounded - ROUNDER, r = x;
    UNROLLED for (int part = 0; part < 4; part++) {
        r -= n * half_pi[part];
    }
    vec square = r * r;
    vec sine = r + r * square * vec_polynomial(odd_terms, BY_PRECISION(4, 8), square);
    vec cosine = (real)1 + square * vec_polynomial(even_terms, BY_PRECISION(5, 8), square);
    return (Turn){(uvec)rounded, sine, cosine};
}

/* y, with the C library's results where x is beyond the limit. */
INLINE vec exact_where_far(vec y, vec x, double (*function)(double)) {
    ivec far = (ivec)(vec_abs(x) > TRIG_LIMIT);
    if (__builtin_expect(any_lane(far), 0)) {
        for (int i = 0; i < LANES; i++) {
            if (far[i])
                y[i] = (real)function(x[i]);
        }
    }
    return y;
}

/* sin(x + quarters * pi / 2) for quarters of 0 or 1. */
INLINE vec shifted_sine(vec x, int quarters) {
    Turn turn = turn_of(x);
    uvec quadrant = turn.quarters + (lane_uint)quarters;
    vec y = vec_select(-(quadrant & 1), turn.cosine, turn.sine);
    y = (vec)((uvec)y ^ (quadrant >> 1 << (REAL_BITS - 1)));
    return exact_where_far(y, x, quarters ? cos : sin);
}

INLINE vec vec_sin(vec x) {
    return vec_select(x == (real)0, x, shifted_sine(x, 0));
}

INLINE vec vec_cos(vec x) {
    return shifted_sine(x, 1);
}

INLINE vec vec_tan(vec x) {
    Turn turn = turn_of(x);
    uvec is_odd = -(turn.quarters & 1);
    vec y =
        vec_select(is_odd, -turn.cosine, turn.sine) / vec_select(is_odd, turn.sine, turn.cosine);
    return vec_select(x == (real)0, x, exact_where_far(y, x, tan));
}
