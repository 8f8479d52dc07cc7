/* Sums over the rows of a matrix, as in the gradient of a bias. */
#pragma once

#include "runtime/pool.h"

/* out[c] = the sum of x[:, c]
 *
 *   x    in   (rows, cols), C order
 *   out  out  (cols)
 *
 * Rows are summed in chunks that depend on `rows` alone, and the chunks are then added in order,
 * in double, so the thread count cannot change the result. */
typedef struct {
    ptrdiff_t rows, cols;
    const void *x;
    void *out;
} ColumnSums;
DECLARE_KERNEL(column_sums)

#if defined(VARIANT)
/* The two steps, for kernels that sum a chunk's rows as they make them. Chunk i of n covers
 * `share_of(rows, 1, i, n)`. There are enough for the threads, but few beside the rows. */
static inline ptrdiff_t row_chunks(ptrdiff_t rows) {
    return min_size(divide_up(rows, 8), max_size(32, rows / 512));
}

/* Like column_sums, for a matrix with a row for each chunk. */
#define add_chunks KERNEL(add_chunks)
void add_chunks(const ColumnSums *chunks);
#endif
