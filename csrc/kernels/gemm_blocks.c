/* A block of b is packed to stay in the second-level cache, and the rows of a stream past it. In
 * float32 they are read where they lie, unless they are transposed. */
#include "kernels/gemm_blocks.h"

#include "kernels/transpose.h"

enum { ROWS_PER_CHECK = 64 * TILE_ROWS };

static const real *element(Matrix matrix, ptrdiff_t row, ptrdiff_t col) {
    return (const real *)matrix.data + row * matrix.row_stride + col * matrix.col_stride;
}

/* A part of an operand that is needed soon: `count` contiguous runs of `length` values. */
typedef struct {
    const real *start;
    ptrdiff_t count, length, stride;
    bool on_odd_runs;
} Runs;

static Runs runs_of(Matrix matrix, Range rows, Range cols) {
    ptrdiff_t height = rows.end - rows.begin, width = cols.end - cols.begin;
    if (height <= 0 || width <= 0)
        return (Runs){0};
    const real *start = element(matrix, rows.begin, cols.begin);
    return matrix.col_stride == 1 ? (Runs){start, height, width, matrix.row_stride, false}
                                  : (Runs){start, width, height, matrix.col_stride, false};
}

/* Has a tile fetch as much of the runs as its terms can, and takes that off them. */
static void fetch_some(Tile *tile, Runs *runs) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    const ptrdiff_t stride_bytes = runs->stride * (ptrdiff_t)sizeof(real);
    tile->upcoming = runs->count > 0 && runs->length > 0 ? runs->start : NULL;
    if (!tile->upcoming)
        return;
    if (runs->count > runs->length) { /* Many short runs: one cache line of each. */
        /* A tile of pairs has half as many steps, so it takes every other run. */
        const bool halved = IS_NARROW(tile->format);
        tile->upcoming_step = stride_bytes * (halved ? 2 : 1);
        tile->upcoming_gap = 0;
        runs->on_odd_runs = halved && !runs->on_odd_runs;
        if (runs->on_odd_runs) {
            tile->upcoming = runs->start + runs->stride;
            return;
        }
        runs->length -= LINE;
        runs->start += runs->length > 0 ? LINE : 0;
    } else {
        tile->upcoming_step = (IS_NARROW(tile->format) ? 2 : 1) * sizeof(real);
        tile->upcoming_gap = stride_bytes;
        runs->count -= TILE_STREAMS;
        runs->start += runs->count > 0 ? TILE_STREAMS * runs->stride : 0;
    }
}

/* A block of b, ready for tiles: column j of the block starts at data + j * panel_step. */
typedef struct {
    const real *data, *scales;
    ptrdiff_t row_step, panel_step;
    Range terms, cols;
    Runs next_b; /* What the next block is packed from. */
    bool a_is_cached;
} Block;

/* Some rows of a, each contiguous and in the format of the product. */
typedef struct {
    const real *data;
    ptrdiff_t stride;
    real scales[STRIP_ROWS];
} Strip;

/* Transposed rows are rounded where they lie. */
static void narrow_strip(Strip *strip, ptrdiff_t rows, const Block *block, Workspace *space) {
    /* Each row is rounded once for each block of columns, but must count only once. */
    const bool counts = block->cols.begin == 0;
    const bool weighs = counts || space->format == NARROW_INT16;
    Narrowing how = {space->format, length_of(block->terms),
                     weighs ? space->weights.of_a + block->terms.begin : NULL, strip->scales};
    const ptrdiff_t stride = scratch_stride(pair_count(how.depth));
    double squares = 0;
    for (ptrdiff_t i = 0; i < rows; i++, how.scales++)
        squares += narrow_line(&how, space->strip + i * stride, strip->data + i * strip->stride);
    strip->data = space->strip;
    strip->stride = stride;
    space->uncancelled += counts ? squares : 0;
}

static void fill_strip(Strip *strip, Matrix a, Range rows, const Block *block, Workspace *space) {
    const ptrdiff_t depth = length_of(block->terms);
    const real *first = element(a, rows.begin, block->terms.begin);
    const bool in_place = a.col_stride == 1 || depth <= 1;
    strip->data = in_place ? first : space->strip;
    strip->stride = in_place ? a.row_stride : scratch_stride(depth);
    if (!in_place && a.row_stride == 1)
        transpose_strip(space->strip, strip->stride, first, a.col_stride, depth, length_of(rows),
                        NULL);
    else if (!in_place)
        for (ptrdiff_t i = 0; i < length_of(rows); i++)
            for (ptrdiff_t k = 0; k < depth; k++)
                space->strip[i * strip->stride + k] = first[i * a.row_stride + k * a.col_stride];
    if (IS_NARROW(space->format))
        narrow_strip(strip, length_of(rows), block, space);
}

static void multiply_block(const Gemm *product, Range rows, const Block *block, Workspace *space) {
    const real *a[TILE_ROWS], *bias = block->terms.begin == 0 ? product->bias : NULL;
    real *c[TILE_ROWS];
    const bool narrow = IS_NARROW(space->format);
    const ptrdiff_t height = product->a.col_stride == 1 ? TILE_ROWS : STRIP_ROWS;
    Tile tile = {.segments = 1,
                 .depth = narrow ? pair_count(length_of(block->terms)) : length_of(block->terms),
                 .a = a,
                 .a_step = 1,
                 .b_step = block->row_step,
                 .panel_step = block->panel_step * TILE_COLS,
                 .c = c,
                 .accumulate = product->accumulate || block->terms.begin > 0,
                 .format = space->format};
    Runs next_a = {0}, next_b = block->next_b;
    Strip strip;
    for (ptrdiff_t row = rows.begin, in_strip = 0; row < rows.end; row += TILE_ROWS) {
        if ((row - rows.begin) % ROWS_PER_CHECK == ROWS_PER_CHECK - TILE_ROWS && interrupted())
            return;
        if (in_strip == 0) {
            fill_strip(&strip, product->a, (Range){row, min_size(row + height, rows.end)}, block,
                       space);
            Range ahead = {row + height, min_size(row + 2 * height, rows.end)};
            if (!block->a_is_cached)
                next_a = runs_of(product->a, ahead, block->terms);
        }
        tile.rows = (int)min_size(TILE_ROWS, rows.end - row);
        tile.row_scales = strip.scales + in_strip;
        for (int i = 0; i < tile.rows; i++)
            a[i] = strip.data + (in_strip + i) * strip.stride;
        for (ptrdiff_t col = block->cols.begin; col < block->cols.end; col += tile.cols) {
            fetch_some(&tile, next_a.count > 0 && next_a.length > 0 ? &next_a : &next_b);
            tile.cols = block->cols.end - col;
            if (tile.upcoming) /* Runs are taken off a panel at a time. */
                tile.cols = min_size(TILE_COLS, tile.cols);
            tile.b = block->data + (col - block->cols.begin) * block->panel_step;
            tile.col_scales = narrow ? block->scales + (col - block->cols.begin) : NULL;
            tile.bias = bias ? bias + col : NULL;
            for (int i = 0; i < tile.rows; i++)
                c[i] = (real *)product->c + (row + i) * product->c_stride + col;
            tile_multiply(&tile);
        }
        in_strip = in_strip + TILE_ROWS == height ? 0 : in_strip + TILE_ROWS;
    }
}

static void narrow_panels(real *panels, real *scales, Matrix b, Range terms, Range cols,
                          const Workspace *space) {
    const ptrdiff_t pairs = pair_count(length_of(terms));
    const real *first = element(b, terms.begin, cols.begin);
    Narrowing how = {space->format, length_of(terms),
                     space->format == NARROW_INT16 ? space->weights.of_b + terms.begin : NULL,
                     scales};
    if (b.col_stride == 1) {
        narrow_columns(&how, panels, packed_layout(pairs), first, (Layout){b.row_stride, TILE_COLS},
                       length_of(cols));
        return;
    }
    /* Rounding first leaves half as much to transpose. */
    for (ptrdiff_t col = 0; col < length_of(cols); col += LANES) {
        const ptrdiff_t count = min_size(LANES, length_of(cols) - col);
        const real *columns[LANES];
        vec_store(scales + col, vec_zero());
        for (ptrdiff_t j = 0; j < count; j++, how.scales++) {
            real *line = space->strip + j * scratch_stride(pairs);
            narrow_line(&how, line, first + (col + j) * b.col_stride);
            columns[j] = line;
        }
        pack_columns(panels + col / TILE_COLS * pairs * TILE_COLS + col % TILE_COLS, columns, pairs,
                     count);
    }
}

/* Packs this thread's share. */
static Block pack_block(Matrix b, Range terms, Range cols, Workspace *space) {
    const bool narrow = IS_NARROW(space->format);
    const ptrdiff_t depth = narrow ? pair_count(length_of(terms)) : length_of(terms);
    real *panels = space->blocks[space->turn ^= 1];
    real *scales = panels + packed_size(depth, length_of(cols));
    const Range own = crew_share(space->crew, length_of(cols), TILE_COLS);
    const Range own_cols = {cols.begin + own.begin, cols.begin + own.end};
    if (own.begin < own.end && narrow)
        narrow_panels(panels + own.begin * depth, scales + own.begin, b, terms, own_cols, space);
    else if (own.begin < own.end)
        pack_panels(panels + own.begin * depth, element(b, terms.begin, own_cols.begin), depth,
                    length_of(own), b.row_stride, b.col_stride);
    return (Block){panels, scales, TILE_COLS, depth, terms, cols, {0}, false};
}

void multiply_rectangle(const Gemm *product, Range rows, Range cols, Workspace *space) {
    const Matrix b = product->b;
    const bool narrow = IS_NARROW(space->format);
    /* Transposed rows pass through the strip in float32. */
    const ptrdiff_t most_steps = narrow && product->a.col_stride != 1 ? TILE_DEPTH / 2 : TILE_DEPTH;
    const ptrdiff_t steps = even_block(narrow ? pair_count(product->k) : product->k, most_steps);
    const ptrdiff_t depth = narrow ? 2 * steps : steps;
    const ptrdiff_t most_panels = block_capacity() / ((steps + narrow) * TILE_COLS);
    const bool in_place = product->m <= FEW_ROWS && b.col_stride == 1;
    /* When all of a's rows stay in cache, packing b is what waits for memory. Small blocks then
     * leave room to fetch the next one while this one is multiplied. */
    const bool a_fits = !narrow && space->crew.size == 1 && product->a.col_stride == 1 &&
                        length_of(rows) * depth <= block_capacity() * 2 / 3;
    const ptrdiff_t width =
        TILE_COLS * (a_fits ? 1 : even_block(divide_up(length_of(cols), TILE_COLS), most_panels));
    ptrdiff_t k = 0;
    do { /* At least once, so that an empty sum still writes c. */
        const Range terms = {k, min_size(k + depth, product->k)};
        ptrdiff_t col = cols.begin;
        if (in_place) {
            col += length_of(cols) / LANES * LANES;
            Block block = {.data = element(b, k, cols.begin),
                           .row_step = b.row_stride,
                           .panel_step = 1,
                           .terms = terms,
                           .cols = {cols.begin, col}};
            multiply_block(product, rows, &block, space);
            if (interrupted())
                return;
        }
        for (; col < cols.end; col += width) {
            Block block =
                pack_block(b, terms, (Range){col, min_size(col + width, cols.end)}, space);
            if (crew_meet(space->crew))
                return;
            if (a_fits) {
                const bool wraps = block.cols.end == cols.end;
                const ptrdiff_t next_col = wraps ? cols.begin : block.cols.end;
                const ptrdiff_t next_k = wraps ? terms.end : k;
                block.a_is_cached = col > cols.begin;
                block.next_b = runs_of(b, (Range){next_k, min_size(next_k + depth, product->k)},
                                       (Range){next_col, min_size(next_col + width, cols.end)});
            }
            multiply_block(product, rows, &block, space);
        }
        k += depth;
    } while (k < product->k);
}
