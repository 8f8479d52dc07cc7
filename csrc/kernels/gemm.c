/* Each thread takes a block of c and packs its own operands, so none waits for another. A block
 * of b is packed to stay in the second-level cache, and the rows of a stream past it unpacked. */
#include "kernels/gemm.h"

#include <string.h>

#include "kernels/tile.h"
#include "runtime/buffers.h"

enum {
    /* Rows of a transposed a that are packed together: whole cache lines of each column. */
    STRIP_ROWS = 8 * TILE_ROWS,
    STRIP_SIZE = STRIP_ROWS * TILE_DEPTH,
    ROWS_PER_CHECK = 64 * TILE_ROWS,
    MOST_CLAIMS = 16, /* Of one thread in a batch, whose products may be tiny. */
    /* With so few rows, b is read too few times to repay packing. */
    FEW_ROWS = TILE_ROWS,
    /* About 2 microseconds of vector multiply-adds, which covers handing work to a thread. */
    THREAD_GRAIN = 12000 * LANES,
};

static ptrdiff_t block_capacity(void) {
    return max_size(l2_cache_bytes() / 2 / (ptrdiff_t)sizeof(real), TILE_DEPTH * TILE_COLS);
}

size_t gemm_scratch_bytes(void) {
    return (size_t)(STRIP_SIZE + block_capacity()) * sizeof(real);
}

static const real *element(Matrix matrix, ptrdiff_t row, ptrdiff_t col) {
    return (const real *)matrix.data + row * matrix.row_stride + col * matrix.col_stride;
}

/* Copies a strip of a into tiles of (depth, TILE_ROWS). */
static void pack_strip(real *restrict strip, Matrix a, Range rows, Range terms) {
    /* Columns are read a group at a time, so that each tile is written in whole cache lines. */
    enum { GROUP = 8 };
    ptrdiff_t height = rows.end - rows.begin, depth = terms.end - terms.begin;
    for (ptrdiff_t first = 0; first < depth; first += GROUP) {
        ptrdiff_t count = min_size(GROUP, depth - first);
        for (ptrdiff_t row = 0; row < height; row += TILE_ROWS) {
            const real *from = element(a, rows.begin + row, terms.begin + first);
            real *to = strip + row * TILE_DEPTH + first * TILE_ROWS;
            if (a.row_stride == 1 && count == GROUP && row + TILE_ROWS <= height) {
                UNROLLED for (int k = 0; k < GROUP; k++) {
                    memcpy(to + k * TILE_ROWS, from + k * a.col_stride, TILE_ROWS * sizeof(real));
                }
                continue;
            }
            for (ptrdiff_t k = 0; k < count; k++)
                for (ptrdiff_t i = 0; i < min_size(TILE_ROWS, height - row); i++)
                    to[k * TILE_ROWS + i] = from[k * a.col_stride + i * a.row_stride];
        }
    }
}

/* A part of an operand that is needed soon: `count` contiguous runs of `length` values. */
typedef struct {
    const real *start;
    ptrdiff_t count, length, stride;
} Runs;

static Runs runs_of(Matrix matrix, Range rows, Range cols) {
    ptrdiff_t height = rows.end - rows.begin, width = cols.end - cols.begin;
    if (height <= 0 || width <= 0)
        return (Runs){0};
    const real *start = element(matrix, rows.begin, cols.begin);
    return matrix.col_stride == 1 ? (Runs){start, height, width, matrix.row_stride}
                                  : (Runs){start, width, height, matrix.col_stride};
}

/* Has a tile fetch as much of the runs as its terms can, and takes that off them. */
static void fetch_some(Tile *tile, Runs *runs) {
    enum { LINE = CACHE_LINE / sizeof(real) };
    const ptrdiff_t stride_bytes = runs->stride * (ptrdiff_t)sizeof(real);
    tile->upcoming = runs->count > 0 && runs->length > 0 ? runs->start : NULL;
    if (!tile->upcoming)
        return;
    if (runs->count > runs->length) { /* Many short runs: one cache line of each. */
        tile->upcoming_step = stride_bytes;
        tile->upcoming_gap = 0;
        runs->length -= LINE;
        runs->start += runs->length > 0 ? LINE : 0;
    } else {
        tile->upcoming_step = sizeof(real);
        tile->upcoming_gap = stride_bytes;
        runs->count -= TILE_STREAMS;
        runs->start += runs->count > 0 ? TILE_STREAMS * runs->stride : 0;
    }
}

/* A block of b, ready for tiles: column j of the block starts at data + j * panel_step. */
typedef struct {
    const real *data;
    ptrdiff_t row_step, panel_step;
    Range terms, cols;
    Runs next_b; /* What the next block is packed from. */
    bool a_is_cached;
} Block;

static void multiply_block(const Gemm *product, Range rows, const Block *block, real *strip) {
    const real *a[TILE_ROWS], *bias = block->terms.begin == 0 ? product->bias : NULL;
    real *c[TILE_ROWS];
    bool pack_a = product->a.col_stride != 1 && product->k > 1;
    Tile tile = {.segments = 1,
                 .depth = block->terms.end - block->terms.begin,
                 .a = a,
                 .a_step = pack_a ? TILE_ROWS : 1,
                 .b_step = block->row_step,
                 .panel_step = block->panel_step * TILE_COLS,
                 .c = c,
                 .accumulate = product->accumulate || block->terms.begin > 0};
    Runs next_a = {0}, next_b = block->next_b;
    for (ptrdiff_t row = rows.begin; row < rows.end; row += TILE_ROWS) {
        if ((row - rows.begin) % ROWS_PER_CHECK == ROWS_PER_CHECK - TILE_ROWS && interrupted())
            return;
        ptrdiff_t in_strip = pack_a ? (row - rows.begin) % STRIP_ROWS : 0;
        if (in_strip == 0 && !block->a_is_cached) {
            ptrdiff_t height = pack_a ? STRIP_ROWS : TILE_ROWS;
            Range ahead = {row + height, min_size(row + 2 * height, rows.end)};
            next_a = runs_of(product->a, ahead, block->terms);
        }
        if (pack_a && in_strip == 0)
            pack_strip(strip, product->a, (Range){row, min_size(row + STRIP_ROWS, rows.end)},
                       block->terms);
        tile.rows = (int)min_size(TILE_ROWS, rows.end - row);
        for (int i = 0; i < tile.rows; i++)
            a[i] = pack_a ? strip + in_strip * TILE_DEPTH + i
                          : element(product->a, row + i, block->terms.begin);
        for (ptrdiff_t col = block->cols.begin; col < block->cols.end; col += tile.cols) {
            fetch_some(&tile, next_a.count > 0 && next_a.length > 0 ? &next_a : &next_b);
            tile.cols = block->cols.end - col;
            if (tile.upcoming) /* Runs are taken off a panel at a time. */
                tile.cols = min_size(TILE_COLS, tile.cols);
            tile.b = block->data + (col - block->cols.begin) * block->panel_step;
            tile.bias = bias ? bias + col : NULL;
            for (int i = 0; i < tile.rows; i++)
                c[i] = (real *)product->c + (row + i) * product->c_stride + col;
            tile_multiply(&tile);
        }
    }
}

static void multiply_range(const Gemm *product, Range rows, Range cols, real *scratch) {
    Matrix b = product->b;
    real *strip = scratch, *packed = scratch + STRIP_SIZE;
    ptrdiff_t depth = even_block(product->k, TILE_DEPTH), k = 0;
    bool in_place = product->m <= FEW_ROWS && b.col_stride == 1;
    ptrdiff_t panels = divide_up(cols.end - cols.begin, TILE_COLS);
    ptrdiff_t width = even_block(panels, block_capacity() / (depth * TILE_COLS)) * TILE_COLS;
    /* When all of a's rows stay in cache, packing b is what waits for memory. Small blocks then
     * leave room to fetch the next one while this one is multiplied. */
    bool a_fits =
        product->a.col_stride == 1 && (rows.end - rows.begin) * depth <= block_capacity() * 2 / 3;
    if (a_fits)
        width = TILE_COLS;
    do { /* At least once, so that an empty sum still writes c. */
        Range terms = {k, min_size(k + depth, product->k)};
        ptrdiff_t col = cols.begin, count = terms.end - terms.begin;
        if (in_place) {
            col += (cols.end - cols.begin) / LANES * LANES;
            Block block = {element(b, k, cols.begin), b.row_stride, 1,    terms,
                           {cols.begin, col},         {0},          false};
            multiply_block(product, rows, &block, strip);
        }
        for (; col < cols.end; col += width) {
            Block block = {packed,
                           TILE_COLS,
                           count,
                           terms,
                           {col, min_size(col + width, cols.end)},
                           {0},
                           a_fits && col > cols.begin};
            bool wraps = block.cols.end == cols.end;
            ptrdiff_t next_col = wraps ? cols.begin : block.cols.end,
                      next_k = wraps ? terms.end : k;
            if (a_fits)
                block.next_b = runs_of(b, (Range){next_k, min_size(next_k + depth, product->k)},
                                       (Range){next_col, min_size(next_col + width, cols.end)});
            pack_panels(packed, element(b, k, col), count, block.cols.end - col, b.row_stride,
                        b.col_stride);
            multiply_block(product, rows, &block, strip);
            if (!wraps && interrupted())
                return;
        }
        k += depth;
    } while (k < product->k && !interrupted());
}

/* Into how many parts to cut the columns, so that the slowest thread finishes soonest. */
static int column_parts(const Gemm *product, int threads) {
    /* Packing a vector of b, or reading a value of a, in units of one vector multiply-add. */
    const double b_cost = product->b.col_stride == 1 ? 8 : 12;
    const double a_cost = product->a.col_stride == 1 ? 0.25 : 1;
    int best = 1;
    double least = INFINITY;
    for (int parts = 1; parts <= threads; parts++) {
        double vecs = (double)divide_up(divide_up(product->n, LANES), parts);
        double rows = (double)divide_up(product->m, threads / parts);
        double cost = rows * vecs + b_cost * vecs + a_cost * rows;
        if (cost < least) {
            least = cost;
            best = parts;
        }
    }
    return best;
}

static bool suits_dots(const Gemm *product) {
    return product->m <= FEW_ROWS && product->k >= LANES && product->a.col_stride == 1 &&
           product->b.row_stride == 1;
}

void gemm_share(const Gemm *product, Worker worker, void *scratch) {
    if (suits_dots(product)) {
        gemm_by_dots(product, share_of(product->n, LANES, worker.rank, worker.size));
        return;
    }
    int col_parts = column_parts(product, worker.size), row_parts = worker.size / col_parts;
    if (worker.rank >= col_parts * row_parts)
        return;
    Range rows = share_of(product->m, 1, worker.rank / col_parts, row_parts);
    Range cols = share_of(product->n, LANES, worker.rank % col_parts, col_parts);
    if (rows.begin < rows.end && cols.begin < cols.end)
        multiply_range(product, rows, cols, scratch);
}

/* A single column fills one lane of each vector, so compute its transpose, a single row. */
static Gemm widest_form(Gemm product) {
    if (product.n != 1 || product.c_stride != 1 || product.bias)
        return product;
    Matrix a = product.a, b = product.b;
    product.a = (Matrix){b.data, b.col_stride, b.row_stride};
    product.b = (Matrix){a.data, a.col_stride, a.row_stride};
    product.n = product.c_stride = product.m;
    product.m = 1;
    return product;
}

static Gemm product_at(const GemmBatch *batch, ptrdiff_t index) {
    Gemm product = batch->first;
    product.a.data = (const real *)product.a.data + batch->a_offsets[index];
    product.b.data = (const real *)product.b.data + batch->b_offsets[index];
    product.c = (real *)product.c + index * product.m * product.c_stride;
    return widest_form(product);
}

/* Threads take whole products while there is one for each, then share the remaining ones. */
static Status run_batch(const void *context, Worker worker) {
    const GemmBatch *batch = context;
    void *scratch = buffer_take(gemm_scratch_bytes());
    if (!scratch)
        return STATUS_NO_MEMORY;
    ptrdiff_t each = batch->count / worker.size;
    const ptrdiff_t parts = min_size(each, MOST_CLAIMS) * worker.size;
    for (Claims claims = claims_of(worker, parts); claim_task(&claims);) {
        Range own = share_of(each * worker.size, 1, claims.task, parts);
        for (ptrdiff_t i = own.begin; i < own.end && (i % 16 != 15 || !interrupted()); i++) {
            Gemm product = product_at(batch, i);
            gemm_share(&product, (Worker){.rank = 0, .size = 1}, scratch);
        }
    }
    for (ptrdiff_t i = worker.size * each; i < batch->count; i++) {
        Gemm product = product_at(batch, i);
        gemm_share(&product, worker, scratch);
    }
    buffer_give(scratch);
    return STATUS_OK;
}

Status KERNEL(gemm_batch)(const void *arguments) {
    const GemmBatch *batch = arguments;
    Gemm first = widest_form(batch->first);
    /* Reading an operand or writing the result costs as much as several multiply-adds. */
    double work = (double)batch->count * (first.m + 8) * (first.n + LANES) * (first.k + 8);
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads_for(work, THREAD_GRAIN), run_batch, batch);
    float_mode_set(mode);
    return status;
}

Status KERNEL(gemm)(const void *arguments) {
    const ptrdiff_t no_offset = 0;
    return KERNEL(gemm_batch)(&(GemmBatch){*(const Gemm *)arguments, 1, &no_offset, &no_offset});
}
