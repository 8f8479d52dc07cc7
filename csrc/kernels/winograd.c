/* The team transforms the filters once. Each thread then claims blocks of patches: it transforms
 * their sources, and for a strip of target channels at a time, multiplies and transforms back. */
#include "kernels/winograd.h"

#include <string.h>

#include "kernels/transpose.h"
#include "runtime/buffers.h"
#include "runtime/pool.h"

enum {
    STRIP_COLS = 64,
    /* Source channels of the filters that are transposed together. */
    FILTER_BLOCK = 16,
    LEAST_PATCHES = 4 * TILE_ROWS,
    MOST_PATCHES = 8 * TILE_ROWS,
    THREAD_GRAIN = 24000 * LANES,
};

typedef struct {
    const Conv *conv;
    PatchGrid grid;
    ptrdiff_t terms, cols; /* Source and target channels. */
    ptrdiff_t block_patches;
    NarrowFormat format; /* In bfloat16, sources and filters are rounded where they lie. */
    real *filters;       /* Panels in the order of their use: by strip, then point, then column. */
    Barrier *filters_ready;
    _Atomic ptrdiff_t *next_patch;
} Job;

/* One thread's scratch memory: a matrix for each point, with a row for each patch. */
typedef struct {
    Range patches;
    real *sources, *sums;
    const real *zeros;
    ptrdiff_t row_step, source_step, sum_step;
} Block;

bool suits_winograd(const ConvShape *shape, bool transposed) {
    const WindowAxis *axes = shape->windows.axes;
    const double inputs = (double)shape->group_inputs, outputs = (double)shape->group_outputs;
    if (shape->groups != 1 || axes[0].input != 1 || axes[0].output != 1 || axes[0].kernel != 1 ||
        axes[0].padding != 0)
        return false;
    double direct = (double)shape->windows.batch;
    for (const WindowAxis *axis = axes + 1; axis < axes + SPATIAL_AXES; axis++) {
        if (axis->kernel != 3 || axis->stride != 1 || axis->dilation != 1 || axis->padding > 2)
            return false;
        /* The direct method skips taps on padding. */
        direct *= 3.0 * (double)min_size(axis->input, axis->output) - 2 * (axis->padding == 1);
    }
    /* In products for each pair of channels. The transforms are bound by moving bytes, so they
     * weigh more beside wider vectors. Fitted to timings of 16 to 512 channels on Zen 3 and 4. */
    const double weight = (double)min_size(sizeof(vec), 40);
    const double filter_cost = 0.75 * weight, channel_cost = 5 + weight / 8;
    const double patch_cost = 1 + channel_cost / inputs + channel_cost / outputs;
    double patches = (double)patch_grid(&shape->windows, transposed).count;
    return POINTS * (patches * patch_cost + filter_cost) < direct;
}

static real *panel_at(const Job *job, ptrdiff_t col, int point) {
    ptrdiff_t strip = col / STRIP_COLS * STRIP_COLS;
    ptrdiff_t width = round_up(min_size(STRIP_COLS, job->cols - strip), TILE_COLS);
    return job->filters + (strip * POINTS + point * width + col - strip) * job->terms;
}

/* Fills `taps`, which is (FILTER_BLOCK, FILTER_TAPS, TILE_COLS), with part of a panel's filters. */
static void gather_filters(const Job *job, real *taps, Range terms, Range cols) {
    const Conv *conv = job->conv;
    const real *weight = conv->weight, *scale = conv->scale;
    const ptrdiff_t depth = terms.end - terms.begin, width = cols.end - cols.begin;
    ptrdiff_t places[FILTER_BLOCK * FILTER_TAPS];
    if (!conv->transposed) {
        for (ptrdiff_t i = 0; i < depth * FILTER_TAPS; i++)
            places[i] = i * TILE_COLS;
        scatter_columns(taps, places,
                        weight + (cols.begin * job->terms + terms.begin) * FILTER_TAPS,
                        job->terms * FILTER_TAPS, width, depth * FILTER_TAPS,
                        scale ? scale + cols.begin : NULL);
        return;
    }
    for (ptrdiff_t tap = 0; tap < FILTER_TAPS; tap++)
        places[tap] = (FILTER_TAPS - 1 - tap) * TILE_COLS;
    for (ptrdiff_t k = terms.begin; k < terms.end; k++, taps += FILTER_TAPS * TILE_COLS)
        scatter_columns(taps, places, weight + (k * job->cols + cols.begin) * FILTER_TAPS,
                        FILTER_TAPS, width, FILTER_TAPS, NULL);
}

INLINE void filter_points(vec u[4], vec g0, vec g1, vec g2) {
    u[0] = g0;
    u[1] = (g0 + g2 + g1) * (real)0.5;
    u[2] = (g0 + g2 - g1) * (real)0.5;
    u[3] = g2;
}

/* Row y of the points of `count` filters. A row at a time keeps the streams of stores few. */
INLINE void transform_filter_row(real *to, ptrdiff_t point_step, const real *taps, ptrdiff_t count,
                                 ptrdiff_t width, int y) {
    for (ptrdiff_t k = 0; k < count; k++, taps += FILTER_TAPS * TILE_COLS, to += TILE_COLS)
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            vec columns[3][4], u[4];
            UNROLLED for (int x = 0; x < 3; x++) {
                const real *g = taps + x * TILE_COLS + j;
                filter_points(columns[x], vec_load(g), vec_load(g + 3 * TILE_COLS),
                              vec_load(g + 6 * TILE_COLS));
            }
            filter_points(u, columns[0][y], columns[1][y], columns[2][y]);
            UNROLLED for (int x = 0; x < 4; x++) {
                vec_store(to + (4 * y + x) * point_step + j, u[x]);
            }
        }
}

static void transform_filters(const Job *job, Worker worker) {
    _Alignas(CACHE_LINE) real taps[FILTER_BLOCK * FILTER_TAPS * TILE_COLS];
    const ptrdiff_t blocks = divide_up(job->terms, FILTER_BLOCK);
    Range own = share_of(divide_up(job->cols, TILE_COLS) * blocks, 1, worker.rank, worker.size);
    for (ptrdiff_t task = own.begin; task < own.end; task++) {
        ptrdiff_t col = task / blocks * TILE_COLS, k = task % blocks * FILTER_BLOCK;
        ptrdiff_t width = min_size(TILE_COLS, job->cols - col);
        ptrdiff_t depth = min_size(FILTER_BLOCK, job->terms - k);
        gather_filters(job, taps, (Range){k, k + depth}, (Range){col, col + width});
        real *panel = panel_at(job, col, 0);
        UNROLLED for (int y = 0; y < 4; y++) {
            transform_filter_row(panel + k * TILE_COLS, panel_at(job, col, 1) - panel, taps, depth,
                                 width, y);
        }
    }
}

static void narrow_filters(const Job *job, Worker worker) {
    const Range own =
        share_of(POINTS * round_up(job->cols, TILE_COLS), TILE_COLS, worker.rank, worker.size);
    narrow_in_place(job->filters + own.begin * job->terms, job->terms * TILE_COLS, job->terms,
                    length_of(own));
}

static void transform_block(const Job *job, const Block *block) {
    const ptrdiff_t terms = job->terms, step = block->source_step;
    real *to = block->sources;
    for (ptrdiff_t i = block->patches.begin; i < block->patches.end; i++, to += block->row_step) {
        const real *pixels[POINTS];
        find_sources(pixels, &job->grid, patch_at(&job->grid, i), job->conv->source, terms,
                     block->zeros);
        ptrdiff_t c = 0;
        for (; c + LANES <= terms; c += LANES)
            transform_sources(to + c, step, pixels, c, LANES);
        if (c < terms)
            transform_sources(to + c, step, pixels, c, terms - c);
        for (int point = 0; IS_NARROW(job->format) && point < POINTS; point++)
            narrow_line(&(Narrowing){job->format, .depth = terms}, to + point * step,
                        to + point * step);
    }
}

/* Where one of TILE_VECS parts of the filters starts that lie `size` after the tile's. */
INLINE const real *next_filters(const Job *job, const Tile *tile, ptrdiff_t size, ptrdiff_t part) {
    return tile->b + size + part * size / (IS_NARROW(job->format) ? 2 * TILE_VECS : TILE_VECS);
}

static void multiply_strip(const Job *job, const Block *block, Range cols) {
    const ptrdiff_t count = block->patches.end - block->patches.begin;
    const ptrdiff_t size = packed_size(job->terms, cols.end - cols.begin);
    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    Tile tile = {.cols = round_up(cols.end - cols.begin, LANES),
                 .segments = 1,
                 .depth = IS_NARROW(job->format) ? pair_count(job->terms) : job->terms,
                 .a = a,
                 .a_step = 1,
                 .b = panel_at(job, cols.begin, 0),
                 .b_step = TILE_COLS,
                 .panel_step = job->terms * TILE_COLS,
                 .c = c,
                 .format = job->format};
    for (int point = 0; point < POINTS; point++, tile.b += size)
        for (ptrdiff_t part = 0, row = 0; row < count; part++, row += tile.rows) {
            tile.rows = next_tile_rows(count - row);
            /* The first tiles each fetch a part of the next point's filters. */
            tile.upcoming = part < TILE_VECS ? next_filters(job, &tile, size, part) : NULL;
            for (int i = 0; i < tile.rows; i++) {
                a[i] = block->sources + point * block->source_step + (row + i) * block->row_step;
                c[i] = block->sums + point * block->sum_step + (row + i) * STRIP_COLS;
            }
            tile_multiply(&tile);
        }
}

/* Writes `count` channels of a patch's pixels, which start at `places` in the target. */
INLINE void finish_channels(const Conv *conv, const real *sums, ptrdiff_t point_step,
                            const ptrdiff_t places[4], ptrdiff_t col, ptrdiff_t count) {
    vec rows[2][4];
    UNROLLED for (int x = 0; x < 4; x++) {
        vec m1 = vec_load(sums + (4 + x) * point_step), m2 = vec_load(sums + (8 + x) * point_step);
        rows[0][x] = m1 + m2 + vec_load(sums + x * point_step);
        rows[1][x] = m1 - m2 - vec_load(sums + (12 + x) * point_step);
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        if (places[i] < 0)
            continue;
        const vec *m = rows[i / 2];
        vec y = i % 2 ? m[1] - m[2] - m[3] : m[1] + m[2] + m[0];
        if (conv->residual)
            y += vec_load_part((const real *)conv->residual + places[i] + col, count);
        if (conv->bias)
            y += vec_load_part((const real *)conv->bias + col, count);
        vec_store_part((real *)conv->target + places[i] + col,
                       conv->relu ? vec_max(vec_zero(), y) : y, count);
    }
}

static void finish_strip(const Job *job, const Block *block, Range cols) {
    const Conv conv = *job->conv; /* A copy, which stores cannot alias. */
    const ptrdiff_t step = block->sum_step;
    const real *sums = block->sums;
    for (ptrdiff_t i = block->patches.begin; i < block->patches.end; i++, sums += STRIP_COLS) {
        const Patch patch = patch_at(&job->grid, i);
        ptrdiff_t places[4], col = cols.begin;
        UNROLLED for (int pixel = 0; pixel < 4; pixel++) {
            places[pixel] = target_pixel(&job->grid, patch, pixel) * job->cols;
        }
        for (; col + LANES <= cols.end; col += LANES)
            finish_channels(&conv, sums + col - cols.begin, step, places, col, LANES);
        if (col < cols.end)
            finish_channels(&conv, sums + col - cols.begin, step, places, col, cols.end - col);
    }
}

static Status run_share(const void *context, Worker worker) {
    const Job *job = context;
    transform_filters(job, worker);
    barrier_wait(job->filters_ready, worker.size);
    if (IS_NARROW(job->format)) {
        narrow_filters(job, worker);
        barrier_wait(job->filters_ready, worker.size);
    }

    Block block = {.row_step = scratch_stride(job->terms),
                   .sum_step = scratch_stride(job->block_patches * STRIP_COLS)};
    block.source_step = scratch_stride(job->block_patches * block.row_step);
    real *zeros = buffer_take(
        (size_t)(block.row_step + POINTS * (block.source_step + block.sum_step)) * sizeof(real));
    if (!zeros)
        return STATUS_NO_MEMORY;
    block.zeros = memset(zeros, 0, (size_t)block.row_step * sizeof(real));
    block.sources = zeros + block.row_step;
    block.sums = block.sources + POINTS * block.source_step;

    const ptrdiff_t size = job->block_patches;
    for (ptrdiff_t first; (first = atomic_fetch_add(job->next_patch, size)) < job->grid.count;) {
        if (interrupted())
            break;
        block.patches = (Range){first, min_size(first + size, job->grid.count)};
        transform_block(job, &block);
        for (ptrdiff_t col = 0; col < job->cols; col += STRIP_COLS) {
            Range cols = {col, min_size(col + STRIP_COLS, job->cols)};
            multiply_strip(job, &block, cols);
            finish_strip(job, &block, cols);
        }
    }
    buffer_give(zeros);
    return STATUS_OK;
}

/* Few enough that a block stays in the second-level cache, unless the filters do not: reading
 * those once for each block is then the larger cost. */
static ptrdiff_t block_patches(const Job *job, int threads) {
    const ptrdiff_t values = l2_cache_bytes() / (ptrdiff_t)sizeof(real) / POINTS;
    ptrdiff_t most = job->terms * job->cols <= values / 2 ? LEAST_PATCHES : MOST_PATCHES;
    return divide_up(job->grid.count, round_up(divide_up(job->grid.count, most), threads));
}

Status winograd(const Conv *conv) {
    const ConvShape *shape = &conv->shape;
    Barrier filters_ready = {0};
    _Atomic ptrdiff_t next_patch = 0;
    Job job = {.conv = conv,
               .grid = patch_grid(&shape->windows, conv->transposed),
               .terms = conv->transposed ? shape->group_outputs : shape->group_inputs,
               .cols = conv->transposed ? shape->group_inputs : shape->group_outputs,
               .filters_ready = &filters_ready,
               .next_patch = &next_patch};
    const ptrdiff_t filter_size = POINTS * packed_size(job.terms, job.cols);
    const int threads = threads_for((double)filter_size * (double)job.grid.count, THREAD_GRAIN);
    job.format = bfloat16_if_faster(job.grid.count, job.cols, job.terms);
    job.block_patches = block_patches(&job, threads);
    job.filters = buffer_take((size_t)filter_size * sizeof(real));
    if (!job.filters)
        return STATUS_NO_MEMORY;
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, run_share, &job);
    float_mode_set(mode);
    buffer_give(job.filters);
    return status;
}
