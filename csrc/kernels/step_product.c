#include "kernels/step_product.h"

enum { MAX_DEPTH = 512 };

void step_product(real *out, ptrdiff_t out_stride, const real *const *rows, ptrdiff_t count,
                  Packed *weights, const real *bias, bool accumulate) {
    if (count == 0 || weights->cols == 0)
        return;
    const ptrdiff_t depth = weights->depth, block_depth = even_block(depth, MAX_DEPTH);
    const ptrdiff_t panels = divide_up(weights->cols, TILE_COLS), panel_size = depth * TILE_COLS;
    /* Tiles of even height, since a last tile of one or two rows would run at a third the speed. */
    const ptrdiff_t tiles = divide_up(count, TILE_ROWS), low = count / tiles,
                    taller = count % tiles;
    const bool descending = weights->descending;
    const bool large = panels * panel_size * (ptrdiff_t)sizeof(real) > l2_cache_bytes() / 4;
    weights->descending = !descending;
    /* Tiles take turns on a span of panels. One panel stays in the first-level cache meanwhile,
     * which gains less than the calls cost if tiles are narrow and the weights near anyway. */
    const ptrdiff_t span = !large && TILE_VECS == 2 ? panels : tiles == 1 ? 4 : 1;
    const ptrdiff_t last = panels - 1 - (panels - 1) % span;

    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    Tile tile = {
        .segments = 1, .a = a, .a_step = 1, .b_step = TILE_COLS, .panel_step = panel_size, .c = c};
    for (ptrdiff_t turn = 0; turn < panels; turn += span) {
        ptrdiff_t panel = descending ? last - turn : turn, col = panel * TILE_COLS;
        const real *start = weights->panels + panel * panel_size;
        tile.cols = min_size(span * TILE_COLS, weights->cols - col);
        for (ptrdiff_t k = 0; k == 0 || k < depth; k += block_depth) {
            tile.depth = min_size(block_depth, depth - k);
            tile.b = start + k * TILE_COLS;
            tile.bias = bias && k == 0 ? bias + col : NULL;
            tile.accumulate = accumulate || k > 0;
            /* The first tiles each fetch a part of the block of weights that comes next. */
            const real *next = !large || tiles == 1      ? NULL
                               : k + block_depth < depth ? tile.b + block_depth * TILE_COLS
                               : turn == last            ? NULL
                               : descending              ? start - panel_size
                                                         : start + panel_size;
            for (ptrdiff_t part = 0, row = 0; part < tiles; part++, row += tile.rows) {
                tile.rows = (int)(low + (part < taller));
                tile.upcoming = next && part < TILE_VECS ? next + part * tile.depth * LANES : NULL;
                for (int i = 0; i < tile.rows; i++) {
                    a[i] = rows[row + i] + k;
                    c[i] = out + (row + i) * out_stride + col;
                }
                tile_multiply(&tile);
            }
        }
    }
}
