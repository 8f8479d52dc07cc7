#include "kernels/substitution.h"

#include "simd/vec.h"

enum {
    /* The multiply-adds of vectors that are worth a thread. */
    GRAIN = 8192,
    /* Independent sums, so that one need not wait for the other. */
    SUMS = 4,
};

/* A task is one vector of columns of one matrix. */
static void substitute(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Substitution *job = context;
    ptrdiff_t size = job->size, cols = job->cols, strips = divide_up(cols, LANES);
    for (ptrdiff_t task = begin; task < end; task++) {
        ptrdiff_t matrix = task / strips, left = task % strips * LANES, width = cols - left;
        const real *b = (const real *)job->b + matrix * size * cols + left;
        real *x = (real *)job->x + matrix * size * cols + left;
        for (ptrdiff_t i = size - 1; i >= 0; i--) {
            const real *row = (const real *)job->a + (matrix * size + i) * size;
            vec sums[SUMS] = {vec_load_part(b + i * cols, width)};
            ptrdiff_t j = size - 1;
            for (; j - SUMS >= i; j -= SUMS) {
                UNROLLED for (int k = 0; k < SUMS; k++) {
                    sums[k] -= row[j - k] * vec_load_part(x + (j - k) * cols, width);
                }
            }
            for (; j > i; j--)
                sums[0] -= row[j] * vec_load_part(x + j * cols, width);
            vec_store_part(x + i * cols, (sums[0] + sums[1] + (sums[2] + sums[3])) / row[i], width);
        }
    }
}

Status KERNEL(substitution)(const void *arguments) {
    const Substitution *job = arguments;
    parallel_for(job->matrices * divide_up(job->cols, LANES),
                 divide_up(2 * GRAIN, job->size * job->size), substitute, job);
    return STATUS_OK;
}
