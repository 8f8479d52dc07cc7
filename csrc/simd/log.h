/* Logarithms, good to 2 units in the last place. Zero gives -inf; NaN and negatives give NaN. */
#pragma once

#include <float.h>

#include "simd/exp.h"

/* Splits a positive x into 2^n (1 + f) with 1 + f in about [sqrt(1/2), sqrt(2)), and returns f. */
INLINE vec split_exponent(vec x, vec *n) {
#if defined(__AVX512F__)
    vec mantissa = X86(getmant)(x, _MM_MANT_NORM_1_2, _MM_MANT_SIGN_zero);
    vec carry = X86(getexp)(mantissa * (real)1.4142135623730951);
    *n = X86(getexp)(x) + carry;
    return X86(scalef)(mantissa, -carry) - (real)1;
#else
    ivec subnormal = (ivec)(x < BY_PRECISION(FLT_MIN, DBL_MIN));
    uvec bits = (uvec)vec_select(subnormal, x * (real)0x1p60, x);
    /* The offset moves the step between exponents from 1 to sqrt(1/2). */
    uvec lowest = (uvec)vec_splat((real)0.7071067811865476);
    bits += (uvec)vec_splat(1) - lowest;
    *n = (vec)((bits >> MANTISSA_BITS) + (uvec)vec_splat(ROUNDER)) - (ROUNDER + EXPONENT_BIAS);
    *n -= vec_select(subnormal, vec_splat(60), vec_zero());
    return (vec)((bits & (((lane_uint)1 << MANTISSA_BITS) - 1)) + lowest) - (real)1;
#endif
}

/* log(1 + f) - f. With s = f / (2 + f), log(1 + f) = 2 atanh(s), whose series is short. */
INLINE vec log_beyond_linear(vec f) {
    static const real atanh_terms[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                                       2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
    /* 2 s = f - s f, which leaves f, an exact number, as the leading term. */
    vec s = f / (f + (real)2), square = s * s;
    return s * (square * vec_polynomial(atanh_terms, BY_PRECISION(4, 10), square) - f);
}

/* A logarithm y of x, set right where x is not a positive finite number. */
INLINE vec with_special_logs(vec y, vec x) {
#if defined(__AVX512F__)
    /* The table's digits, from the right: two kinds of NaN, 0, 1, -inf, inf, negative, positive. */
    return X86(fixupimm)(y, x, (__m512i)((ivec){0} + 0x03530422), 0);
#else
    y = vec_select(x < (real)INFINITY, y, x);
    y = vec_select(x == (real)0, vec_splat(-INFINITY), y);
    return vec_select(x < (real)0, vec_splat(NAN), y);
#endif
}

INLINE vec vec_log(vec x) {
    vec n, f = split_exponent(x, &n);
    return with_special_logs(n * LN2_HIGH + (f + (log_beyond_linear(f) + n * LN2_LOW)), x);
}

/* Exact for powers of two. */
INLINE vec vec_log2(vec x) {
    vec n, f = split_exponent(x, &n);
    return with_special_logs(
        n + (f + (f * (real)0.44269504088896344 + log_beyond_linear(f) * (real)1.4426950408889634)),
        x);
}

/* log(1 + x), corrected to first order for the rounding of 1 + x. */
INLINE vec vec_log1p(vec x) {
    vec sum = x + (real)1, correction = (x - (sum - (real)1)) / sum;
    vec y = vec_log(sum) + vec_select(correction == correction, correction, vec_zero());
    return vec_select(x == (real)0, x, y);
}

/* log(p / (1 - p)), from the nearer end, where 1 - p is exact. log1p keeps the digits near 1 / 2.
 */
INLINE vec vec_logit(vec p) {
    vec near = vec_select(p > (real)0.5, (real)1 - p, p);
    /* The odds against a tiny chance would overflow, so it is scaled up by 2^60. */
    ivec is_tiny = (ivec)(near < (real)0x1p-120);
    near = vec_select(is_tiny, vec_abs(near) * (real)0x1p60, near);
    vec size = vec_log1p(((real)1 - (near + near)) / near);
    size += vec_select(is_tiny, vec_splat((real)41.58883083359672), vec_zero());
    return vec_select((p < (real)0) | (p > (real)1), vec_splat(NAN),
                      vec_select(p < (real)0.5, -size, size));
}
