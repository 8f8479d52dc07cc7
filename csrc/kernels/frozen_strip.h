/* The product of a block of rows with one strip of a frozen matrix, and the sharing out of such. */
#pragma once

#include "kernels/frozen.h"
#include "kernels/frozen_operand.h"

/* `finish` points to the strip's first output in the operand's first row, and its rows are
 * `stride` apart. With no `finish.out`, `sums` get the plain sums of a float matrix. */
typedef struct {
    const FrozenMatrix *matrix;
    const Operand *operand;
    ptrdiff_t strip;
    bool fetch_next; /* Whether this thread is likely to take the next strip next. */
    real *sums;      /* Scratch of (operand->count, FROZEN_STRIP). */
    Finish finish;
    ptrdiff_t stride;
} Strip;

#define multiply_strip KERNEL(multiply_frozen_strip)
void multiply_strip(const Strip *strip);

/* Applies the activation to `count` values in place. */
#define activate_finished KERNEL(activate_finished)
void activate_finished(const Finish *finish, real *values, ptrdiff_t count);

/* The same for the outputs from (row, col) on. */
static inline Finish finish_from(Finish finish, ptrdiff_t row, ptrdiff_t col, ptrdiff_t stride) {
    finish.bias = finish.bias ? finish.bias + col : NULL;
    finish.residual = finish.residual ? finish.residual + row * stride + col : NULL;
    finish.out += row * stride + col;
    return finish;
}

static inline ptrdiff_t strip_count(const FrozenMatrix *matrix) {
    return divide_up(matrix->outputs, FROZEN_STRIP);
}

/* The threads that a product of so many rows repays. */
static inline int threads_for_product(const FrozenMatrix *matrix, ptrdiff_t rows) {
    /* In vector multiply-adds. Fetching the weights costs as much as a few rows. */
    enum { THREAD_GRAIN = 5000, FETCH_ROWS = 3 };
    return threads_for((double)term_count(matrix) * (double)divide_up(matrix->outputs, LANES) *
                           (double)(rows + FETCH_ROWS),
                       THREAD_GRAIN);
}

/* Into how many blocks of at most `most` to cut the rows, when each has `parts` tasks. A thread
 * with rows of its own reads all the weights, and threads that share rows each prepare them. */
static inline ptrdiff_t row_blocks(ptrdiff_t rows, ptrdiff_t most, ptrdiff_t parts, int threads) {
    enum { ROWS_PER_THREAD = 4 * TILE_ROWS };
    const ptrdiff_t fewest = divide_up(rows, most);
    if (rows >= ROWS_PER_THREAD * threads || (parts < 4 * threads && parts % threads != 0))
        return min_size(round_up(fewest, threads), rows);
    return fewest;
}
