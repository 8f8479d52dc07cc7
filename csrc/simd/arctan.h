/* The inverse trigonometric functions, good to 4 units in the last place. NaN gives NaN. */
#pragma once

#include "simd/exp.h"

#define QUARTER_PI ((real)0.7853981633974483)
/* What that lacks of the true value. */
#define QUARTER_PI_LOW ((real)BY_PRECISION(-2.1855695e-8, 3.061616997868383e-17))

/* The angle of the point (x, y), with C's results for zeros and infinities. */
INLINE vec vec_arctan2(vec y, vec x) {
    static const real odd_terms[] = {-1.0 / 3,  1.0 / 5,   -1.0 / 7,  1.0 / 9,   -1.0 / 11,
                                     1.0 / 13,  -1.0 / 15, 1.0 / 17,  -1.0 / 19, 1.0 / 21,
                                     -1.0 / 23, 1.0 / 25,  -1.0 / 27, 1.0 / 29,  -1.0 / 31,
                                     1.0 / 33,  -1.0 / 35, 1.0 / 37,  -1.0 / 39, 1.0 / 41};
    ivec is_steep = (ivec)(vec_abs(y) > vec_abs(x));
    vec low = vec_abs(vec_select(is_steep, x, y)), high = vec_abs(vec_select(is_steep, y, x));
    vec shrink = vec_select(low > (real)1, vec_splat((real)0.5), vec_splat(1)); /* For the sum. */
    low *= shrink, high *= shrink;

    /* Past half an eighth of a turn, measure from the diagonal. That keeps Taylor's series short.
     */
    ivec is_equal = (ivec)(low == high);
    ivec from_diagonal =
        (ivec)(low > high * (real)0.41421356237309503) | (is_equal & (ivec)(low > (real)0));
    vec t =
        vec_select(from_diagonal, low - high, low) / vec_select(from_diagonal, low + high, high);
    t = vec_select(is_equal, vec_zero(), t);
    vec rest = t + t * (t * t) * vec_polynomial(odd_terms, BY_PRECISION(8, 20), t * t);

    ivec is_left = (ivec)((uvec){0} - ((uvec)x >> (REAL_BITS - 1)));
    vec eighths = vec_select(from_diagonal, vec_splat(1), vec_zero());
    eighths = vec_select(is_steep, (real)2 - eighths, eighths);
    eighths = vec_select(is_left, (real)4 - eighths, eighths);
    rest = vec_select(is_steep ^ is_left, -rest, rest);
    vec angle = eighths * QUARTER_PI + (eighths * QUARTER_PI_LOW + rest);
    return (vec)((ivec)vec_abs(angle) | sign_bits(y));
}

/* sqrt(1 - x^2), without cancellation near 1. */
INLINE vec other_leg(vec x) {
    return vec_sqrt(((real)1 - x) * ((real)1 + x));
}

INLINE vec vec_arctan(vec x) {
    return vec_arctan2(x, vec_splat(1));
}

INLINE vec vec_arcsin(vec x) {
    return vec_arctan2(x, other_leg(x));
}

INLINE vec vec_arccos(vec x) {
    return vec_arctan2(other_leg(x), x);
}
