/* The error function, good to 2 units in the last place. NaN gives NaN. */
#pragma once

#include "simd/exp.h"

/* Least-squares fits at Chebyshev nodes, lowest power first. `near_zero` is erf(x) / x - 1 in x^2,
 * for |x| <= 1. `tail` is log erfc(1 + t) in t, weighted by erfc, up to where erf rounds to 1. */
INLINE vec vec_erf(vec x) {
#if REAL_BITS == 32
    static const real near_zero[] = {1.283791659e-01f,  -3.761262690e-01f, 1.128359746e-01f,
                                     -2.685432880e-02f, 5.189311943e-03f,  -8.018854993e-04f,
                                     7.882497110e-05f};
    static const real tail[] = {-1.849605516e+00f, -2.638966857e+00f, -8.431177975e-01f,
                                -4.150305348e-02f, 9.895253012e-03f,  -1.829635692e-03f,
                                1.865517096e-04f};
#else
    static const real near_zero[] = {
        0.12837916709551256,     -0.37612638903183543,    0.1128379167094513,
        -0.026866170643256995,   0.005223977607269946,    -0.0008548325982543225,
        0.00012055295112667001,  -1.4924740785377576e-05, 1.6447471190594618e-06,
        -1.6208829856810202e-07, 1.3721520406351094e-08,  -7.798543850549947e-10};
    static const real tail[] = {
        -1.8496055099332482,     -2.6389675142347744,     -0.8431072563594868,
        -0.04156109802356125,    0.010033825163216803,    -0.001977901117529822,
        0.00023731604488850123,  2.6297375124214334e-05,  -2.720095113932413e-05,
        9.67405896444351e-06,    -2.134585285128484e-06,  2.0671940943277644e-07,
        5.7010203325599016e-08,  -3.3013941449174867e-08, 8.419664887250823e-09,
        -1.3019201033622317e-09, 1.1756291244225365e-10,  -4.7841387941070134e-12};
#endif
    vec size = vec_min(vec_splat(BY_PRECISION(4, 6)), vec_abs(x));
    vec small = size + size * POLYNOMIAL(near_zero, size * size);
    vec n, fraction = reduced_expm1(POLYNOMIAL(tail, vec_max(vec_zero(), size - (real)1)), &n);
    vec large = (real)1 - vec_scale(fraction + (real)1, n);
    return (vec)((ivec)vec_select(size > (real)1, large, small) | sign_bits(x));
}

/* The standard normal distribution function, and in `density` its slope. In float32 the two share
 * one exponential, and results near the smallest normal number may be zero. */
INLINE vec vec_normal_distribution(vec x, vec *density) {
    const real peak = (real)0.3989422804014327;
#if REAL_BITS == 32
    /* With t = 1 / (1 + 5 |x| / 16) and s = 1 - t, the area beyond |x| is exp(-x^2 / 2) times
     * t (1 / 2 + s q(s)). This is q, fitted to a relative error of 2.3e-7 for |x| <= 13. */
    static const real q[] = {-7.766258688e-01f, 5.070985330e-01f,  -1.090232513e-02f,
                             -1.045886977e-01f, -6.524882362e-02f, 1.096197869e-01f,
                             -3.468357900e-02f};
    vec size = vec_min(vec_splat(15), vec_abs(x)), bell = vec_exp_flushing(-0.5f * size * size);
    vec t = 1 / (1 + 0.3125f * size), s = 0.3125f * size * t;
    vec beyond = bell * t * (0.5f + s * POLYNOMIAL(q, s));
    *density = peak * bell;
    return vec_select(x > 0, 1 - beyond, beyond);
#else
    *density = peak * vec_exp(-0.5 * x * x);
    return 0.5 + 0.5 * vec_erf(x * 0.7071067811865476);
#endif
}
