/* Each activation is a pair: `name(x, p)`, and `name_grad(x, grad, p)`. */
#include "kernels/activation.h"

#include "simd/erf.h"
#include "simd/log.h"

/* Threads get whole blocks, so they never share a cache line. */
enum { BLOCK = 1024, THREAD_GRAIN = 8 };

typedef struct {
    real a, b;
} Parameters;

#define VALUE(name) INLINE vec name(vec x, __attribute__((unused)) Parameters p)
#define GRADIENT(name) INLINE vec name##_grad(vec x, vec grad, __attribute__((unused)) Parameters p)

INLINE vec clamp(vec x, real low, real high) {
    return vec_min(vec_splat(high), vec_max(vec_splat(low), x));
}

/* x, held where the gates below have long reached 0 or 1, so that an infinity meets no zero. */
INLINE vec tamed(vec x) {
    return clamp(x, -1e4, 1e4);
}

/* x * gate for a gate that is zero at minus infinity. */
INLINE vec gated(vec x, vec gate) {
    return vec_max(vec_splat(-1e4), x) * gate;
}

VALUE(relu) {
    return vec_max(vec_zero(), x);
}

GRADIENT(relu) {
    return vec_select(x <= 0, vec_zero(), grad);
}

VALUE(relu6) {
    return clamp(x, 0, 6);
}

GRADIENT(relu6) {
    return vec_select((x <= 0) | (x >= 6), vec_zero(), grad);
}

VALUE(leaky_relu) {
    return vec_select(x > 0, x, x * p.a);
}

GRADIENT(leaky_relu) {
    return vec_select(x > 0, grad, grad * p.a);
}

VALUE(hardsigmoid) {
    return clamp(x + 3, 0, 6) * (real)(1.0 / 6);
}

GRADIENT(hardsigmoid) {
    return vec_select(vec_abs(x) < 3, grad * (real)(1.0 / 6), vec_zero());
}

VALUE(hardswish) {
    return gated(x, hardsigmoid(x, p));
}

GRADIENT(hardswish) {
    vec curved = grad * (x * (real)(1.0 / 3) + (real)0.5);
    return vec_select(x <= -3, vec_zero(), vec_select(x >= 3, grad, curved));
}

VALUE(elu) {
    return vec_select(x > 0, x, p.a * vec_expm1(x)) * p.b;
}

GRADIENT(elu) {
    return grad * vec_select(x > 0, vec_splat(1), p.a * vec_exp(x)) * p.b;
}

VALUE(softplus) {
    vec z = x * p.a, curved = vec_max(vec_zero(), z) + vec_log1p(vec_exp(-vec_abs(z)));
    return vec_select(z > p.b, x, curved * (1 / p.a));
}

GRADIENT(softplus) {
    return vec_select(x * p.a > p.b, grad, grad * vec_sigmoid(x * p.a));
}

VALUE(silu) {
    return gated(x, vec_sigmoid(x));
}

GRADIENT(silu) {
    vec gate = vec_sigmoid(x);
    return grad * gate * (1 + tamed(x) * (1 - gate));
}

VALUE(gelu) {
    vec unused;
    return gated(x, vec_normal_distribution(x, &unused));
}

GRADIENT(gelu) {
    vec density, gate = vec_normal_distribution(x, &density);
    return grad * (gate + tamed(x) * density);
}

/* (1 + tanh(u)) / 2 is sigmoid(2 u), with 2 u = x (LINEAR + CUBIC x^2). */
#define LINEAR ((real)1.5957691216057308)
#define CUBIC ((real)(1.5957691216057308 * 0.044715))

VALUE(gelu_tanh) {
    return gated(x, vec_sigmoid(x * (LINEAR + CUBIC * x * x)));
}

GRADIENT(gelu_tanh) {
    x = tamed(x);
    vec gate = vec_sigmoid(x * (LINEAR + CUBIC * x * x));
    return grad * gate * (1 + x * (1 - gate) * (LINEAR + 3 * CUBIC * x * x));
}

/* With e = exp(x) and n = e (e + 2), tanh(log(1 + e)) = n / (n + 2). From 20 on, that is 1. */
VALUE(mish) {
    vec e = vec_exp(vec_min(vec_splat(20), x)), n = e * (e + 2);
    return gated(x, n / (n + 2));
}

GRADIENT(mish) {
    x = clamp(x, -1e4, 21);
    vec e = vec_exp(x), n = e * (e + 2), share = 1 / (n + 2);
    return grad * share * (n + 4 * x * (e * (e + 1) * share));
}

/* A NaN at a place that nothing used, such as padding, passes nothing on. */
INLINE vec where_used(vec grad, vec result) {
    return vec_select(grad == 0, grad, result);
}

#define DEFINE_LOOP(name)                                                                          \
    static void name##_blocks(const void *context, ptrdiff_t begin, ptrdiff_t end) {               \
        const Activation *job = context;                                                           \
        const Parameters p = {(real)job->a, (real)job->b};                                         \
        const real *x = job->x, *grad = job->grad;                                                 \
        real *out = job->out;                                                                      \
        end = min_size(end * BLOCK, job->count);                                                   \
        for (ptrdiff_t i = begin * BLOCK; i < end; i += LANES) {                                   \
            vec value = vec_load_part(x + i, end - i);                                             \
            if (grad) {                                                                            \
                vec outer = vec_load_part(grad + i, end - i);                                      \
                value = where_used(outer, name##_grad(value, outer, p));                           \
            } else {                                                                               \
                value = name(value, p);                                                            \
            }                                                                                      \
            vec_store_part(out + i, value, end - i);                                               \
        }                                                                                          \
    }
EACH_ACTIVATION(DEFINE_LOOP)

#define LOOP_NAME(name) name##_blocks,

static const RangeJob loops[] = {EACH_ACTIVATION(LOOP_NAME)};

void activate_here(const Activation *job) {
    loops[job->function](job, 0, divide_up(job->count, BLOCK));
}

Status KERNEL(activation)(const void *arguments) {
    const Activation *job = arguments;
    FloatMode mode = flush_subnormals();
    parallel_for(divide_up(job->count, BLOCK), THREAD_GRAIN, loops[job->function], job);
    float_mode_set(mode);
    return STATUS_OK;
}
