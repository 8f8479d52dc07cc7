/* Vectors run along the columns, so the forward pass sums nothing across lanes. The backward pass
 * notes the state at the start of each chunk of steps, and then replays the chunks, last first. */
#include "kernels/selective_scan.h"

#include <string.h>

#include "runtime/buffers.h"
#include "simd/exp.h"

enum { VECTORS = SELECTIVE_STRIP / LANES, CHUNK = 16, THREAD_GRAIN = 10000 };

/* A strip's scan. A "plane" is (states, vectors): one value for each state and column. */
typedef struct {
    const SelectiveScan *call;
    Strip strip;
    ptrdiff_t vectors, plane;
    vec *a;
} Scan;

static Scan scan_of(const SelectiveScan *call, Strip strip) {
    const ptrdiff_t vectors = divide_up(strip.count, LANES);
    return (Scan){call, strip, vectors, call->states * vectors, NULL};
}

INLINE vec load_columns(const Scan *scan, const void *matrix, ptrdiff_t row, ptrdiff_t v) {
    const real *from = (const real *)matrix + row * scan->call->width + scan->strip.first;
    return vec_load_part(from + v * LANES, scan->strip.count - v * LANES);
}

INLINE void store_columns(const Scan *scan, void *matrix, ptrdiff_t row, ptrdiff_t v, vec values) {
    real *to = (real *)matrix + row * scan->call->width + scan->strip.first;
    vec_store_part(to + v * LANES, values, scan->strip.count - v * LANES);
}

static void load_plane(const Scan *scan, vec *plane, const void *planes, ptrdiff_t which) {
    for (ptrdiff_t n = 0; n < scan->call->states; n++)
        for (ptrdiff_t v = 0; v < scan->vectors; v++)
            *plane++ = load_columns(scan, planes, which * scan->call->states + n, v);
}

static void store_plane(const Scan *scan, const vec *plane, void *planes) {
    for (ptrdiff_t n = 0; n < scan->call->states; n++)
        for (ptrdiff_t v = 0; v < scan->vectors; v++)
            store_columns(scan, planes, scan->strip.sequence * scan->call->states + n, v, *plane++);
}

/* Asks for a strip's part of step t, which the processor does not foresee. */
INLINE void prefetch_step(const Scan *scan, const void *matrix, ptrdiff_t t) {
    const ptrdiff_t row = row_at(&scan->call->line, scan->strip.sequence, t);
    const real *from = (const real *)matrix + row * scan->call->width + scan->strip.first;
    for (ptrdiff_t j = 0; j < scan->strip.count; j += CACHE_LINE / sizeof(real))
        prefetch_near(from + j);
}

/* Step t, from the plane `before` to `after`, which may be the same. `decays` and `y` are filled
 * unless they are NULL. */
INLINE void advance(const Scan *scan, ptrdiff_t t, const vec *before, vec *after, vec *decays,
                    void *y) {
    const SelectiveScan *call = scan->call;
    const ptrdiff_t row = row_at(&call->line, scan->strip.sequence, t);
    const ptrdiff_t states = call->states, vectors = scan->vectors;
    const real *b = (const real *)call->b + row * states, *c = (const real *)call->c + row * states;
    const vec *a = scan->a;
    if (t + 2 < scan->strip.length) {
        prefetch_step(scan, call->x, t + 2);
        prefetch_step(scan, call->delta, t + 2);
    }
    for (ptrdiff_t v = 0; v < vectors; v++) {
        const vec delta = load_columns(scan, call->delta, row, v);
        const vec input = delta * load_columns(scan, call->x, row, v);
        vec sum = vec_zero();
        for (ptrdiff_t n = 0, i = v; n < states; n++, i += vectors) {
            const vec decay = vec_exp_flushing(delta * a[i]), h = decay * before[i] + input * b[n];
            after[i] = h;
            if (decays)
                decays[i] = decay;
            sum += h * c[n];
        }
        if (y)
            store_columns(scan, y, row, v, sum);
    }
}

static Status forward_strip(const void *context, Strip strip) {
    const SelectiveScan *call = context;
    Scan scan = scan_of(call, strip);
    if (!(scan.a = buffer_take(2 * (size_t)scan.plane * sizeof(vec))))
        return STATUS_NO_MEMORY;
    vec *h = scan.a + scan.plane;
    load_plane(&scan, scan.a, call->a, 0);
    load_plane(&scan, h, call->initial, strip.sequence);
    for (ptrdiff_t t = 0; t < strip.length && !interrupted(); t++)
        advance(&scan, t, h, h, NULL, call->y);
    store_plane(&scan, h, call->final);
    buffer_give(scan.a);
    return STATUS_OK;
}

/* Takes `carry`, the gradient of the state, back over step t. `before` is followed by the plane
 * after the step. */
static void retreat(const Scan *scan, ptrdiff_t t, const vec *before, const vec *decays,
                    vec *restrict carry, vec *restrict grad_a) {
    const SelectiveScan *call = scan->call;
    const ptrdiff_t row = row_at(&call->line, scan->strip.sequence, t);
    const ptrdiff_t states = call->states, vectors = scan->vectors;
    const ptrdiff_t share = scan->strip.first / SELECTIVE_STRIP * rows_of(&call->line) + row;
    const vec *after = before + scan->plane, *a = scan->a;
    vec delta[VECTORS], input[VECTORS], grad_y[VECTORS], grad_input[VECTORS], grad_delta[VECTORS];
    if (t >= 2) {
        prefetch_step(scan, call->grad_y, t - 2);
        prefetch_step(scan, call->grad_x, t - 2);
        prefetch_step(scan, call->grad_delta, t - 2);
    }
    for (ptrdiff_t v = 0; v < vectors; v++) {
        delta[v] = load_columns(scan, call->delta, row, v);
        input[v] = delta[v] * load_columns(scan, call->x, row, v);
        grad_y[v] = load_columns(scan, call->grad_y, row, v);
        grad_input[v] = grad_delta[v] = vec_zero();
    }
    for (ptrdiff_t n = 0, i = 0; n < states; n++) {
        const real b = ((const real *)call->b)[row * states + n];
        const real c = ((const real *)call->c)[row * states + n];
        vec grad_b = vec_zero(), grad_c = vec_zero();
        for (ptrdiff_t v = 0; v < vectors; v++, i++) {
            const vec grad_h = carry[i] + grad_y[v] * c;
            grad_c += grad_y[v] * after[i];
            grad_b += grad_h * input[v];
            grad_input[v] += grad_h * b;
            carry[i] = grad_h * decays[i];
            const vec grad_exponent = carry[i] * before[i];
            grad_delta[v] += grad_exponent * a[i];
            grad_a[i] += grad_exponent * delta[v];
        }
        ((real *)call->grad_b)[share * states + n] = vec_sum(grad_b);
        ((real *)call->grad_c)[share * states + n] = vec_sum(grad_c);
    }
    for (ptrdiff_t v = 0; v < vectors; v++) {
        const vec x = load_columns(scan, call->x, row, v);
        store_columns(scan, call->grad_x, row, v, grad_input[v] * delta[v]);
        store_columns(scan, call->grad_delta, row, v, grad_delta[v] + grad_input[v] * x);
    }
}

static Status backward_strip(const void *context, Strip strip) {
    const SelectiveScan *call = context;
    Scan scan = scan_of(call, strip);
    const ptrdiff_t plane = scan.plane, chunks = divide_up(strip.length, CHUNK);
    const size_t bytes = (size_t)plane * sizeof(vec);
    if (!(scan.a = buffer_take((size_t)(5 + 2 * CHUNK + chunks) * bytes)))
        return STATUS_NO_MEMORY;
    vec *carry = scan.a + plane, *grad_a = carry + plane, *decays = grad_a + plane;
    vec *h = decays + CHUNK * plane, *starts = h + (CHUNK + 1) * plane;
    load_plane(&scan, scan.a, call->a, 0);
    load_plane(&scan, starts, call->initial, strip.sequence);
    load_plane(&scan, carry, call->grad_final, strip.sequence);
    memset(grad_a, 0, bytes);

    for (ptrdiff_t t = 0; t < (chunks - 1) * CHUNK && !interrupted(); t++) {
        vec *next = starts + (t / CHUNK + 1) * plane;
        advance(&scan, t, t % CHUNK ? next : next - plane, next, NULL, NULL);
    }
    for (ptrdiff_t chunk = chunks - 1; chunk >= 0 && !interrupted(); chunk--) {
        const ptrdiff_t first = chunk * CHUNK, steps = min_size(CHUNK, strip.length - first);
        memcpy(h, starts + chunk * plane, bytes);
        for (ptrdiff_t i = 0; i < steps; i++)
            advance(&scan, first + i, h + i * plane, h + (i + 1) * plane, decays + i * plane, NULL);
        for (ptrdiff_t i = steps - 1; i >= 0; i--)
            retreat(&scan, first + i, h + i * plane, decays + i * plane, carry, grad_a);
    }
    store_plane(&scan, carry, call->grad_initial);
    store_plane(&scan, grad_a, call->grad_a);
    buffer_give(scan.a);
    return STATUS_OK;
}

static Status run(const SelectiveScan *call, StripJob job) {
    const ptrdiff_t grain = divide_up(THREAD_GRAIN, call->states + 1);
    return for_each_strip(&call->line, call->width, SELECTIVE_STRIP, grain, job, call);
}

Status KERNEL(selective_scan)(const void *arguments) {
    return run(arguments, forward_strip);
}

Status KERNEL(selective_scan_grad)(const void *arguments) {
    return run(arguments, backward_strip);
}
