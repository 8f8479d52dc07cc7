/* Packing of the right-hand operand of a matrix product. tile.h describes the layout. */
#include "kernels/tile.h"

/* Writes `depth` rows, of one vector each, from `cols` columns that start at offset `k`. */
INLINE void transpose_block(real *restrict to, const real *const *columns, ptrdiff_t k,
                            ptrdiff_t depth, ptrdiff_t cols) {
    vec block[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) {
        block[j] = j < cols ? vec_load_part(columns[j] + k, depth) : vec_zero();
    }
    vec_transpose(block);
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < depth)
            vec_store(to + i * TILE_COLS, block[i]);
    }
}

void pack_columns(real *restrict panel, const real *const *columns, ptrdiff_t depth,
                  ptrdiff_t cols) {
    for (ptrdiff_t j = 0; j < cols; j += LANES) {
        ptrdiff_t k = 0;
        if (cols - j >= LANES)
            for (; k + LANES <= depth; k += LANES)
                transpose_block(panel + k * TILE_COLS + j, columns + j, k, LANES, LANES);
        for (; k < depth; k += LANES)
            transpose_block(panel + k * TILE_COLS + j, columns + j, k, depth - k, cols - j);
    }
}

static void pack_by_rows(real *restrict packed, const real *restrict b, ptrdiff_t depth,
                         ptrdiff_t cols, ptrdiff_t depth_stride) {
    for (ptrdiff_t k = 0; k < depth; k++) {
        const real *row = b + k * depth_stride;
        real *to = packed + k * TILE_COLS;
        ptrdiff_t j = 0;
        for (; j + TILE_COLS <= cols; j += TILE_COLS, to += depth * TILE_COLS) {
            UNROLLED for (int v = 0; v < TILE_VECS; v++) {
                vec_store(to + v * LANES, vec_load(row + j + v * LANES));
            }
        }
        for (; j < cols; j += LANES, to += LANES)
            vec_store(to, vec_load_part(row + j, cols - j));
    }
}

void pack_panels(real *restrict packed, const real *restrict b, ptrdiff_t depth, ptrdiff_t cols,
                 ptrdiff_t depth_stride, ptrdiff_t col_stride) {
    if (col_stride == 1) {
        pack_by_rows(packed, b, depth, cols, depth_stride);
        return;
    }
    for (ptrdiff_t first = 0; first < cols; first += TILE_COLS) {
        real *panel = packed + first * depth;
        ptrdiff_t width = min_size(TILE_COLS, cols - first);
        const real *columns[TILE_COLS];
        for (ptrdiff_t j = 0; j < width; j++)
            columns[j] = b + (first + j) * col_stride;
        if (depth_stride == 1) {
            pack_columns(panel, columns, depth, width);
            continue;
        }
        for (ptrdiff_t k = 0; k < depth; k++)
            for (ptrdiff_t j = 0; j < round_up(width, LANES); j++)
                panel[k * TILE_COLS + j] = j < width ? columns[j][k * depth_stride] : 0;
    }
}
