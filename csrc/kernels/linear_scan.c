#include "kernels/linear_scan.h"

#include "simd/vec.h"

enum { WIDEST = 1024, THREAD_GRAIN = 30000 };

typedef enum { REAL, COMPLEX } Kind;

#define LANE_EVEN(lane, unused) ((lane) & ~1)
#define LANE_ODD(lane, unused) ((lane) | 1)
#define LANE_SIGN(lane, unused) ((lane) % 2 ? 1 : -1)

INLINE vec times(vec a, vec b, Kind kind) {
    if (kind != COMPLEX)
        return a * b;
    vec turned = VEC_SHUFFLE(b, b, LANE_PARTNER, 1) * (vec){EACH_LANE(LANE_SIGN, 0)};
    return VEC_SHUFFLE(a, a, LANE_EVEN, 0) * b + VEC_SHUFFLE(a, a, LANE_ODD, 0) * turned;
}

/* A strip's first step in the order of the scan, and the distances to the next. */
typedef struct {
    const real *a, *initial;
    ptrdiff_t at, a_step, step;
} Start;

INLINE Start start_of(const LinearScan *call, Strip strip) {
    const ptrdiff_t *by = call->a_strides, sign = call->reverse ? -1 : 1;
    const ptrdiff_t t = call->reverse ? max_size(strip.length - 1, 0) : 0;
    const ptrdiff_t state = strip.sequence * call->width + strip.first;
    return (Start){.a = (const real *)call->a + strip.sequence * by[0] + t * by[1] +
                        strip.first * by[2],
                   .initial = call->initial ? (const real *)call->initial + state : NULL,
                   .at = (strip.sequence * strip.length + t) * call->width + strip.first,
                   .a_step = sign * by[1],
                   .step = sign * call->width};
}

INLINE vec load_factors(const real *a, bool varies, ptrdiff_t j, ptrdiff_t count) {
    return varies ? vec_load_part(a + j, count - j) : vec_splat(*a);
}

INLINE void scan_vectors(const LinearScan *call, Strip strip, Kind kind) {
    const Start start = start_of(call, strip);
    const bool varies = call->a_strides[2];
    vec state[WIDEST / LANES];
    for (ptrdiff_t j = 0; j < strip.count; j += LANES)
        state[j / LANES] =
            start.initial ? vec_load_part(start.initial + j, strip.count - j) : vec_zero();
    for (ptrdiff_t t = 0; t < strip.length && !interrupted_at(t); t++) {
        const real *a = start.a + t * start.a_step;
        const real *b = (const real *)call->b + start.at + t * start.step;
        real *h = (real *)call->h + start.at + t * start.step;
        for (ptrdiff_t j = 0; j < strip.count; j += LANES) {
            vec next = vec_load_part(b + j, strip.count - j);
            if (t > 0 || start.initial)
                next += times(load_factors(a, varies, j, strip.count), state[j / LANES], kind);
            vec_store_part(h + j, state[j / LANES] = next, strip.count - j);
        }
    }
}

/* A single column keeps its state in a register, so that a step waits for one operation only. */
static void scan_column(const LinearScan *call, Strip strip) {
    const Start start = start_of(call, strip);
    const real *b = (const real *)call->b + start.at;
    real *h = (real *)call->h + start.at;
    if (strip.length == 0)
        return;
    real state = *h = start.initial ? *start.a * *start.initial + *b : *b;
    for (ptrdiff_t t = 1; t < strip.length && !interrupted_at(t); t++)
        h[t * start.step] = state = start.a[t * start.a_step] * state + b[t * start.step];
}

INLINE void unscan_vectors(const LinearScan *call, Strip strip, Kind kind) {
    const Start start = start_of(call, strip);
    const bool varies = call->a_strides[2];
    vec carry[WIDEST / LANES];
    for (ptrdiff_t j = 0; j < strip.count; j += LANES)
        carry[j / LANES] = vec_zero();
    for (ptrdiff_t t = strip.length - 1; t >= 0 && !interrupted_at(t); t--) {
        const ptrdiff_t at = start.at + t * start.step;
        const real *a = start.a + t * start.a_step;
        const real *before = t ? (const real *)call->h + at - start.step : start.initial;
        for (ptrdiff_t j = 0; j < strip.count; j += LANES) {
            const ptrdiff_t left = strip.count - j;
            vec grad = vec_load_part((const real *)call->b + at + j, left) + carry[j / LANES];
            vec_store_part((real *)call->grad_b + at + j, grad, left);
            if (call->grad_a)
                vec_store_part(
                    (real *)call->grad_a + at + j,
                    before ? times(grad, vec_load_part(before + j, left), kind) : vec_zero(), left);
            carry[j / LANES] = times(load_factors(a, varies, j, strip.count), grad, kind);
        }
    }
    for (ptrdiff_t j = 0; call->grad_initial && j < strip.count; j += LANES)
        vec_store_part((real *)call->grad_initial + strip.sequence * call->width + strip.first + j,
                       carry[j / LANES], strip.count - j);
}

static void unscan_column(const LinearScan *call, Strip strip) {
    const Start start = start_of(call, strip);
    const real *grad_h = call->b, *h = call->h;
    real *grad_a = call->grad_a, *grad_b = call->grad_b, grad = 0, factor = 0;
    for (ptrdiff_t t = strip.length - 1; t >= 0 && !interrupted_at(t); t--) {
        const ptrdiff_t at = start.at + t * start.step;
        grad_b[at] = grad = factor * grad + grad_h[at];
        factor = start.a[t * start.a_step];
        if (grad_a)
            grad_a[at] = t ? grad * h[at - start.step] : start.initial ? grad * *start.initial : 0;
    }
    if (call->grad_initial)
        ((real *)call->grad_initial)[strip.sequence] = factor * grad;
}

static Status scan_strip(const void *context, Strip strip) {
    const LinearScan *call = context;
    if (call->is_complex)
        scan_vectors(call, strip, COMPLEX);
    else if (call->width > 1)
        scan_vectors(call, strip, REAL);
    else
        scan_column(call, strip);
    return STATUS_OK;
}

static Status unscan_strip(const void *context, Strip strip) {
    const LinearScan *call = context;
    if (call->is_complex)
        unscan_vectors(call, strip, COMPLEX);
    else if (call->width > 1)
        unscan_vectors(call, strip, REAL);
    else
        unscan_column(call, strip);
    return STATUS_OK;
}

static Status run(const LinearScan *call, StripJob job) {
    const ptrdiff_t most = widest_strip(&call->line, call->width, WIDEST);
    /* A step of a narrow strip takes as long as one of a whole vector. */
    const ptrdiff_t grain = call->width < LANES ? THREAD_GRAIN / 4 : THREAD_GRAIN;
    return for_each_strip(&call->line, call->width, most, grain, job, call);
}

Status KERNEL(linear_scan)(const void *arguments) {
    return run(arguments, scan_strip);
}

Status KERNEL(linear_scan_grad)(const void *arguments) {
    return run(arguments, unscan_strip);
}
