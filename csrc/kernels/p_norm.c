#include "kernels/p_norm.h"

#include "kernels/stream.h"
#include "runtime/sizes.h"
#include "simd/log.h"

/* After each block the lanes' sums move into a double, which bounds the rounding error. */
enum { CHAINS = 4, DEPTH = 16, STRIDE = CHAINS * LANES, BLOCK = DEPTH * STRIDE };

/* Beside a sum of this size, terms that were flushed to zero are below the rounding error. */
#define SMALLEST_SAFE_SUM BY_PRECISION(1e-25, 1e-280)

/* From this p on, a ratio that underflows would have added nothing. */
#define SMALLEST_VECTOR_P 0.5

typedef enum { SIZES, SQUARES, RELATIVE_SQUARES, RELATIVE_POWERS } Terms;

INLINE vec term_of(Terms terms, vec x, real largest, real p) {
    if (terms == SIZES)
        return vec_abs(x);
    if (terms != SQUARES)
        x = vec_abs(x) / largest;
    return terms == RELATIVE_POWERS ? vec_exp(p * vec_log(x)) : x * x;
}

INLINE double sum_of(Terms terms, const real *values, ptrdiff_t count, real largest, real p) {
    bool unroll = terms == SIZES || terms == SQUARES; /* The others wait on division anyway. */
    double total = 0;
    for (ptrdiff_t i = 0; i < count;) {
        ptrdiff_t end = min_size(count, i + BLOCK);
        vec sums[CHAINS] = {{0}};
        for (; unroll && i + STRIDE <= end; i += STRIDE) {
            UNROLLED for (int chain = 0; chain < CHAINS; chain++) {
                vec x = stream_load(values + i + chain * LANES, LANES);
                sums[chain] += term_of(terms, x, largest, p);
            }
        }
        for (; i < end; i += LANES)
            sums[0] += term_of(terms, vec_load_part(values + i, end - i), largest, p);
        total += vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    }
    return total;
}

static real largest_size(const real *values, ptrdiff_t count) {
    vec largest = vec_zero();
    ivec nans = {0};
    for (ptrdiff_t i = 0; i < count; i += LANES) {
        vec size = vec_abs(stream_load(values + i, count - i));
        largest = vec_max(size, largest);
        nans |= (ivec)(size != size);
    }
    return vec_sum(vec_select(nans, vec_splat(1), vec_zero())) > 0 ? NAN : vec_largest(largest);
}

/* Works relative to the largest value, so that no term overflows and none that counts vanishes. */
static double careful_norm(const real *values, ptrdiff_t count, double p) {
    real largest = largest_size(values, count);
    if (largest == 0 || !isfinite(largest) || isinf((real)p))
        return largest;
    double sum = 0;
    if (p == 2) {
        sum = sum_of(RELATIVE_SQUARES, values, count, largest, 2);
    } else if (p >= SMALLEST_VECTOR_P) {
        sum = sum_of(RELATIVE_POWERS, values, count, largest, (real)p);
    } else {
        for (ptrdiff_t i = 0; i < count; i++)
            sum += exp(p * (log(fabs(values[i])) - log(largest)));
    }
    return norm_from_relative_sum(largest, sum, p);
}

Status KERNEL(p_norm)(const void *arguments) {
    const PNorm *job = arguments;
    if (job->p == 1 || job->p == 2) {
        double sum = job->p == 1 ? sum_of(SIZES, job->values, job->count, 1, 1)
                                 : sum_of(SQUARES, job->values, job->count, 1, 2);
        if (sum >= SMALLEST_SAFE_SUM && isfinite(sum)) {
            *job->norm = job->p == 1 ? sum : sqrt(sum);
            return STATUS_OK;
        }
    }
    FloatMode mode = float_mode_get();
    float_mode_set(job->exact_mode);
    *job->norm = careful_norm(job->values, job->count, job->p);
    float_mode_set(mode);
    return STATUS_OK;
}
