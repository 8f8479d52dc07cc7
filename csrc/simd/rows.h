/* Reductions over one contiguous row. */
#pragma once

#include "runtime/sizes.h"
#include "simd/exp.h"

/* Like vec_load_part, with `filler` in the lanes from `count` on. */
INLINE vec vec_load_filled(const real *from, ptrdiff_t count, real filler) {
    if (__builtin_expect(count >= LANES, 1))
        return vec_load(from);
    return vec_select(lane_numbers() < (lane_int)count, vec_load_part(from, count),
                      vec_splat(filler));
}

/* The largest value that is not NaN; minus infinity if there is none. */
INLINE real row_largest(const real *x, ptrdiff_t count) {
    vec even = vec_splat(-INFINITY), odd = even;
    ptrdiff_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = vec_max(vec_load(x + i), even);
        odd = vec_max(vec_load(x + i + LANES), odd);
    }
    for (; i < count; i += LANES)
        even = vec_max(vec_load_filled(x + i, count - i, -INFINITY), even);
    return vec_largest(vec_max(even, odd));
}

/* Long sums are taken in pieces of this many values, and the pieces are added in double. */
enum { SUM_PIECE = 64 * LANES };

/* The sum of exp(x[i] - shift). Unless `terms` is NULL, it receives the terms; it may be x. */
INLINE double row_exp_sum(real *terms, const real *x, ptrdiff_t count, real shift) {
    double total = 0;
    for (ptrdiff_t first = 0; first < count; first += SUM_PIECE) {
        vec sum = vec_zero();
        for (ptrdiff_t i = first; i < min_size(first + SUM_PIECE, count); i += LANES) {
            vec term = vec_exp(vec_load_filled(x + i, count - i, -INFINITY) - shift);
            if (terms)
                vec_store_part(terms + i, term, count - i);
            sum += term;
        }
        total += vec_sum(sum);
    }
    return total;
}

/* The sum of (x[i] - shift) * y[i], where a NULL y stands for ones. */
INLINE double row_dot(const real *x, real shift, const real *y, ptrdiff_t count) {
    double total = 0;
    for (ptrdiff_t first = 0; first < count; first += SUM_PIECE) {
        vec sum = vec_zero();
        for (ptrdiff_t i = first; i < min_size(first + SUM_PIECE, count); i += LANES) {
            vec term = vec_load_filled(x + i, count - i, shift) - shift;
            sum += y ? term * vec_load_part(y + i, count - i) : term;
        }
        total += vec_sum(sum);
    }
    return total;
}
