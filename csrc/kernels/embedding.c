#include "kernels/embedding.h"

#include <string.h>

#include "simd/vec.h"

/* Values that take about two microseconds to move. */
enum { THREAD_GRAIN = 8192 };
/* Each thread adds rows from all over the gradient, which lie in the other cores' caches. Two
 * threads took twice as long as one for 330,000 values. */
enum { SUM_GRAIN = 262144 };
/* How many lookups before its turn a row is asked for. */
enum { ROWS_AHEAD = 8 };

/* The processor's own prefetching takes over in a long row. */
static void fetch_row(const real *row, ptrdiff_t width) {
    for (ptrdiff_t j = 0; j < min_size(width, 128); j += 64 / (ptrdiff_t)sizeof(real))
        prefetch_near(row + j);
}

static void copy_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Lookup *job = context;
    const ptrdiff_t width = job->width;
    for (ptrdiff_t i = begin; i < end; i++) {
        const real *from = (const real *)job->table + job->indices[i] * width;
        real *to = (real *)job->rows + i * width;
        if (i + ROWS_AHEAD < end)
            fetch_row((const real *)job->table + job->indices[i + ROWS_AHEAD] * width, width);
        for (ptrdiff_t j = 0; j < width; j += LANES)
            vec_store_part(to + j, vec_load_part(from + j, width - j), width - j);
    }
}

Status KERNEL(embedding)(const void *arguments) {
    const Lookup *job = arguments;
    parallel_for(job->count, THREAD_GRAIN / (job->width + LANES), copy_rows, job);
    return STATUS_OK;
}

/* Threads take turns over short runs of the table, since frequent tokens tend to sit together. */
static Status add_own_rows(const void *context, Worker worker) {
    const Lookup *job = context;
    const ptrdiff_t width = job->width;
    int run_bits = 0;
    while (width << run_bits < 1024)
        run_bits++;
    const ptrdiff_t run = (ptrdiff_t)1 << run_bits;
    real *table = job->table;
    for (ptrdiff_t row = worker.rank * run; row < job->table_rows; row += worker.size * run)
        memset(table + row * width, 0,
               (size_t)(min_size(run, job->table_rows - row) * width) * sizeof(real));

    for (ptrdiff_t i = 0; i < job->count; i++) {
        int64_t row = job->indices[i];
        if (row == job->skipped || (row >> run_bits) % worker.size != worker.rank)
            continue;
        const real *from = (const real *)job->rows + (job->sources ? job->sources[i] : i) * width;
        if (job->sources && i + ROWS_AHEAD < job->count)
            fetch_row((const real *)job->rows + job->sources[i + ROWS_AHEAD] * width, width);
        const real scale = job->scales ? ((const real *)job->scales)[i] : 1;
        real *to = table + row * width;
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            vec sum = vec_load_part(to + j, width - j) + scale * vec_load_part(from + j, width - j);
            vec_store_part(to + j, sum, width - j);
        }
    }
    return STATUS_OK;
}

Status KERNEL(embedding_grad)(const void *arguments) {
    const Lookup *job = arguments;
    if (job->width == 0)
        return STATUS_OK;
    double work = (double)(job->table_rows + job->count) * (double)job->width;
    return pool_run(threads_for(work, SUM_GRAIN), add_own_rows, job);
}
