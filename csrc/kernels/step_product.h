/* The product of a few scattered rows with a matrix that stays packed, as across time steps. */
#pragma once

#include "kernels/narrow.h"

/* Rows that go through a product together. */
enum { BLOCK_ROWS = 16 * TILE_ROWS };

/* A (depth, cols) matrix, in panels as tile.h describes. */
typedef struct {
    real *panels;
    ptrdiff_t depth, cols;
    /* Each product goes through the panels in the opposite order to the one before, so that it
     * starts on those that are still in cache. */
    bool descending;
    /* A narrow format has the panels a second time, as pairs. The first serve rows that it cannot
     * hold. Only integers have scales and weights. */
    NarrowFormat format;
    real *pairs, *scales;
    TermWeights weights;
} Packed;

/* Room for a matrix and `spare_cols` more. It takes `format` if that is faster for `rows` rows. */
#define cut_packed KERNEL(cut_packed)
Packed cut_packed(Arena *arena, NarrowFormat format, ptrdiff_t rows, ptrdiff_t depth,
                  ptrdiff_t cols, ptrdiff_t spare_cols);

/* The `cols` columns from `first` on, which starts a panel, as a matrix of their own. */
#define packed_columns KERNEL(packed_columns)
Packed packed_columns(Packed whole, ptrdiff_t first, ptrdiff_t cols);

/* A crew member's share of the weights that integers need, from the matrix as `weigh_terms`
 * takes it. Does nothing in other formats. */
#define weigh_packed KERNEL(weigh_packed)
void weigh_packed(const Packed *matrix, Crew crew, const real *source, ptrdiff_t cols,
                  ptrdiff_t depth_stride, ptrdiff_t col_stride);

/* A crew member's share of the pairs, once panels and weights are complete. Does nothing in
 * float32. */
#define narrow_packed KERNEL(narrow_packed)
void narrow_packed(const Packed *matrix, Crew crew);

/* Where each row of a product comes from and goes to. */
typedef struct {
    ptrdiff_t count;
    const real *in[BLOCK_ROWS];
    real *out[BLOCK_ROWS];
} RowList;

static inline void list_row(RowList *rows, const real *in, real *out) {
    rows->in[rows->count] = in;
    rows->out[rows->count++] = out;
}

/* The scratch memory that a product with `matrix` needs. */
static inline ptrdiff_t room_for(const Packed *matrix) {
    return IS_NARROW(matrix->format) ? BLOCK_ROWS * scratch_stride(pair_count(matrix->depth)) : 0;
}

/* out[i][j] = (accumulate ? out[i][j] : 0) + bias[j] + the sum of in[i][k] matrix[k][j], where
 * `bias` may be NULL. A row's result does not depend on the other rows. */
#define step_product KERNEL(step_product)
void step_product(const RowList *rows, Packed *matrix, const real *bias, bool accumulate,
                  real *room);
