/* Division that rounds down, with Python's results for signs, zeros and infinities. */
#pragma once

#include "simd/trig.h"

typedef struct {
    vec quotient, remainder;
} Division;

__attribute__((noinline)) static Division divide_each_lane(vec a, vec b) {
    Division result = {a, a};
    for (int i = 0; i < LANES; i++) {
        double rest = fmod(a[i], b[i]), whole = rint((a[i] - rest) / b[i]);
        if (rest != 0 && (rest < 0) != (b[i] < 0))
            rest += b[i], whole -= 1;
        result.quotient[i] = b[i] == 0 ? a[i] / b[i] : (real)whole;
        result.remainder[i] = (real)rest;
    }
    return result;
}

INLINE Division vec_divide_down(vec a, vec b) {
    vec ratio = a / b, whole = ratio + ROUNDER - ROUNDER;
    /* With a fused multiply-add, the remainder beside the nearest quotient is exact. */
    vec rest = vec_accumulate(a, -whole, b);
    ivec is_over = (ivec)(rest != (real)0) & ((ivec)(rest < (real)0) ^ (ivec)(b < (real)0));
    Division result = {vec_select(is_over, whole - (real)1, whole),
                       vec_select(is_over, rest + b, rest)};
#if defined(__FMA__) || defined(__aarch64__)
    /* The lanes past the end of a row hold 0 / 0, which is NaN either way. */
    ivec is_plain = (ivec)(vec_abs(ratio) < (real)0x1p21) & (ivec)(vec_abs(b) < (real)INFINITY);
    if (any_lane(~(is_plain | (ivec)(ratio != ratio))))
#endif
        result = divide_each_lane(a, b);
    return (Division){(vec)((ivec)vec_abs(result.quotient) | sign_bits(ratio)),
                      (vec)((ivec)vec_abs(result.remainder) | sign_bits(b))};
}
