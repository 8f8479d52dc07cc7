#include "kernels/step_product.h"

enum { MAX_DEPTH = 512 };

void step_product(real *out, ptrdiff_t out_stride, const real *const *rows, ptrdiff_t count,
                  Packed *weights, const real *bias, bool accumulate) {
    if (count == 0)
        return;
    const ptrdiff_t depth = weights->depth, block_depth = even_block(depth, MAX_DEPTH);
    const ptrdiff_t panels = divide_up(weights->cols, TILE_COLS), panel_size = depth * TILE_COLS;
    /* Tiles of even height, since a last tile of one or two rows would run at a third the speed. */
    const ptrdiff_t tiles = divide_up(count, TILE_ROWS), low = count / tiles,
                    taller = count % tiles;
    const bool descending = weights->descending;
    /* The whole panels before `wide_end` go `wide` at a time. */
    const ptrdiff_t wide = wide_tile_panels(count);
    const ptrdiff_t wide_end = wide > 1 ? weights->cols / TILE_COLS & -wide : 0;
    const bool fetch =
        tiles > 1 && panels * panel_size * (ptrdiff_t)sizeof(real) > l2_cache_bytes() / 4;
    weights->descending = !descending;

    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    Tile tile = {.segments = 1, .a = a, .a_step = 1, .b_step = TILE_COLS, .c = c};
    for (ptrdiff_t turn = 0, taken; turn < panels; turn += taken) {
        taken = (descending ? panels - 1 - turn : turn) < wide_end ? wide : 1;
        ptrdiff_t panel = descending ? panels - taken - turn : turn, col = panel * TILE_COLS;
        const real *start = weights->panels + panel * panel_size;
        tile.cols = (int)min_size(TILE_COLS, weights->cols - col);
        for (ptrdiff_t k = 0; k == 0 || k < depth; k += block_depth) {
            tile.depth = min_size(block_depth, depth - k);
            tile.b = start + k * TILE_COLS;
            tile.bias = bias && k == 0 ? bias + col : NULL;
            tile.accumulate = accumulate || k > 0;
            /* The first tiles each fetch a part of the block of weights that comes next. */
            const real *next = k + block_depth < depth ? tile.b + block_depth * TILE_COLS
                               : turn + 1 == panels    ? NULL
                               : descending            ? start - panel_size
                                                       : start + panel_size;
            for (ptrdiff_t part = 0, row = 0; part < tiles; part++, row += tile.rows) {
                tile.rows = (int)(low + (part < taller));
                tile.upcoming =
                    fetch && next && part < TILE_VECS ? next + part * tile.depth * LANES : NULL;
                for (int i = 0; i < tile.rows; i++) {
                    a[i] = rows[row + i] + k;
                    c[i] = out + (row + i) * out_stride + col;
                }
                if (taken > 1)
                    wide_tile_multiply(&tile, panel_size);
                else
                    tile_multiply(&tile);
            }
        }
    }
}
