/* The tails of the error function and of the normal distribution, and their inverses, good to a
 * few units in the last place. Tables interpolate at Chebyshev nodes, lowest power first. */
#pragma once

#include "simd/log.h"
#include "simd/trig.h"

#define SQRT_HALF ((real)0.7071067811865476)
#define HALF_SQRT_PI ((real)0.886226925452758)

/* factor * exp(scale * x^2), for a scale of 1, -1 or -1/2. The square of x's upper half is exact,
 * and the rest is so small that a few terms give its exponential. */
INLINE vec times_exp_of_square(vec factor, real scale, vec x) {
    static const real terms[] = {1, 1.0 / 2, 1.0 / 6, 1.0 / 24, 1.0 / 120};
    x = vec_min(vec_splat(BY_PRECISION(15, 40)), vec_abs(x));
    vec upper = (vec)((uvec)x >> BY_PRECISION(12, 27) << BY_PRECISION(12, 27));
    vec rest = scale * (x - upper) * (x + upper);
    factor *= (real)1 + rest * POLYNOMIAL(terms, rest);
    return factor * vec_exp(scale * upper * upper);
}

/* exp(x^2) erfc(x) for x >= 0. `fit` is that times x + 1/2, in (x - 3) / (x + 3). */
INLINE vec scaled_tail(vec x) {
#if REAL_BITS == 32
    static const real fit[] = {6.265040282e-01f,  -6.781055003e-02f, -2.378107807e-02f,
                               6.482236046e-02f,  -5.963764068e-02f, 3.415659836e-02f,
                               -1.188177985e-02f, 1.253389336e-03f,  9.375301229e-04f,
                               -3.670410252e-04f, -4.626884563e-05f, 4.003727487e-05f};
#else
    static const real fit[] = {
        0.6265040291348648,      -0.0678105530622906,     -0.02378114717672456,
        0.06482257935138158,     -0.05963683170769489,    0.034154013671946565,
        -0.011885257458553993,   0.0012646959086853248,   0.0009443451721947271,
        -0.00038991614156301936, -5.2579858060880743e-05, 6.254970466653312e-05,
        2.474592091138033e-06,   -1.005037951890443e-05,  -3.653992970347862e-07,
        1.7364215072975777e-06,  1.7785706671697957e-07,  -3.0864858198546697e-07,
        -7.021386363835974e-08,  5.1260799273669116e-08,  2.0515837361438217e-08,
        -6.8723186358073055e-09, -4.102643608774431e-09,  5.717691359971212e-10,
        4.1866199009567823e-10,  -1.2604423279566171e-11};
#endif
    vec bounded = vec_min(vec_splat((real)1e30), x);
    return POLYNOMIAL(fit, (bounded - (real)3) / (bounded + (real)3)) / (x + (real)0.5);
}

INLINE vec vec_erfcx(vec x) {
    vec y = scaled_tail(vec_abs(x));
    if (any_lane((ivec)(x < (real)0)))
        y = vec_select(x < (real)0, times_exp_of_square(vec_splat(2), 1, x) - y, y);
    return vec_select(x == (real)0, vec_splat(1), y);
}

/* The slope of erfcx, whose value is y. Far out, the two terms of the formula would cancel. */
INLINE vec vec_erfcx_slope(vec x, vec y) {
    vec step = (real)-0.5 / (x * x), series = vec_splat(1);
    UNROLLED for (int k = BY_PRECISION(6, 14); k > 0; k--) {
        series = (real)1 + (real)(2 * k + 1) * step * series;
    }
    return vec_select(x > (real)10, step * series / HALF_SQRT_PI, x * y * 2 - 1 / HALF_SQRT_PI);
}

INLINE vec vec_erfc(vec x) {
    vec tail = times_exp_of_square(scaled_tail(vec_abs(x)), -1, x);
    return vec_select(x == (real)0, vec_splat(1), vec_select(x < (real)0, (real)2 - tail, tail));
}

/* exp(x^2 / 2) times the area under the normal density beyond |x|. */
INLINE vec scaled_area(vec x) {
    return (real)0.5 * vec_select(x == (real)0, vec_splat(1), scaled_tail(vec_abs(x) * SQRT_HALF));
}

INLINE vec vec_ndtr(vec x) {
    vec tail = times_exp_of_square(scaled_area(x), (real)-0.5, x);
    return vec_select(x > (real)0, (real)1 - tail, tail);
}

INLINE vec vec_log_ndtr(vec x) {
    vec area = scaled_area(x), right = vec_log1p(-times_exp_of_square(area, (real)-0.5, x));
    return vec_select(x > (real)0, right, vec_log(area) - (real)0.5 * x * x);
}

/* The normal density over the distribution function. */
INLINE vec vec_log_ndtr_slope(vec x) {
    const real peak = (real)0.3989422804014327;
    vec area = scaled_area(x), bell = times_exp_of_square(vec_splat(1), (real)-0.5, x);
    return vec_select(x > (real)0, peak * bell / ((real)1 - bell * area), peak / area);
}

/* erfinv(x), given `rest` = 1 - |x| without rounding. `fit` is erfinv(x) / x in w - 3.125, for
 * w = -log(1 - x^2) up to 6.25. Beyond that, Newton's method solves log erfc(y) = log rest. */
INLINE vec inverse_erf(vec x, vec rest) {
#if REAL_BITS == 32
    static const real fit[] = {1.653654563e+00f,  2.401581813e-01f, -6.033683153e-03f,
                               -7.406987085e-04f, 1.867594022e-04f, -1.388701970e-05f,
                               -1.379974284e-06f, 4.256627906e-07f, -2.565287674e-08f,
                               -4.607646507e-09f, 6.983680730e-10f};
#else
    static const real fit[] = {
        1.6536545626831027,      0.24015818242558834,    -0.006033670871426851,
        -0.0007407025341546431,  0.00018673420801981186, -1.3882523393957483e-05,
        -1.3654691758785656e-06, 4.23478816822246e-07,   -2.907039127564132e-08,
        -4.1126604371632185e-09, 1.051223377050429e-09,  -5.414303283919504e-11,
        -1.2978805369932565e-11, 2.6305268312595183e-12, -8.07192593899004e-14,
        -4.0020031087558496e-14, 6.521333511502239e-15,  -3.94018812230432e-17,
        -1.2215637192404172e-16, 1.5510787009902526e-17, 6.075050702072414e-19,
        -3.4734793888538036e-19, 1.999259988861535e-20,  3.194015548136271e-21,
        -3.5932028927020693e-22};
#endif
    vec w = -vec_log(rest * ((real)2 - rest)), y = x * POLYNOMIAL(fit, w - (real)3.125);
    ivec is_far = (ivec)(w > (real)6.25);
    if (!any_lane(is_far))
        return y;
    vec depth = -vec_log(rest);
    vec far = vec_sqrt(depth - (real)0.5 * vec_log((real)3.141592653589793 * depth));
    for (int step = 0; step < BY_PRECISION(2, 3); step++) {
        vec scaled = scaled_tail(far);
        far += (depth - far * far + vec_log(scaled)) * scaled * HALF_SQRT_PI;
    }
    far = vec_select(rest == (real)0, depth, far);
    return vec_select(is_far, (vec)((ivec)far | sign_bits(x)), y);
}

INLINE vec vec_erfinv(vec x) {
    return inverse_erf(x, (real)1 - vec_abs(x));
}

INLINE vec vec_ndtri(vec p) {
    return inverse_erf(p + p - (real)1, (real)2 * vec_min((real)1 - p, p)) * (2 * SQRT_HALF);
}
