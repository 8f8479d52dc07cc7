/* The register tile under every matrix product, and the packing of its right-hand operand. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/sizes.h"
#include "simd/pairs.h"

enum {
    /* 24 of 32 or 12 of 16 registers hold sums; the others hold a row of b and a value of a. */
    TILE_ROWS = 6,
    TILE_VECS = VEC_REGISTERS / 8,
    TILE_COLS = TILE_VECS * LANES,
    /* The most terms summed in registers before the tile goes to memory. */
    TILE_DEPTH = 384,
    TILE_STREAMS = 4,
    /* Rows of a transposed a that are packed together: whole cache lines of each column. */
    STRIP_ROWS = 8 * TILE_ROWS,
};

/* c[i][j] = (accumulate ? c[i][j] : 0) + bias[j] + sum over s and k of
 *           a[s * TILE_ROWS + i][k * a_step] * b[(s * depth + k) * b_step + place(j)]
 *
 * where place(j) = j / TILE_COLS * panel_step + j % TILE_COLS. One call for several panels costs
 * less than one for each, which counts when the sums are short.
 *
 * Rows of a and c are given by pointer, so they may lie anywhere; a convolution passes one
 * segment per filter tap. Terms are added in the same order whatever `rows` and `cols` are, so
 * the way a product is cut into tiles cannot change its result.
 *
 * In a narrow `format`, each value of a and b is a pair of 16-bit terms, as narrow.h makes them,
 * and `depth` and the steps count pairs. `b_step` must then be TILE_COLS. */
typedef struct {
    int rows; /* 1 to TILE_ROWS */
    ptrdiff_t cols;
    ptrdiff_t segments, depth;
    const real *const *a;
    ptrdiff_t a_step; /* At least 1. */
    const real *b;    /* Each row must be readable up to a whole number of vectors. */
    ptrdiff_t b_step, panel_step;
    real *const *c;
    const real *bias; /* May be NULL. */
    bool accumulate;
    bool relu; /* Clamps the result at zero, keeping NaN. */
    /* Memory that a later tile needs, or NULL. Each term fetches the cache line there and moves
     * on by `upcoming_step` bytes, or by one vector if that is 0. The terms take turns between
     * TILE_STREAMS such walks, which start `upcoming_gap` bytes apart. */
    const void *upcoming;
    ptrdiff_t upcoming_step, upcoming_gap;
    NarrowFormat format;
    /* What a sum of integers is multiplied by. The columns' are read in whole vectors. */
    const real *row_scales, *col_scales;
} Tile;

#define tile_multiply KERNEL(tile_multiply)
void tile_multiply(const Tile *tile);

/* The rows of the next tile. Two of middling height are faster than a full and a flat one. */
static inline int next_tile_rows(ptrdiff_t left) {
    return (int)(left >= 2 * TILE_ROWS ? TILE_ROWS : left > TILE_ROWS ? left / 2 : left);
}

/* Packed, a (depth, cols) matrix is a row of panels, each (depth, TILE_COLS) in C order. The last
 * is zero-filled to a whole number of vectors. Column j starts a panel at `packed + j * depth`. */
static inline ptrdiff_t packed_size(ptrdiff_t depth, ptrdiff_t cols) {
    return depth * round_up(cols, TILE_COLS);
}

/* A row stride of an odd number of cache lines, so that rows spread over the cache's sets. */
static inline ptrdiff_t scratch_stride(ptrdiff_t cols) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    return (divide_up(cols, LINE) | 1) * LINE;
}

/* Packs the matrix b[k * depth_stride + j * col_stride]. It is fast when either stride is 1. */
#define pack_panels KERNEL(pack_panels)
void pack_panels(real *restrict packed, const real *restrict b, ptrdiff_t depth, ptrdiff_t cols,
                 ptrdiff_t depth_stride, ptrdiff_t col_stride);

/* Packs one panel from `cols` <= TILE_COLS columns, each contiguous and given by pointer. */
#define pack_columns KERNEL(pack_columns)
void pack_columns(real *restrict panel, const real *const *columns, ptrdiff_t depth,
                  ptrdiff_t cols);
