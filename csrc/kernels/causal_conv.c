#include "kernels/causal_conv.h"

#include "simd/vec.h"

enum { WIDEST = 512, THREAD_GRAIN = 10000 };

/* Where a strip's step lies in `rows`, or for a negative one in `history`. */
INLINE real *step_in(const CausalConv *call, Strip strip, const void *rows, const void *history,
                     ptrdiff_t t) {
    const ptrdiff_t row = t < 0 ? (strip.sequence + 1) * (call->taps - 1) + t
                                : row_at(&call->line, strip.sequence, t);
    return (real *)(t < 0 ? history : rows) + row * call->width + strip.first;
}

/* sum += a * b */
INLINE void add_products(real *sum, const real *a, const real *b, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count; j += LANES) {
        vec product = vec_load_part(a + j, count - j) * vec_load_part(b + j, count - j);
        vec_store_part(sum + j, vec_load_part(sum + j, count - j) + product, count - j);
    }
}

INLINE void start_from(real *sum, const real *values, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count; j += LANES)
        vec_store_part(sum + j, values ? vec_load_part(values + j, count - j) : vec_zero(),
                       count - j);
}

static Status forward_strip(const void *context, Strip strip) {
    const CausalConv *call = context;
    const ptrdiff_t past = call->taps - 1;
    const real *weight = (const real *)call->weight + strip.first;
    const real *bias = call->bias ? (const real *)call->bias + strip.first : NULL;
    for (ptrdiff_t t = 0; t < strip.length && !interrupted(); t++) {
        real *y = step_in(call, strip, call->y, NULL, t);
        start_from(y, bias, strip.count);
        for (ptrdiff_t k = 0; k <= past; k++)
            add_products(y, weight + k * call->width,
                         step_in(call, strip, call->x, call->initial, t - past + k), strip.count);
    }
    for (ptrdiff_t t = -past; t < 0; t++)
        start_from(step_in(call, strip, NULL, call->final, t),
                   step_in(call, strip, call->x, call->initial, strip.length + t), strip.count);
    return STATUS_OK;
}

static Status backward_strip(const void *context, Strip strip) {
    const CausalConv *call = context;
    const ptrdiff_t past = call->taps - 1, width = call->width;
    const real *weight = (const real *)call->weight + strip.first;
    real *grad_weight =
        (real *)call->grad_weights + strip.sequence * call->taps * width + strip.first;
    for (ptrdiff_t k = 0; k <= past; k++)
        start_from(grad_weight + k * width, NULL, strip.count);
    for (ptrdiff_t t = -past; t < strip.length && !interrupted(); t++) {
        const real *x = step_in(call, strip, call->x, call->initial, t);
        real *grad_x = step_in(call, strip, call->grad_x, call->grad_initial, t);
        const bool is_kept = t >= strip.length - past;
        start_from(grad_x,
                   is_kept ? step_in(call, strip, NULL, call->grad_final, t - strip.length) : NULL,
                   strip.count);
        for (ptrdiff_t reader = max_size(t, 0); reader <= t + past && reader < strip.length;
             reader++) {
            const ptrdiff_t tap = (t + past - reader) * width;
            const real *grad_y = step_in(call, strip, call->grad_y, NULL, reader);
            add_products(grad_x, weight + tap, grad_y, strip.count);
            add_products(grad_weight + tap, x, grad_y, strip.count);
        }
    }
    return STATUS_OK;
}

static Status run(const CausalConv *call, StripJob job) {
    const ptrdiff_t most = widest_strip(&call->line, call->width, WIDEST);
    return for_each_strip(&call->line, call->width, most, THREAD_GRAIN, job, call);
}

Status KERNEL(causal_conv)(const void *arguments) {
    return run(arguments, forward_strip);
}

Status KERNEL(causal_conv_grad)(const void *arguments) {
    return run(arguments, backward_strip);
}
