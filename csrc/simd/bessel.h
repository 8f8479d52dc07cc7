/* Modified Bessel functions of the first kind. */
#pragma once

#include "simd/trig.h"

/* I(x) of a small whole order, or if `scaled` that times exp(-|x|): by the power series near zero,
 * and by the asymptotic series from where its smallest term is below the last place. */
INLINE vec vec_bessel_i(vec x, real order, bool scaled) {
    vec size = vec_abs(x), y = vec_zero();
    ivec is_near = (ivec)(size < (real)BY_PRECISION(10, 18));
    if (any_lane(is_near)) {
        vec half = (real)0.5 * size, square = half * half, sum = vec_splat(1);
        for (real k = BY_PRECISION(17, 32); k > 0; k--)
            sum = (real)1 + square * (1 / (k * (k + order))) * sum;
        for (real k = 1; k <= order && k < 200; k++)
            sum *= half * (1 / k);
        y = scaled ? sum * vec_exp(-size) : sum;
    }
    if (any_lane(~is_near)) {
        vec inverse = (real)0.125 / size, sum = vec_splat(1);
        for (real k = BY_PRECISION(12, 30); k > 0; k--)
            sum = (real)1 + inverse * (((2 * k - 1) * (2 * k - 1) - 4 * order * order) / k) * sum;
        sum *= (real)0.3989422804014327 / vec_sqrt(size);
        if (!scaled) {
            /* In two halves, since exp(|x|) overflows before the result does. */
            vec root = vec_exp((real)0.5 * size);
            sum = vec_select(size == (real)INFINITY, size, sum * root * root);
        }
        y = vec_select(is_near, y, sum);
    }
    return order * (real)0.5 == (real)floor(order * 0.5) ? y : (vec)((ivec)y ^ sign_bits(x));
}
