/* The exponential and the functions built on it, good to a few units in the last place.
 * NaN gives NaN, and infinities give the limits. */
#pragma once

#include "simd/vec.h"

#define MANTISSA_BITS BY_PRECISION(23, 52)
#define EXPONENT_BIAS BY_PRECISION(127, 1023)

/* log(2) in two parts. The first has few bits, so its product with an exponent is exact. */
#define LN2_HIGH BY_PRECISION(0x1.62e4p-1f, 0x1.62e42fee00000p-1)
#define LN2_LOW BY_PRECISION(0x1.7f7d1cp-20f, 0x1.a39ef35793c76p-33)

/* Adding this rounds a small number to a whole one, and leaves it in the low bits. */
#define ROUNDER BY_PRECISION(0x1.8p23f, 0x1.8p52)

/* The sum of coefficients[k] x^k for k < count, a constant. Horner's rule in x^2, over pairs of
 * terms, halves the chain of operations that wait for each other. */
#define POLYNOMIAL(table, x) vec_polynomial(table, sizeof table / sizeof(real), x)
INLINE vec vec_polynomial(const real *coefficients, int count, vec x) {
    const int top = (count - 1) / 2 * 2;
    vec sum =
        count % 2 ? vec_splat(coefficients[top]) : coefficients[count - 1] * x + coefficients[top];
    UNROLLED for (int power = top - 2; power >= 0; power -= 2) {
        sum = sum * (x * x) + (coefficients[power + 1] * x + coefficients[power]);
    }
    return sum;
}

/* x * 2^n for whole n, up to twice the range of exponents. */
INLINE vec vec_scale(vec x, vec n) {
#if defined(__AVX512F__)
    return X86(scalef)(x, n);
#else
    /* Two factors, since 2^n alone may not be representable. */
    uvec biased = (uvec)(n + ROUNDER) - (uvec)vec_splat(ROUNDER) + 2 * EXPONENT_BIAS;
    uvec half = biased >> 1;
    return x * (vec)(half << MANTISSA_BITS) * (vec)((biased - half) << MANTISSA_BITS);
#endif
}

/* x * 2^n in fewer steps, for whole n from -EXPONENT_BIAS to EXPONENT_BIAS + 1. At those two
 * ends, 2^n may count as zero and as infinity. */
INLINE vec vec_scale_within_range(vec x, vec n) {
#if defined(__AVX512F__)
    return X86(scalef)(x, n);
#else
    return x * (vec)((uvec)(n + (ROUNDER + EXPONENT_BIAS)) << MANTISSA_BITS);
#endif
}

/* Splits x into n log(2) + r with |r| <= log(2) / 2, and returns exp(r) - 1 by Taylor's series. */
INLINE vec reduced_expm1(vec x, vec *n) {
    static const real inverse_factorials[] = {1.0,
                                              1.0,
                                              1.0 / 2,
                                              1.0 / 6,
                                              1.0 / 24,
                                              1.0 / 120,
                                              1.0 / 720,
                                              1.0 / 5040,
                                              1.0 / 40320,
                                              1.0 / 362880,
                                              1.0 / 3628800,
                                              1.0 / 39916800,
                                              1.0 / 479001600,
                                              1.0 / 6227020800};
    enum { DEGREE = BY_PRECISION(7, 13) };
    *n = (x * (real)1.4426950408889634 + ROUNDER) - ROUNDER;
    vec r = (x - *n * LN2_HIGH) - *n * LN2_LOW;
    return vec_polynomial(inverse_factorials + 2, DEGREE - 1, r) * (r * r) + r;
}

INLINE vec vec_exp(vec x) {
    /* Beyond these bounds the result is zero or infinite anyway. */
    x = vec_max(vec_splat(BY_PRECISION(-105, -747)), vec_min(vec_splat(BY_PRECISION(89, 710)), x));
    vec n, fraction = reduced_expm1(x, &n);
    return vec_scale(fraction + (real)1, n);
}

/* A quicker exp. Results near the smallest normal number may be zero, and near the largest
 * infinite. */
INLINE vec vec_exp_flushing(vec x) {
#if defined(__AVX512F__)
    return vec_exp(x);
#else
    x = vec_max(vec_splat(BY_PRECISION(-88, -709)), vec_min(vec_splat(BY_PRECISION(89, 710)), x));
    vec n, fraction = reduced_expm1(x, &n);
    return vec_scale_within_range(fraction + (real)1, n);
#endif
}

/* exp(x) - 1, which keeps its precision near zero. */
INLINE vec vec_expm1(vec x) {
    vec bounded = vec_max(vec_splat(-40), vec_min(vec_splat(BY_PRECISION(89, 710)), x));
    vec n, fraction = reduced_expm1(bounded, &n);
    /* Half the result, since 2^n alone may overflow. */
    vec half = vec_scale(vec_splat((real)0.5), n);
    vec y = (half * fraction + (half - (real)0.5)) * (real)2;
    return vec_select(n == (real)0, (vec)((ivec)fraction | sign_bits(x)), y);
}

/* Results below the smallest normal number may come out as zero. */
INLINE vec vec_sigmoid(vec x) {
    return (real)1 / ((real)1 + vec_exp_flushing(-x));
}

/* tanh |x| = m / (m + 2) with m = exp(2 |x|) - 1, which keeps its precision near zero. */
INLINE vec vec_tanh(vec x) {
    vec size = vec_min(vec_splat(BY_PRECISION(10, 20)), vec_abs(x));
    vec n, fraction = reduced_expm1(size + size, &n);
    vec power = vec_scale_within_range(vec_splat(1), n);
    vec m = power * fraction + (power - (real)1);
    return (vec)((ivec)(m / (m + (real)2)) | sign_bits(x));
}

/* (exp |x| - 1) / 4, which is finite wherever sinh and cosh are. */
INLINE vec quarter_expm1(vec x) {
    vec n, fraction =
               reduced_expm1(vec_min(vec_splat((real)BY_PRECISION(89.6, 710.6)), vec_abs(x)), &n);
    vec quarter = vec_scale(vec_splat((real)0.25), n);
    return quarter * fraction + (quarter - (real)0.25);
}

INLINE vec vec_sinh(vec x) {
    vec m = quarter_expm1(x), size = (m + m) + m / (m + (real)0.25) * (real)0.5;
    return vec_select(vec_abs(x) < (real)1e-10, x, (vec)((ivec)size | sign_bits(x)));
}

INLINE vec vec_cosh(vec x) {
    vec quarter = quarter_expm1(x) + (real)0.25;
    return (quarter + quarter) + (real)0.125 / quarter;
}
