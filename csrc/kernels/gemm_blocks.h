/* One thread's rectangle of a product, a block of b at a time. */
#pragma once

#include "kernels/crew.h"
#include "kernels/gemm.h"
#include "kernels/narrow.h"

enum {
    STRIP_SIZE = STRIP_ROWS * (TILE_DEPTH + CACHE_LINE / sizeof(real)),
    /* With so few rows, b is read too few times to repay packing. */
    FEW_ROWS = TILE_ROWS,
};

/* The values in a packed block of b. */
static inline ptrdiff_t block_capacity(void) {
    return max_size(l2_cache_bytes() / 2 / (ptrdiff_t)sizeof(real), (TILE_DEPTH + 1) * TILE_COLS);
}

typedef struct {
    NarrowFormat format;
    TermWeights weights; /* In a narrow format. */
    real *strip;         /* STRIP_SIZE values, the thread's own. */
    /* The threads that have the same columns pack each block together. They use two buffers by
     * turns, so that none overwrites what another still reads. */
    Crew crew;
    real *blocks[2];
    int turn;
    /* In a narrow format, the rectangle adds its part of what the product's squared norm would be
     * if no terms cancelled. The squared error of rounding is in proportion to that. */
    double uncancelled;
} Workspace;

/* Neither range is empty. */
#define multiply_rectangle KERNEL(multiply_rectangle)
void multiply_rectangle(const Gemm *product, Range rows, Range cols, Workspace *space);
