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
    /* A few last columns, which would leave most of a vector empty, may also lie here, each
     * contiguous. They are then taken as dot products. */
    real *tail;
    ptrdiff_t tail_cols, tail_stride;
} Packed;

/* Room for a matrix and `spare_cols` more. It takes `format` if that is faster for `rows` rows. */
#define cut_packed KERNEL(cut_packed)
Packed cut_packed(Arena *arena, NarrowFormat format, ptrdiff_t rows, ptrdiff_t depth,
                  ptrdiff_t cols, ptrdiff_t spare_cols);

/* The same for a matrix that `pack_row` fills, which may have a tail. */
#define cut_packed_by_rows KERNEL(cut_packed_by_rows)
Packed cut_packed_by_rows(Arena *arena, NarrowFormat format, ptrdiff_t rows, ptrdiff_t depth,
                          ptrdiff_t cols, ptrdiff_t spare_cols);

/* Fills columns `cols` of row `k`, and the whole tail. `cols` starts at a whole vector, and
 * `values` at `cols.begin`. */
static inline void pack_row(const Packed *matrix, ptrdiff_t k, const real *values, Range cols) {
    const ptrdiff_t panel_size = matrix->depth * TILE_COLS;
    real *row = matrix->panels + k * TILE_COLS;
    for (size_t j = cols.begin; j < (size_t)cols.end; j += LANES)
        vec_store(row + j / TILE_COLS * panel_size + j % TILE_COLS,
                  vec_load_part(values + j - cols.begin, cols.end - j));
    for (ptrdiff_t j = 0; j < matrix->tail_cols; j++)
        matrix->tail[j * matrix->tail_stride + k] = values[length_of(cols) - matrix->tail_cols + j];
}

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
