#include "kernels/layer_norm.h"

#include <string.h>

#include "kernels/sum.h"
#include "runtime/buffers.h"
#include "simd/convert.h"
#include "simd/rows.h"

/* Values that take about two microseconds. */
enum { THREAD_GRAIN = 8192 };

typedef struct {
    real rough_mean, mean_error, scale;
} Moments;
_Static_assert(sizeof(Moments) == ROW_MOMENTS * sizeof(real), "a row of `moments`");

/* Two sums over a row. */
typedef struct {
    double plain, products;
} Sums;

static Sums deviation_sums(const real *x, ptrdiff_t cols, real center) {
    Sums total = {0, 0};
    for (ptrdiff_t first = 0; first < cols; first += SUM_PIECE) {
        vec plain = vec_zero(), squares = vec_zero();
        for (ptrdiff_t c = first; c < min_size(first + SUM_PIECE, cols); c += LANES) {
            vec deviation = vec_load_filled(x + c, cols - c, center) - center;
            plain += deviation;
            squares += deviation * deviation;
        }
        total.plain += vec_sum(plain);
        total.products += vec_sum(squares);
    }
    if (isinf(total.products)) { /* The squares of large float32 values still fit a double. */
        total.products = 0;
        for (ptrdiff_t c = 0; c < cols; c++)
            total.products += (double)(x[c] - center) * (double)(x[c] - center);
    }
    return total;
}

static Moments moments_of(const LayerNorm *job, const real *x) {
    const double share = 1 / (double)job->cols;
    real rough_mean = job->centered ? (real)(row_dot(x, 0, NULL, job->cols) * share) : 0;
    Sums sums = deviation_sums(x, job->cols, rough_mean);
    double error = job->centered ? sums.plain * share : 0;
    double variance = sums.products * share - error * error;
    return (Moments){rough_mean, (real)error,
                     (real)(1 / sqrt((variance < 0 ? 0 : variance) + job->eps))};
}

INLINE vec normalized(const real *x, ptrdiff_t count, Moments m) {
    return (vec_load_filled(x, count, m.rough_mean) - m.rough_mean - m.mean_error) * m.scale;
}

INLINE vec weighted(vec x, const real *weight, ptrdiff_t c, ptrdiff_t cols) {
    return weight ? x * vec_load_part(weight + c, cols - c) : x;
}

static void normalize_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const LayerNorm *job = context;
    const ptrdiff_t cols = job->cols;
    const real *weight = job->weight, *bias = job->bias;
    Moments *moments = job->moments;
    /* Moments come a row early, so that their long chain of steps overlaps with other work. */
    for (ptrdiff_t row = begin - 1; row < end; row++) {
        if (row + 1 < end)
            moments[row + 1] = moments_of(job, (const real *)job->x + (row + 1) * cols);
        if (row < begin)
            continue;
        const real *x = (const real *)job->x + row * cols;
        real *out = (real *)job->out + row * cols;
        const Moments m = moments[row];
        for (ptrdiff_t c = 0; c < cols; c += LANES) {
            vec y = weighted(normalized(x + c, cols - c, m), weight, c, cols);
            vec_store_part(out + c, bias ? y + vec_load_part(bias + c, cols - c) : y, cols - c);
        }
    }
}

Status KERNEL(layer_norm)(const void *arguments) {
    const LayerNorm *job = arguments;
    parallel_for(job->rows, THREAD_GRAIN / (job->cols + 8 * LANES), normalize_rows, job);
    return STATUS_OK;
}

INLINE void add_to(real *total, vec term, ptrdiff_t count) {
    vec_store_part(total, vec_load_part(total, count) + term, count);
}

/* With n the normalized row and h = grad * weight, x gets scale (h - mean(h) - n mean(h n)). */
static void row_grad(const LayerNorm *job, ptrdiff_t row, real *affine) {
    const ptrdiff_t cols = job->cols;
    const real *x = (const real *)job->x + row * cols, *weight = job->weight;
    const real *grad = (const real *)job->grad + row * cols;
    const Moments m = ((const Moments *)job->moments)[row];
    Sums total = {0, 0};
    for (ptrdiff_t first = 0; first < cols; first += SUM_PIECE) {
        vec plain = vec_zero(), products = vec_zero();
        for (ptrdiff_t c = first; c < min_size(first + SUM_PIECE, cols); c += LANES) {
            vec g = vec_load_part(grad + c, cols - c), n = normalized(x + c, cols - c, m);
            if (affine) {
                add_to(affine + c, g * n, cols - c);
                add_to(affine + cols + c, g, cols - c);
            }
            vec h = weighted(g, weight, c, cols);
            plain += h;
            products += h * n;
        }
        total.plain += vec_sum(plain);
        total.products += vec_sum(products);
    }
    const double share = 1 / (double)cols;
    real offset = job->centered ? (real)(total.plain * share) : 0;
    real slope = (real)(total.products * share), *out = (real *)job->out + row * cols;
    for (ptrdiff_t c = 0; c < cols; c += LANES) {
        vec h = weighted(vec_load_part(grad + c, cols - c), weight, c, cols);
        vec_store_part(out + c, (h - offset - normalized(x + c, cols - c, m) * slope) * m.scale,
                       cols - c);
    }
}

/* The gradients of weight and bias are summed in chunks of rows: enough of them for the threads,
 * and few beside the rows. The count depends on the shape alone. */
static ptrdiff_t row_chunks(ptrdiff_t rows) {
    return max_size(1, min_size(rows / 8, max_size(32, rows / 512)));
}

/* Here `grad_affine` holds (2, cols) for each chunk. */
static void grad_chunks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const LayerNorm *job = context;
    for (ptrdiff_t chunk = begin; chunk < end; chunk++) {
        real *affine = job->grad_affine;
        if (affine)
            affine =
                memset(affine + chunk * 2 * job->cols, 0, 2 * (size_t)job->cols * sizeof(real));
        Range rows = share_of(job->rows, 1, chunk, row_chunks(job->rows));
        for (ptrdiff_t row = rows.begin; row < rows.end; row++)
            row_grad(job, row, affine);
    }
}

Status KERNEL(layer_norm_grad)(const void *arguments) {
    const LayerNorm *job = arguments;
    LayerNorm by_chunk = *job;
    ptrdiff_t chunks = row_chunks(job->rows);
    if (job->grad_affine) {
        by_chunk.grad_affine = buffer_take((size_t)(chunks * 2 * job->cols) * sizeof(real));
        if (!by_chunk.grad_affine)
            return STATUS_NO_MEMORY;
    }
    ptrdiff_t chunk_size = job->rows / chunks * (job->cols + 4 * LANES);
    parallel_for(chunks, THREAD_GRAIN / (chunk_size + 1), grad_chunks, &by_chunk);
    Status status = STATUS_OK;
    if (job->grad_affine)
        status = KERNEL(axis_sum)(&(AxisSum){
            {by_chunk.grad_affine, STORED_REAL}, job->grad_affine, 1, chunks, 2 * job->cols, 1});
    buffer_give(by_chunk.grad_affine);
    return status;
}
