/* Contiguous lines are taken one at a time, and strided ones side by side, a lane for each. */
#include "kernels/softmax.h"

#include "simd/rows.h"

/* Vectors that keep a thread busy for about two microseconds. */
enum { THREAD_GRAIN = 400 };

static void softmax_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Softmax *job = context;
    const ptrdiff_t size = job->size;
    for (ptrdiff_t row = begin; row < end; row++) {
        const real *x = (const real *)job->x + row * size;
        real *out = (real *)job->out + row * size;
        real largest = row_largest(x, size);
        real sum = (real)row_exp_sum(job->logarithm ? NULL : out, x, size, largest);
        if (job->logarithm) {
            real log_sum = BY_PRECISION(logf, log)(sum);
            for (ptrdiff_t i = 0; i < size; i += LANES)
                vec_store_part(out + i, vec_load_part(x + i, size - i) - largest - log_sum,
                               size - i);
        } else {
            for (ptrdiff_t i = 0; i < size; i += LANES)
                vec_store_part(out + i, vec_load_part(out + i, size - i) * (1 / sum), size - i);
        }
    }
}

/* `total` is the sum along the line of grad for the logarithm, and otherwise of grad * y. */
INLINE vec input_grad(vec y, vec grad, vec total, bool logarithm) {
    return logarithm ? grad - vec_exp(y) * total : y * (grad - total);
}

/* A line of NaNs, such as one that was masked throughout, passes nothing on if nothing used it. */
static void clear_if_unused(const Softmax *job, ptrdiff_t first) {
    const ptrdiff_t stop = first + job->size * job->inner;
    for (ptrdiff_t i = first; i < stop; i += job->inner)
        if (((const real *)job->grad)[i] != 0)
            return;
    for (ptrdiff_t i = first; i < stop; i += job->inner)
        ((real *)job->out)[i] = 0;
}

static void grad_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Softmax *job = context;
    const ptrdiff_t size = job->size;
    const bool logarithm = job->logarithm;
    for (ptrdiff_t row = begin; row < end; row++) {
        const real *y = (const real *)job->x + row * size;
        const real *grad = (const real *)job->grad + row * size;
        real *out = (real *)job->out + row * size;
        vec total = vec_splat((real)row_dot(grad, 0, logarithm ? NULL : y, size));
        for (ptrdiff_t i = 0; i < size; i += LANES) {
            vec result = input_grad(vec_load_part(y + i, size - i),
                                    vec_load_part(grad + i, size - i), total, logarithm);
            vec_store_part(out + i, result, size - i);
        }
        if (isnan(y[0]))
            clear_if_unused(job, row * size);
    }
}

/* Up to LANES neighbouring lines: value k of each lies from `first + k * inner` to `stop`. */
typedef struct {
    ptrdiff_t first, stop, count;
} Bundle;

static Bundle bundle_at(const Softmax *job, ptrdiff_t index) {
    ptrdiff_t per_slab = divide_up(job->inner, LANES), slab_size = job->size * job->inner;
    ptrdiff_t slab = index / per_slab, line = index % per_slab * LANES;
    return (Bundle){slab * slab_size + line, (slab + 1) * slab_size, job->inner - line};
}

/* Kahan's summation, since a line may be long. */
typedef struct {
    vec sum, excess;
} CarefulSum;

INLINE void add_term(CarefulSum *total, vec term) {
    term -= total->excess;
    vec sum = total->sum + term;
    total->excess = (sum - total->sum) - term;
    total->sum = sum;
}

static void softmax_bundles(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Softmax *job = context;
    const real *x = job->x;
    real *out = job->out;
    for (ptrdiff_t index = begin; index < end; index++) {
        Bundle lines = bundle_at(job, index);
        vec largest = vec_splat(-INFINITY);
        for (ptrdiff_t i = lines.first; i < lines.stop; i += job->inner)
            largest = vec_max(vec_load_part(x + i, lines.count), largest);
        CarefulSum total = {vec_zero(), vec_zero()};
        for (ptrdiff_t i = lines.first; i < lines.stop; i += job->inner) {
            vec shifted = vec_load_part(x + i, lines.count) - largest, term = vec_exp(shifted);
            vec_store_part(out + i, job->logarithm ? shifted : term, lines.count);
            add_term(&total, term);
        }
        vec scale = job->logarithm ? vec_splat(1) : 1 / total.sum, log_sum = vec_zero();
        for (int lane = 0; job->logarithm && lane < LANES; lane++)
            log_sum[lane] = BY_PRECISION(logf, log)(total.sum[lane]);
        for (ptrdiff_t i = lines.first; i < lines.stop; i += job->inner)
            vec_store_part(out + i, vec_load_part(out + i, lines.count) * scale - log_sum,
                           lines.count);
    }
}

static void grad_bundles(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Softmax *job = context;
    const real *y = job->x, *grad = job->grad;
    for (ptrdiff_t index = begin; index < end; index++) {
        Bundle lines = bundle_at(job, index);
        CarefulSum total = {vec_zero(), vec_zero()};
        for (ptrdiff_t i = lines.first; i < lines.stop; i += job->inner) {
            vec term = vec_load_part(grad + i, lines.count);
            add_term(&total, job->logarithm ? term : term * vec_load_part(y + i, lines.count));
        }
        for (ptrdiff_t i = lines.first; i < lines.stop; i += job->inner) {
            vec result =
                input_grad(vec_load_part(y + i, lines.count), vec_load_part(grad + i, lines.count),
                           total.sum, job->logarithm);
            vec_store_part((real *)job->out + i, result, lines.count);
        }
        if (isnan(vec_sum(vec_load_part(y + lines.first, lines.count))))
            for (ptrdiff_t lane = 0; lane < min_size(lines.count, LANES); lane++)
                clear_if_unused(job, lines.first + lane);
    }
}

static Status run(const Softmax *job, RangeJob rows, RangeJob bundles) {
    FloatMode mode = flush_subnormals();
    if (job->inner == 1)
        parallel_for(job->outer, THREAD_GRAIN / (job->size / LANES + 4), rows, job);
    else
        parallel_for(job->outer * divide_up(job->inner, LANES), THREAD_GRAIN / (job->size + 4),
                     bundles, job);
    float_mode_set(mode);
    return STATUS_OK;
}

Status KERNEL(softmax)(const void *arguments) {
    return run(arguments, softmax_rows, softmax_bundles);
}

Status KERNEL(softmax_grad)(const void *arguments) {
    return run(arguments, grad_rows, grad_bundles);
}
