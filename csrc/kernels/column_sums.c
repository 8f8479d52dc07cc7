#include "kernels/column_sums.h"

#include <string.h>

#include "runtime/buffers.h"
#include "simd/vec.h"

/* Values that take about two microseconds to read. */
enum { THREAD_GRAIN = 16384 };

typedef double wide_vec __attribute__((vector_size(LANES * sizeof(double))));

static void add_columns(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const ColumnSums *job = context;
    for (ptrdiff_t col = begin * LANES; col < end * LANES; col += LANES) {
        wide_vec sum = {0};
        for (ptrdiff_t row = 0; row < job->rows; row++) {
            const real *x = (const real *)job->x + row * job->cols + col;
            sum += __builtin_convertvector(vec_load_part(x, job->cols - col), wide_vec);
        }
        vec_store_part((real *)job->out + col, __builtin_convertvector(sum, vec), job->cols - col);
    }
}

void add_chunks(const ColumnSums *chunks) {
    ptrdiff_t grain = THREAD_GRAIN / LANES / (chunks->rows + 1);
    parallel_for(divide_up(chunks->cols, LANES), grain, add_columns, chunks);
}

/* Here `out` has a row for each chunk. */
static void sum_chunks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const ColumnSums *job = context;
    const ptrdiff_t cols = job->cols;
    for (ptrdiff_t chunk = begin; chunk < end; chunk++) {
        Range rows = share_of(job->rows, 1, chunk, row_chunks(job->rows));
        real *sums = memset((real *)job->out + chunk * cols, 0, (size_t)cols * sizeof(real));
        for (ptrdiff_t row = rows.begin; row < rows.end; row++) {
            const real *x = (const real *)job->x + row * cols;
            for (ptrdiff_t c = 0; c < cols; c += LANES) {
                vec sum = vec_load_part(sums + c, cols - c) + vec_load_part(x + c, cols - c);
                vec_store_part(sums + c, sum, cols - c);
            }
        }
    }
}

Status KERNEL(column_sums)(const void *arguments) {
    const ColumnSums *job = arguments;
    if (job->rows <= 16 || job->cols <= LANES) {
        add_chunks(job);
        return STATUS_OK;
    }
    ptrdiff_t chunks = row_chunks(job->rows);
    real *sums = buffer_take((size_t)(chunks * job->cols) * sizeof(real));
    if (!sums)
        return STATUS_NO_MEMORY;
    parallel_for(chunks, THREAD_GRAIN / (job->rows / chunks * job->cols), sum_chunks,
                 &(ColumnSums){job->rows, job->cols, job->x, sums});
    add_chunks(&(ColumnSums){chunks, job->cols, sums, job->out});
    buffer_give(sums);
    return STATUS_OK;
}
