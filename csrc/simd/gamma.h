/* The logarithm of the gamma function and two of its derivatives, good to a few units in the last
 * place. For x < 0 that holds beside the terms of the reflection formula, not near its zeros.
 * Tables named `fit` interpolate at Chebyshev nodes, lowest power first. */
#pragma once

#include "simd/log.h"
#include "simd/trig.h"

#define HALF_TURN ((real)3.141592653589793)
/* From here on, the asymptotic series are exact to the last place. */
#define ASYMPTOTIC ((real)8)

/* x less the nearest whole number, for x >= 0. */
INLINE vec off_whole(vec x) {
    const real all_whole = BY_PRECISION(0x1p23f, 0x1p52);
    return x - vec_select(x < all_whole, (x + all_whole) - all_whole, x);
}

/* `fit` is lgamma(2 + z) / z for |z| <= 1/2. Whole steps lead there, and collect in `factors`. */
INLINE vec vec_lgamma(vec x) {
#if REAL_BITS == 32
    static const real fit[] = {4.227843351e-01f,  3.224670180e-01f,  -6.735229409e-02f,
                               2.058162544e-02f,  -7.385920885e-03f, 2.878868684e-03f,
                               -1.187484814e-03f, 5.702512503e-04f,  -2.505620215e-04f};
#else
    static const real fit[] = {
        0.42278433509846713,    0.32246703342411326,     -0.0673523010531981,
        0.02058080842778038,    -0.0073855510286719986,  0.002890510331034267,
        -0.0011927539118428156, 0.0005096695154115458,   -0.00022315475400520507,
        9.945767355819498e-05,  -4.49263133791557e-05,   2.0505590755833454e-05,
        -9.438715099211532e-06, 4.38470440459836e-06,    -2.0439048107029907e-06,
        9.200527894968101e-07,  -4.3252393445604814e-07, 2.78740805211359e-07,
        -1.3219945666117874e-07};
#endif
    static const real stirling[] = {1.0 / 12,   -1.0 / 360,      1.0 / 1260, -1.0 / 1680,
                                    1.0 / 1188, -691.0 / 360360, 1.0 / 156,  -3617.0 / 122400};
    ivec is_reflected = (ivec)(x < (real)-0.5);
    vec size = vec_select(is_reflected, -x, x), factors = vec_splat(1);
    UNROLLED for (int k = 1; k <= 6; k++) {
        factors = vec_select(size >= (real)(k + 1.5), factors * (size - (real)k), factors);
    }
    vec z = size - ((size + ROUNDER) - ROUNDER);
    /* At a tie, the step that rounding has not taken. */
    z = vec_select(z == (real)0.5, -z, z);
    vec whole = size - z;
    factors = vec_select(whole == (real)1, size, factors);
    factors = vec_select(whole == (real)0, vec_abs(size + size * size), factors);
    vec logs = vec_log(vec_select(size < ASYMPTOTIC, factors, size)), inverse = (real)1 / size;
    vec near = z * POLYNOMIAL(fit, z) + vec_select(whole < (real)2, -logs, logs);
    vec rest = inverse * vec_polynomial(stirling, BY_PRECISION(3, 8), inverse * inverse);
    vec far = (size - (real)0.5) * (logs - (real)1) + ((real)0.4189385332046727 + rest);
    vec y = vec_select(size < ASYMPTOTIC, near, far);
    if (any_lane(is_reflected)) {
        vec sine = vec_abs(vec_sin(HALF_TURN * off_whole(size)));
        vec reflected = -vec_log(size * sine * (1 / HALF_TURN)) - y;
        y = vec_select(is_reflected, vec_select(sine > (real)0, reflected, vec_splat(INFINITY)), y);
    }
    return y;
}

/* `fit` is y digamma(y) / (y - root) in y - 3/2, for y from 1 to 2. */
INLINE vec vec_digamma(vec x) {
#if REAL_BITS == 32
    static const real fit[] = {1.426583818e+00f,  3.156147426e-01f,  -6.281417976e-02f,
                               1.793528936e-02f,  -5.912202622e-03f, 2.101755425e-03f,
                               -8.415318993e-04f, 3.208627197e-04f};
#else
    static const real fit[] = {
        1.4265838140477494,     0.315614744109642,       -0.06281369492028008,
        0.017935099659936202,   -0.005921836374555441,   0.002105524543932196,
        -0.0007808823636548008, 0.0002971387135965835,   -0.00011492419795785276,
        4.4924967963555466e-05, -1.7687223169837115e-05, 7.00085274570018e-06,
        -2.778815077217573e-06, 1.0900440594791301e-06,  -4.343344704424389e-07,
        2.086174950945902e-07,  -8.330017764155427e-08};
#endif
    static const real series[] = {1.0 / 12,   -1.0 / 120,     1.0 / 252,
                                  -1.0 / 240, 1.0 / 132,      -691.0 / 32760,
                                  1.0 / 12,   -3617.0 / 8160, 43867.0 / 14364};
    const real root = BY_PRECISION(1.4616321325302124f, 1.4616321449683622),
               root_rest = BY_PRECISION(1.243814994e-08f, 9.549995429965697e-17);
    vec size = vec_abs(x), inverse = (real)1 / size, square = inverse * inverse;
    /* The steps down add up reciprocals, kept as one fraction. */
    vec y = vec_select(size < (real)1, size + (real)1, size), above = vec_zero(),
        below = vec_splat(1);
    UNROLLED for (int step = 0; step < 6; step++) {
        ivec is_high = (ivec)(y > (real)2);
        y = vec_select(is_high, y - (real)1, y);
        above = vec_select(is_high, above * y + below, above);
        below = vec_select(is_high, below * y, below);
    }
    vec near = (y - root - root_rest) * POLYNOMIAL(fit, y - (real)1.5);
    near = (near * below + above * y) / (below * y);
    near -= vec_select(size < (real)1, inverse, vec_zero());
    vec far = vec_log(size) -
              ((real)0.5 * inverse + square * vec_polynomial(series, BY_PRECISION(3, 9), square));
    vec result = vec_select(size < ASYMPTOTIC, near, far);
    if (any_lane((ivec)(x <= (real)0))) {
        vec angle = HALF_TURN * off_whole(size);
        vec pole = HALF_TURN * vec_cos(angle) / vec_sin(angle);
        pole = vec_select(angle == (real)0, vec_splat(NAN), pole);
        result = vec_select(x < (real)0, result + inverse + pole, result);
        /* So near zero, only the pole counts. */
        result = vec_select(size < (real)1e-20, (real)-1 / x, result);
    }
    return result;
}

INLINE vec vec_trigamma(vec x) {
    static const real bernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                     5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
    enum { STEPS = BY_PRECISION(5, 10) };
    vec size = vec_select(x < (real)0, (real)1 - x, x), inverse = (real)1 / (size + (real)STEPS);
    vec square = inverse * inverse;
    vec y = inverse +
            square * ((real)0.5 + inverse * vec_polynomial(bernoulli, BY_PRECISION(4, 8), square));
    UNROLLED for (int k = STEPS - 1; k >= 0; k--) {
        y += (real)1 / ((size + (real)k) * (size + (real)k));
    }
    if (any_lane((ivec)(x < (real)0))) {
        vec pole = HALF_TURN / vec_sin(HALF_TURN * off_whole(vec_abs(x)));
        y = vec_select(x < (real)0, pole * pole - y, y);
    }
    return y;
}
