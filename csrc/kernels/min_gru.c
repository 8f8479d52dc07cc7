#include "kernels/min_gru.h"

#include <string.h>

#include "simd/exp.h"

enum { WIDEST = 512, THREAD_GRAIN = 8000 };

/* The row of the scan's step `t`, or of the nearest that exists. */
INLINE ptrdiff_t row_in_turn(const MinGru *call, Strip strip, ptrdiff_t t) {
    t = max_size(0, min_size(t, strip.length - 1));
    return row_at(&call->line, strip.sequence, call->reverse ? strip.length - 1 - t : t);
}

INLINE vec made_positive(vec candidate, vec *slope) {
    vec low = vec_sigmoid(candidate);
    *slope = vec_select(candidate >= 0, vec_splat(1), low * (1 - low));
    return vec_select(candidate >= 0, candidate + (real)0.5, low);
}

static Status forward_strip(const void *context, Strip strip) {
    const MinGru *call = context;
    const ptrdiff_t width = call->width, own = strip.sequence * width + strip.first;
    const size_t bytes = (size_t)strip.count * sizeof(real);
    const real *inputs = (const real *)call->inputs + strip.first;
    vec state[WIDEST / LANES];
    state[(strip.count - 1) / LANES] = vec_zero();
    memcpy(state, (const real *)call->initial + own, bytes);
    for (ptrdiff_t t = 0; t < strip.length && !interrupted_at(t); t++) {
        const ptrdiff_t row = row_in_turn(call, strip, t), soon = row_in_turn(call, strip, t + 2);
        const real *in = inputs + 2 * width * row;
        real *h = (real *)call->h + strip.first;
        for (ptrdiff_t j = 0; j < strip.count; j += LANES) {
            /* A sequence's rows may lie too far apart for the processor to foresee. */
            prefetch_near(inputs + 2 * width * soon + j);
            prefetch_near(inputs + 2 * width * soon + width + j);
            prefetch_near(h + width * soon + j);
            vec slope, candidate = vec_load_part(in + j, strip.count - j);
            if (call->positive)
                candidate = made_positive(candidate, &slope);
            vec z = vec_sigmoid(vec_load_part(in + width + j, strip.count - j));
            state[j / LANES] = (1 - z) * state[j / LANES] + z * candidate;
            vec_store_part(h + width * row + j, state[j / LANES], strip.count - j);
        }
    }
    memcpy((real *)call->final + own, state, bytes);
    return STATUS_OK;
}

static Status backward_strip(const void *context, Strip strip) {
    const MinGru *call = context;
    const ptrdiff_t width = call->width, own = strip.sequence * width + strip.first;
    const size_t bytes = (size_t)strip.count * sizeof(real);
    const real *inputs = (const real *)call->inputs + strip.first;
    const real *h = (const real *)call->h + strip.first;
    const real *grad_h = (const real *)call->grad_h + strip.first;
    real *grad_inputs = (real *)call->grad_inputs + strip.first;
    vec carry[WIDEST / LANES];
    carry[(strip.count - 1) / LANES] = vec_zero();
    memcpy(carry, (const real *)call->grad_final + own, bytes);
    for (ptrdiff_t t = strip.length - 1; t >= 0 && !interrupted_at(t); t--) {
        const ptrdiff_t row = row_in_turn(call, strip, t), soon = row_in_turn(call, strip, t - 2);
        const real *before =
            t ? h + width * row_in_turn(call, strip, t - 1) : (const real *)call->initial + own;
        for (ptrdiff_t j = 0; j < strip.count; j += LANES) {
            const ptrdiff_t left = strip.count - j, at = 2 * width * row + j;
            for (ptrdiff_t half = 0; half < 2; half++) {
                prefetch_near(inputs + (2 * soon + half) * width + j);
                prefetch_near(grad_inputs + (2 * soon + half) * width + j);
            }
            prefetch_near(h + width * soon + j);
            prefetch_near(grad_h + width * soon + j);
            vec slope = vec_splat(1), candidate = vec_load_part(inputs + at, left);
            if (call->positive)
                candidate = made_positive(candidate, &slope);
            vec z = vec_sigmoid(vec_load_part(inputs + at + width, left));
            vec grad = vec_load_part(grad_h + width * row + j, left) + carry[j / LANES];
            carry[j / LANES] = grad * (1 - z);
            vec change = candidate - vec_load_part(before + j, left);
            vec_store_part(grad_inputs + at, grad * z * slope, left);
            vec_store_part(grad_inputs + at + width, carry[j / LANES] * z * change, left);
        }
    }
    memcpy((real *)call->grad_initial + own, carry, bytes);
    return STATUS_OK;
}

static Status run(const MinGru *call, StripJob job) {
    const ptrdiff_t most = widest_strip(&call->line, call->width, WIDEST);
    return for_each_strip(&call->line, call->width, most, THREAD_GRAIN, job, call);
}

Status KERNEL(min_gru)(const void *arguments) {
    return run(arguments, forward_strip);
}

Status KERNEL(min_gru_grad)(const void *arguments) {
    return run(arguments, backward_strip);
}
