#include "kernels/focal_loss.h"

#include <string.h>

#include "simd/log.h"

/* Vectors that a thread works through in about the time that it takes to wake. */
enum { GRAIN = 512 };

/* Stands for an infinite logit where it may meet a zero. */
#define FAR ((real)1e30)

static real row_loss(real *slopes, const real *logits, ptrdiff_t cols, ptrdiff_t truth, real alpha,
                     real gamma) {
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < cols; i += LANES) {
        const ptrdiff_t left = cols - i;
        const ivec is_true = (ivec)(lane_numbers() == (lane_int)(truth - i));
        /* The logit of the wrong answer, whose chance is `doubt`. */
        vec x = vec_load_part(logits + i, left), wrong = vec_select(is_true, -x, x);
        vec odds = vec_exp(-vec_abs(x)), rest = vec_log1p(odds);
        vec surprise = vec_max(vec_zero(), wrong) + rest;
        vec log_doubt = vec_max(vec_splat(-FAR), vec_min(vec_zero(), wrong)) - rest;
        vec weight = vec_select(is_true, vec_splat(alpha), vec_splat(1 - alpha));
        weight *= vec_exp(gamma * log_doubt);
        total += vec_select(lane_numbers() < (lane_int)left, weight * surprise, vec_zero());
        if (slopes) {
            vec likelier = 1 / (1 + odds), other = odds * likelier;
            vec doubt = vec_select(wrong > 0, likelier, other);
            vec trust = vec_select(wrong > 0, other, likelier);
            vec slope = weight * (doubt + gamma * trust * vec_min(vec_splat(FAR), surprise));
            vec_store_part(slopes + i, vec_select(is_true, -slope, slope), left);
        }
    }
    return vec_sum(total);
}

static void focal_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const FocalLoss *job = context;
    const ptrdiff_t cols = job->cols;
    real *losses = job->losses;
    for (ptrdiff_t row = begin; row < end; row++) {
        real *slopes = job->slopes ? (real *)job->slopes + row * cols : NULL;
        if (job->classes[row] >= -1) {
            losses[row] = row_loss(slopes, (const real *)job->logits + row * cols, cols,
                                   job->classes[row], (real)job->alpha, (real)job->gamma);
            continue;
        }
        losses[row] = 0;
        if (slopes)
            memset(slopes, 0, (size_t)cols * sizeof(real));
    }
}

Status KERNEL(focal_loss)(const void *arguments) {
    const FocalLoss *job = arguments;
    parallel_for(job->rows, divide_up(GRAIN, divide_up(job->cols, LANES)), focal_rows, job);
    return STATUS_OK;
}
