#include "kernels/resample.h"

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/vec.h"

/* Values that a thread moves in about the time that it takes to wake. */
enum { GRAIN = 1 << 15 };

/* The taps of one output, over inputs that lie `stride` apart. */
typedef struct {
    const real *x, *weights;
    const int64_t *sources;
    ptrdiff_t taps, stride;
} Blend;

INLINE Blend blend_of(const Taps *taps, ptrdiff_t output, const real *x, ptrdiff_t stride) {
    ptrdiff_t first = taps->starts[output];
    return (Blend){x, (const real *)taps->weights + first, taps->sources + first,
                   taps->starts[output + 1] - first, stride};
}

/* The blend that makes row `row` of all images' output rows, before the columns are resampled. */
static Blend row_blend(const Resample *job, ptrdiff_t row) {
    ptrdiff_t length = job->width * job->channels, image = row / job->rows.outputs;
    const real *x = (const real *)job->x + image * job->height * length;
    return blend_of(&job->rows, row - image * job->rows.outputs, x, length);
}

INLINE const real *source_of(const Blend *blend, ptrdiff_t tap) {
    return blend->x + blend->sources[tap] * blend->stride;
}

INLINE vec blend_vector(const Blend *blend, ptrdiff_t offset, ptrdiff_t count) {
    vec sum = vec_zero();
    for (ptrdiff_t tap = 0; tap < blend->taps; tap++)
        sum += blend->weights[tap] * vec_load_part(source_of(blend, tap) + offset, count);
    return sum;
}

/* One tap is nearest upsampling and two are its gradient or a linear mode, so they get loops that
 * keep the taps in registers. */
INLINE void blend_line(real *restrict y, const Blend *blend, ptrdiff_t length) {
    if (blend->taps == 1) {
        const real *a = source_of(blend, 0);
        real weight = blend->weights[0];
        for (ptrdiff_t i = 0; i < length; i += LANES)
            vec_store_part(y + i, weight * vec_load_part(a + i, length - i), length - i);
    } else if (blend->taps == 2) {
        const real *a = source_of(blend, 0), *b = source_of(blend, 1);
        real weight_a = blend->weights[0], weight_b = blend->weights[1];
        for (ptrdiff_t i = 0; i < length; i += LANES) {
            ptrdiff_t left = length - i;
            vec sum = weight_a * vec_load_part(a + i, left) + weight_b * vec_load_part(b + i, left);
            vec_store_part(y + i, sum, left);
        }
    } else {
        for (ptrdiff_t i = 0; i < length; i += LANES)
            vec_store_part(y + i, blend_vector(blend, i, length - i), length - i);
    }
}

/* Makes one output row, with vectors along the channels. `line` has room for an input row. */
static void resample_row(const Resample *job, ptrdiff_t row, real *line) {
    ptrdiff_t channels = job->channels;
    real *y = (real *)job->y + row * job->cols.outputs * channels;
    Blend down = row_blend(job, row);
    const real *blended = line;
    if (job->cols.starts && down.taps == 1 && down.weights[0] == 1)
        blended = source_of(&down, 0);
    else
        blend_line(job->cols.starts ? line : y, &down, job->width * channels);
    if (!job->cols.starts)
        return;
    for (ptrdiff_t col = 0; col < job->cols.outputs; col++) {
        Blend across = blend_of(&job->cols, col, blended, channels);
        blend_line(y + col * channels, &across, channels);
    }
}

static __attribute__((noinline)) void transpose_square(vec square[LANES]) {
    vec_transpose(square);
}

/* Makes up to LANES output rows of one channel. They are turned on their side, so that a column
 * is a vector. `columns` has room for the width, rounded up to whole squares. */
static void resample_band(const Resample *job, ptrdiff_t first, ptrdiff_t rows, vec *columns) {
    ptrdiff_t width = job->width, outputs = job->cols.outputs;
    for (ptrdiff_t lane = 0; lane < LANES; lane++) {
        Blend down = lane < rows ? row_blend(job, first + lane) : (Blend){0};
        for (ptrdiff_t col = 0; col < width; col += LANES)
            columns[col + lane] = blend_vector(&down, col, width - col);
    }
    for (ptrdiff_t col = 0; col < width; col += LANES)
        transpose_square(columns + col);

    real *y = (real *)job->y + first * outputs;
    vec square[LANES] = {0};
    for (ptrdiff_t col = 0; col < outputs; col += LANES) {
        ptrdiff_t count = min_size(LANES, outputs - col);
        for (ptrdiff_t i = 0; i < count; i++) {
            Blend across = blend_of(&job->cols, col + i, (const real *)columns, LANES);
            square[i] = blend_vector(&across, 0, LANES);
        }
        transpose_square(square);
        for (ptrdiff_t lane = 0; lane < rows; lane++)
            vec_store_part(y + lane * outputs + col, square[lane], count);
    }
}

static Status resample_share(const void *context, Worker worker) {
    const Resample *job = context;
    ptrdiff_t rows = job->images * job->rows.outputs;
    int in_bands = job->channels == 1 && job->cols.starts && rows >= LANES / 2;
    ptrdiff_t step = in_bands ? LANES : 1;
    ptrdiff_t room = job->cols.starts ? round_up(job->width * job->channels, LANES) * step : 0;
    void *scratch = buffer_take((size_t)max_size(room, 1) * sizeof(real));
    if (!scratch)
        return STATUS_NO_MEMORY;
    const ptrdiff_t parts = worker.size * min_size(divide_up(rows, 4 * LANES * worker.size), 256);
    for (Claims claims = claims_of(worker, parts); claim_task(&claims);) {
        Range share = share_of(rows, step, claims.task, parts);
        for (ptrdiff_t row = share.begin; row < share.end; row += step) {
            if (in_bands)
                resample_band(job, row, min_size(LANES, share.end - row), scratch);
            else
                resample_row(job, row, scratch);
        }
    }
    buffer_give(scratch);
    return STATUS_OK;
}

Status KERNEL(resample)(const void *arguments) {
    const Resample *job = arguments;
    double area = (double)job->height * job->width + (double)job->rows.outputs * job->cols.outputs;
    return pool_run(threads_for(area * job->images * job->channels, GRAIN), resample_share, job);
}
