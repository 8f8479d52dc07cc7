#include "kernels/step_product.h"

#include "kernels/gemm.h"

enum { MAX_DEPTH = 512 };

Packed cut_packed(Arena *arena, NarrowFormat format, ptrdiff_t rows, ptrdiff_t depth,
                  ptrdiff_t cols, ptrdiff_t spare_cols) {
    const ptrdiff_t width = round_up(cols, TILE_COLS) + spare_cols;
    Packed matrix = {.panels = arena_cut(arena, depth * width), .depth = depth, .cols = cols};
    if (format != NARROW_INT16 || depth <= MOST_INTEGER_TERMS)
        matrix.format = format_if_faster(format, rows, cols, depth);
    if (IS_NARROW(matrix.format))
        matrix.pairs = arena_cut(arena, pair_count(depth) * width);
    if (matrix.format == NARROW_INT16) {
        matrix.scales = arena_cut(arena, width);
        matrix.weights = cut_weights(arena, depth);
    }
    return matrix;
}

Packed cut_packed_by_rows(Arena *arena, NarrowFormat format, ptrdiff_t rows, ptrdiff_t depth,
                          ptrdiff_t cols, ptrdiff_t spare_cols) {
    Packed matrix = cut_packed(arena, format, rows, depth, cols, spare_cols);
    /* Half a panel of two vectors is hardly faster than a whole one. */
    const ptrdiff_t tail = cols % (TILE_VECS == 2 ? TILE_COLS : LANES);
    if (!IS_NARROW(matrix.format) && tail <= LANES / 2 && cols > LANES && depth >= 8 * LANES) {
        matrix.tail_cols = tail;
        matrix.tail_stride = scratch_stride(depth);
        matrix.tail = arena_cut(arena, tail * matrix.tail_stride);
    }
    return matrix;
}

Packed packed_columns(Packed whole, ptrdiff_t first, ptrdiff_t cols) {
    whole.panels += first * whole.depth;
    whole.cols = cols;
    if (whole.pairs)
        whole.pairs += first * pair_count(whole.depth);
    if (whole.scales)
        whole.scales += first;
    return whole;
}

void weigh_packed(const Packed *matrix, Crew crew, const real *source, ptrdiff_t cols,
                  ptrdiff_t depth_stride, ptrdiff_t col_stride) {
    if (matrix->format == NARROW_INT16)
        weigh_terms(matrix->weights, source, crew_share(crew, matrix->depth, LANES), cols,
                    depth_stride, col_stride);
}

void narrow_packed(const Packed *matrix, Crew crew) {
    if (!IS_NARROW(matrix->format))
        return;
    const Range own = crew_share(crew, matrix->cols, TILE_COLS);
    for (ptrdiff_t col = own.begin; col < own.end; col += TILE_COLS) {
        const Packed panel = packed_columns(*matrix, col, min_size(TILE_COLS, own.end - col));
        const Narrowing how = {panel.format, panel.depth, panel.weights.of_b, panel.scales};
        narrow_columns(&how, panel.pairs, packed_layout(0), panel.panels, packed_layout(0),
                       panel.cols);
    }
}

/* In a narrow format, the rows are pairs too. */
static void multiply_rows(const RowList *rows, const real *row_scales, const Packed *matrix,
                          NarrowFormat format, const real *bias, bool accumulate) {
    const ptrdiff_t cols = matrix->cols - matrix->tail_cols;
    if (rows->count == 0 || cols == 0)
        return;
    const real *all = IS_NARROW(format) ? matrix->pairs : matrix->panels;
    const ptrdiff_t depth = IS_NARROW(format) ? pair_count(matrix->depth) : matrix->depth;
    const ptrdiff_t block_depth = even_block(depth, MAX_DEPTH);
    const ptrdiff_t panels = divide_up(cols, TILE_COLS), panel_size = depth * TILE_COLS;
    /* Tiles of even height, since a last tile of one or two rows would run at a third the speed. */
    const ptrdiff_t tiles = divide_up(rows->count, TILE_ROWS);
    const ptrdiff_t low = rows->count / tiles, taller = rows->count % tiles;
    const bool descending = matrix->descending;
    const bool large = panels * panel_size * (ptrdiff_t)sizeof(real) > l2_cache_bytes() / 4;
    /* Tiles take turns on a span of panels. One panel stays in the first-level cache meanwhile,
     * which gains less than the calls cost if tiles are narrow and the weights near anyway. */
    const ptrdiff_t span = !large && TILE_VECS == 2 ? panels : tiles == 1 ? 4 : 1;
    const ptrdiff_t last = panels - 1 - (panels - 1) % span;

    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    Tile tile = {.segments = 1,
                 .a = a,
                 .a_step = 1,
                 .b_step = TILE_COLS,
                 .panel_step = panel_size,
                 .c = c,
                 .format = format};
    for (ptrdiff_t turn = 0; turn < panels; turn += span) {
        ptrdiff_t panel = descending ? last - turn : turn, col = panel * TILE_COLS;
        const real *start = all + panel * panel_size;
        tile.cols = min_size(span * TILE_COLS, cols - col);
        tile.col_scales = matrix->scales ? matrix->scales + col : NULL;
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
                tile.row_scales = row_scales ? row_scales + row : NULL;
                for (int i = 0; i < tile.rows; i++) {
                    a[i] = rows->in[row + i] + k;
                    c[i] = rows->out[row + i] + col;
                }
                tile_multiply(&tile);
            }
        }
    }
}

static void multiply_tail(const RowList *rows, const Packed *matrix, const real *bias,
                          bool accumulate) {
    const ptrdiff_t first = matrix->cols - matrix->tail_cols;
    Gemm dots = {.n = matrix->tail_cols,
                 .k = matrix->depth,
                 .b = {matrix->tail, 1, matrix->tail_stride},
                 .bias = bias ? bias + first : NULL,
                 .accumulate = accumulate};
    for (ptrdiff_t i = 0; i < rows->count; i += dots.m) {
        const real *const *in = rows->in + i;
        real *const *out = rows->out + i;
        /* Evenly spaced rows go together. */
        const ptrdiff_t second = i + 1 < rows->count;
        dots.a = (Matrix){in[0], in[second] - in[0], 1};
        dots.c = out[0] + first;
        dots.c_stride = out[second] - out[0];
        dots.m = 1;
        while (i + dots.m < rows->count && in[dots.m] - in[dots.m - 1] == dots.a.row_stride &&
               out[dots.m] - out[dots.m - 1] == dots.c_stride)
            dots.m++;
        gemm_by_dots(&dots, (Range){0, dots.n});
    }
}

void step_product(const RowList *rows, Packed *matrix, const real *bias, bool accumulate,
                  real *room) {
    if (matrix->cols == 0 ||
        (rows->count * matrix->depth * matrix->cols > 1 << 22 && interrupted()))
        return;
    if (IS_NARROW(matrix->format)) {
        RowList held, others;
        real scales[BLOCK_ROWS];
        held.count = others.count = 0;
        for (ptrdiff_t i = 0; i < rows->count; i++) {
            Narrowing how = {matrix->format, matrix->depth, matrix->weights.of_a,
                             scales + held.count};
            real *pairs = room + held.count * scratch_stride(pair_count(matrix->depth));
            if (isnan(narrow_line(&how, pairs, rows->in[i])))
                list_row(&others, rows->in[i], rows->out[i]);
            else
                list_row(&held, pairs, rows->out[i]);
        }
        multiply_rows(&held, scales, matrix, matrix->format, bias, accumulate);
        multiply_rows(&others, NULL, matrix, NARROW_NONE, bias, accumulate);
    } else {
        multiply_rows(rows, NULL, matrix, NARROW_NONE, bias, accumulate);
        if (matrix->tail_cols > 0)
            multiply_tail(rows, matrix, bias, accumulate);
    }
    matrix->descending = !matrix->descending;
}
