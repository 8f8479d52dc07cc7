/* The gradient of the filters' points is a product for each point: a row is an output channel, a
 * column an input channel, and the terms are patches. A task sums one block of these over a chunk
 * of the patches, and then turns the points back into taps. */
#include <string.h>

#include "kernels/conv_partials.h"
#include "kernels/partial_sums.h"
#include "kernels/transpose.h"
#include "kernels/winograd.h"
#include "runtime/buffers.h"

enum {
    BLOCK_CHANNELS = 128,
    STRIP_PATCHES = 64,
    /* Blocks times chunks that keep a pool busy, and the patches that repay a chunk's own sums. */
    ENOUGH_TASKS = 16,
    CHUNK_PATCHES = 512,
    THREAD_GRAIN = 24000 * LANES,
};

typedef struct {
    const ConvWeightGrad *call;
    PatchGrid grid;
    ptrdiff_t row_blocks, col_blocks, chunks;
    NarrowFormat format; /* In bfloat16, each strip is rounded where it lies. */
    PartialGrads partials;
    _Atomic ptrdiff_t *next_task;
} Job;

/* One thread's block. It has a matrix of each kind for each point, `..._step` apart. */
typedef struct {
    Range rows, cols;
    real *grads;   /* (STRIP_PATCHES, rows), with rows `grad_stride` apart */
    real *sources; /* (STRIP_PATCHES, cols), in panels */
    real *sums;    /* (rows, cols), with rows `sum_stride` apart */
    ptrdiff_t grad_stride, sum_stride, grad_step, source_step, sum_step;
    real *bias_sums; /* (rows), or NULL if another block sums these rows. */
} Block;

static const real zeros[BLOCK_CHANNELS];

INLINE void grad_points(vec z[4], vec y0, vec y1) {
    z[0] = y0;
    z[1] = y0 + y1;
    z[2] = y0 - y1;
    z[3] = -y1;
}

INLINE void transform_grads(real *to, ptrdiff_t point_step, const real *const pixels[4],
                            real *bias_sums, ptrdiff_t row, ptrdiff_t count) {
    vec columns[2][4], z[4];
    UNROLLED for (int x = 0; x < 2; x++) {
        grad_points(columns[x], vec_load_part(pixels[x] + row, count),
                    vec_load_part(pixels[2 + x] + row, count));
    }
    UNROLLED for (int y = 0; y < 4; y++) {
        grad_points(z, columns[0][y], columns[1][y]);
        UNROLLED for (int x = 0; x < 4; x++) {
            vec_store(to + (4 * y + x) * point_step + row, z[x]);
        }
        if (y == 1 && bias_sums) /* This point is the sum of the four pixels. */
            vec_store_part(bias_sums + row, vec_load_part(bias_sums + row, count) + z[1], count);
    }
}

/* Fills row `k` of the strip. */
static void transform_patch(const Job *job, const Block *shared, Patch patch, ptrdiff_t k) {
    const Block block = *shared; /* A copy, which stores cannot alias. */
    const ConvWeightGrad *call = job->call;
    const ptrdiff_t rows = block.rows.end - block.rows.begin;
    const ptrdiff_t cols = block.cols.end - block.cols.begin;
    const real *pixels[POINTS], *grad = (const real *)call->grad + block.rows.begin;
    UNROLLED for (int i = 0; i < 4; i++) {
        ptrdiff_t pixel = target_pixel(&job->grid, patch, i);
        pixels[i] = pixel < 0 ? zeros : grad + pixel * call->shape.group_outputs;
    }
    real *grads = block.grads + k * block.grad_stride;
    ptrdiff_t j = 0;
    for (; j + LANES <= rows; j += LANES)
        transform_grads(grads, block.grad_step, pixels, block.bias_sums, j, LANES);
    if (j < rows)
        transform_grads(grads, block.grad_step, pixels, block.bias_sums, j, rows - j);

    find_sources(pixels, &job->grid, patch, (const real *)call->input + block.cols.begin,
                 call->shape.group_inputs, zeros);
    for (j = 0; j < cols; j += LANES) {
        real *to = block.sources + (j / TILE_COLS * STRIP_PATCHES + k) * TILE_COLS + j % TILE_COLS;
        if (j + LANES <= cols)
            transform_sources(to, block.source_step, pixels, j, LANES);
        else
            transform_sources(to, block.source_step, pixels, j, cols - j);
    }
}

static void multiply_strip(const Block *block, NarrowFormat format, ptrdiff_t depth,
                           bool accumulate) {
    const ptrdiff_t rows = block->rows.end - block->rows.begin;
    const real *a[TILE_ROWS];
    real *c[TILE_ROWS];
    Tile tile = {.cols = round_up(block->cols.end - block->cols.begin, LANES),
                 .segments = 1,
                 .depth = IS_NARROW(format) ? pair_count(depth) : depth,
                 .a = a,
                 .a_step = block->grad_stride,
                 .b_step = TILE_COLS,
                 .panel_step = STRIP_PATCHES * TILE_COLS,
                 .c = c,
                 .accumulate = accumulate,
                 .format = format};
    for (int point = 0; point < POINTS; point++) {
        real *grads = block->grads + point * block->grad_step;
        real *sources = block->sources + point * block->source_step;
        if (IS_NARROW(format)) {
            const Layout layout = {block->grad_stride, TILE_COLS};
            narrow_columns(&(Narrowing){format, .depth = depth}, grads, layout, grads, layout,
                           rows);
            narrow_in_place(sources, tile.panel_step, depth, tile.cols);
        }
        tile.b = sources;
        for (ptrdiff_t row = 0; row < rows; row += tile.rows) {
            tile.rows = next_tile_rows(rows - row);
            for (int i = 0; i < tile.rows; i++) {
                a[i] = grads + row + i;
                c[i] = block->sums + point * block->sum_step + (row + i) * block->sum_stride;
            }
            tile_multiply(&tile);
        }
    }
}

INLINE void tap_grads(vec g[3], vec u0, vec u1, vec u2, vec u3) {
    vec even = (u1 + u2) * (real)0.5;
    g[0] = u0 + even;
    g[1] = (u1 - u2) * (real)0.5;
    g[2] = even + u3;
}

/* Writes the block's filters, whose rows are `step` apart. */
static void store_filters(const Block *block, real *to, ptrdiff_t step) {
    const ptrdiff_t cols = block->cols.end - block->cols.begin, point_step = block->sum_step;
    _Alignas(CACHE_LINE) real taps[FILTER_TAPS * BLOCK_CHANNELS];
    ptrdiff_t places[FILTER_TAPS];
    for (int tap = 0; tap < FILTER_TAPS; tap++)
        places[tap] = tap * BLOCK_CHANNELS;
    for (ptrdiff_t row = 0; row < block->rows.end - block->rows.begin; row++, to += step) {
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            vec columns[4][3], g[3];
            UNROLLED for (int x = 0; x < 4; x++) {
                const real *u = block->sums + x * point_step + row * block->sum_stride + j;
                tap_grads(columns[x], vec_load(u), vec_load(u + 4 * point_step),
                          vec_load(u + 8 * point_step), vec_load(u + 12 * point_step));
            }
            UNROLLED for (int y = 0; y < 3; y++) {
                tap_grads(g, columns[0][y], columns[1][y], columns[2][y], columns[3][y]);
                UNROLLED for (int x = 0; x < 3; x++) {
                    vec_store(taps + (3 * y + x) * BLOCK_CHANNELS + j, g[x]);
                }
            }
        }
        gather_columns(to, taps, places, cols, FILTER_TAPS);
    }
}

static void run_task(const Job *job, Block *block, ptrdiff_t task) {
    const ptrdiff_t inputs = job->call->shape.group_inputs;
    const ptrdiff_t outputs = job->call->shape.group_outputs;
    block->cols = share_of(inputs, TILE_COLS, task % job->col_blocks, job->col_blocks);
    task /= job->col_blocks;
    block->rows = share_of(outputs, LANES, task % job->row_blocks, job->row_blocks);
    const ptrdiff_t chunk = task / job->row_blocks, filter = chunk * outputs + block->rows.begin;
    bool sums_bias = job->partials.bias && block->cols.begin == 0;
    block->bias_sums = sums_bias ? job->partials.bias + filter : NULL;
    if (sums_bias)
        memset(block->bias_sums, 0, (size_t)(block->rows.end - block->rows.begin) * sizeof(real));

    const Range patches = share_of(job->grid.count, 1, chunk, job->chunks);
    const ptrdiff_t size = even_block(patches.end - patches.begin, STRIP_PATCHES);
    for (ptrdiff_t first = patches.begin; first < patches.end && !interrupted(); first += size) {
        ptrdiff_t depth = min_size(size, patches.end - first);
        for (ptrdiff_t k = 0; k < depth; k++)
            transform_patch(job, block, patch_at(&job->grid, first + k), k);
        multiply_strip(block, job->format, depth, first > patches.begin);
    }
    store_filters(block, job->partials.weight + (filter * inputs + block->cols.begin) * FILTER_TAPS,
                  inputs * FILTER_TAPS);
}

static Status run_share(const void *context, __attribute__((unused)) Worker worker) {
    const Job *job = context;
    const ConvShape *shape = &job->call->shape;
    /* The first blocks are the largest. */
    const ptrdiff_t rows = share_of(shape->group_outputs, LANES, 0, job->row_blocks).end;
    const ptrdiff_t cols = share_of(shape->group_inputs, TILE_COLS, 0, job->col_blocks).end;
    Block block = {.grad_stride = scratch_stride(rows), .sum_stride = round_up(cols, LANES)};
    block.grad_step = scratch_stride(STRIP_PATCHES * block.grad_stride);
    block.source_step = scratch_stride(packed_size(STRIP_PATCHES, cols));
    block.sum_step = scratch_stride(rows * block.sum_stride);
    block.grads = buffer_take((size_t)(block.grad_step + block.source_step + block.sum_step) *
                              POINTS * sizeof(real));
    if (!block.grads)
        return STATUS_NO_MEMORY;
    block.sources = block.grads + POINTS * block.grad_step;
    block.sums = block.sources + POINTS * block.source_step;
    const ptrdiff_t tasks = job->chunks * job->row_blocks * job->col_blocks;
    for (ptrdiff_t task; (task = atomic_fetch_add(job->next_task, 1)) < tasks && !interrupted();)
        run_task(job, &block, task);
    buffer_give(block.grads);
    return STATUS_OK;
}

Status winograd_weight_grad(const ConvWeightGrad *call) {
    const ptrdiff_t inputs = call->shape.group_inputs, outputs = call->shape.group_outputs;
    const ptrdiff_t size = outputs * inputs * FILTER_TAPS;
    _Atomic ptrdiff_t next_task = 0;
    Job job = {.call = call,
               .grid = patch_grid(&call->shape.windows, false),
               .row_blocks = divide_up(outputs, BLOCK_CHANNELS),
               .col_blocks = divide_up(inputs, BLOCK_CHANNELS),
               .next_task = &next_task};
    job.format = bfloat16_if_faster(outputs, inputs, job.grid.count);
    job.chunks = chunk_count(
        min_size(ENOUGH_TASKS / (job.row_blocks * job.col_blocks), job.grid.count / CHUNK_PATCHES));
    const int threads = threads_for(2.0 * (double)size * (double)job.grid.count, THREAD_GRAIN);
    /* Cutting rows changes no sum, so it may follow the thread count. */
    const ptrdiff_t others = job.chunks * job.col_blocks;
    while (others * job.row_blocks % threads != 0 && others * job.row_blocks < 4 * threads &&
           job.row_blocks < divide_up(outputs, LANES))
        job.row_blocks++;
    return sum_weight_grads(call, job.chunks, &job.partials, threads, run_share, &job);
}
