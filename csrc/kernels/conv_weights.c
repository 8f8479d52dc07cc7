/* The gradient of a convolution's weights as a matrix product: a row is an output channel, a
 * column an input channel under a tap, and the terms of each sum are pixels. A block of these sums
 * stays in the second-level cache while the pixels pass, a strip at a time. */
#include <string.h>

#include "generic/regions.h"
#include "kernels/conv.h"
#include "kernels/conv_partials.h"
#include "kernels/conv_unfolded.h"
#include "kernels/partial_sums.h"
#include "kernels/tile.h"
#include "kernels/transpose.h"
#include "kernels/winograd.h"
#include "runtime/buffers.h"

enum {
    BLOCK_ROWS = 22 * TILE_ROWS,
    BLOCK_COLS = 576,
    STRIP_PIXELS = 128,
    /* Blocks times chunks that keep a pool busy, and the pixels that repay a chunk's own sums. */
    ENOUGH_TASKS = 16,
    CHUNK_PIXELS = 1024,
    THREAD_GRAIN = 24000 * LANES,
};

typedef struct {
    const ConvWeightGrad *call;
    RegionPlan plan;
    ptrdiff_t block_channels, channel_blocks, row_blocks, chunks, tasks;
    ptrdiff_t sum_step;
    PartialGrads partials;
} Job;

/* The pixels of a strip up to `end` that belong to one region. */
typedef struct {
    Region region;
    ptrdiff_t end;
} Stretch;

/* Memory that the next strip is likely to read. */
typedef struct {
    uintptr_t next, end;
} Upcoming;

/* One block of the gradient, and the scratch memory of the thread that works on it. */
typedef struct {
    real grads[BLOCK_ROWS * STRIP_PIXELS]; /* (tiles, STRIP_PIXELS, TILE_ROWS) */
    real panel[STRIP_PIXELS * TILE_COLS];
    Pixel pixels[STRIP_PIXELS];
    Stretch stretches[STRIP_PIXELS];
    ptrdiff_t pixel_count, stretch_count;
    ptrdiff_t first_output, rows, first_input, channels;
    Tap *taps;
    ptrdiff_t *places;
    Upcoming upcoming[2];
    real *bias_sums;            /* (rows), or NULL if another block sums these rows. */
    const real *unpacked_grads; /* The strip's gradients in place, or NULL if `grads` has them. */
    _Alignas(CACHE_LINE) real sums[]; /* (rows, slots, channels), with rows `sum_step` apart. */
} Block;

static void pack_grads(const Job *job, Block *block, ptrdiff_t panels) {
    const ConvShape *shape = &job->call->shape;
    const ptrdiff_t rows = block->rows, step = shape->groups * shape->group_outputs;
    const real *grad = (const real *)job->call->grad + block->first_output;
    /* A single panel reads them too few times to repay packing, so adjacent pixels go without. */
    ptrdiff_t first = block->pixels[0].target, last = block->pixels[block->pixel_count - 1].target;
    bool adjacent = block->stretch_count == 1 && last - first + 1 == block->pixel_count;
    block->unpacked_grads = panels == 1 && adjacent ? grad + first * step : NULL;
    if (block->unpacked_grads)
        return;
    for (ptrdiff_t p = 0; p < block->pixel_count; p++) {
        const real *from = grad + block->pixels[p].target * step;
        real *to = block->grads + p * TILE_ROWS;
        ptrdiff_t row = 0;
        for (; row + TILE_ROWS <= rows; row += TILE_ROWS, to += STRIP_PIXELS * TILE_ROWS)
            memcpy(to, from + row, TILE_ROWS * sizeof(real));
        UNROLLED for (int i = 0; i < TILE_ROWS - 1; i++) {
            if (row + i < rows)
                to[i] = from[row + i];
        }
    }
}

/* Copies `count` values that lie `offset` past each pixel's source to the panel's column `col`. */
static void copy_inputs(const Job *job, Block *block, Range pixels, ptrdiff_t col, ptrdiff_t offset,
                        ptrdiff_t count) {
    const ConvShape *shape = &job->call->shape;
    const ptrdiff_t step = shape->groups * shape->group_inputs;
    const real *input = (const real *)job->call->input + block->first_input + offset;
    for (ptrdiff_t p = pixels.begin; p < pixels.end; p++) {
        const real *from = input + block->pixels[p].source * step;
        real *to = block->panel + p * TILE_COLS + col;
        UNROLLED for (int j = 0; j < TILE_COLS; j += LANES) {
            if (j < count)
                vec_store_part(to + j, vec_load_part(from + j, count - j), count - j);
        }
    }
}

/* Packs columns `cols` for pixels of one region. Returns false if its taps have none of them. */
static bool pack_inputs(const Job *job, Block *block, const Region *region, Range pixels,
                        Range cols) {
    const ConvShape *shape = &job->call->shape;
    const ptrdiff_t channels = block->channels, step = shape->groups * shape->group_inputs;
    struct {
        ptrdiff_t col, offset, count;
    } pieces[TILE_COLS], *last = NULL;
    ptrdiff_t piece_count = 0, covered = 0;
    list_taps(region, block->taps);
    for (const Tap *tap = block->taps; tap < block->taps + region->taps; tap++) {
        ptrdiff_t start = tap->slot * channels, col = max_size(start, cols.begin);
        ptrdiff_t count = min_size(start + channels, cols.end) - col;
        if (count <= 0)
            continue;
        ptrdiff_t offset = tap->offset * step + col - start;
        covered += count;
        if (!last || last->col + last->count != col || last->offset + last->count != offset) {
            last = &pieces[piece_count++];
            last->col = col;
            last->offset = offset;
            last->count = 0;
        }
        last->count += count;
    }
    if (covered > 0 && covered < cols.end - cols.begin)
        memset(block->panel + pixels.begin * TILE_COLS, 0,
               (size_t)(pixels.end - pixels.begin) * TILE_COLS * sizeof(real));
    for (ptrdiff_t i = 0; i < piece_count; i++)
        copy_inputs(job, block, pixels, pieces[i].col - cols.begin, pieces[i].offset,
                    pieces[i].count);
    return covered > 0;
}

static void multiply_panel(const Job *job, Block *block, Range pixels, Range cols) {
    const ConvShape *shape = &job->call->shape;
    const real *grads[TILE_ROWS], *unpacked = block->unpacked_grads;
    real *sums[TILE_ROWS];
    Tile tile = {.cols = cols.end - cols.begin,
                 .segments = 1,
                 .depth = pixels.end - pixels.begin,
                 .a = grads,
                 .a_step = unpacked ? shape->groups * shape->group_outputs : TILE_ROWS,
                 .b = block->panel + pixels.begin * TILE_COLS,
                 .b_step = TILE_COLS,
                 .c = sums,
                 .accumulate = true,
                 .upcoming_step = CACHE_LINE / 2};
    for (ptrdiff_t row = 0; row < block->rows && tile.depth > 0; row += TILE_ROWS) {
        tile.rows = (int)min_size(TILE_ROWS, block->rows - row);
        const real *first = unpacked ? unpacked + row : block->grads + row * STRIP_PIXELS;
        for (int i = 0; i < tile.rows; i++) {
            grads[i] = first + pixels.begin * tile.a_step + i;
            sums[i] = block->sums + (row + i) * job->sum_step + cols.begin;
        }
        Upcoming *upcoming = block->upcoming + (block->upcoming[0].next >= block->upcoming[0].end);
        tile.upcoming = upcoming->next < upcoming->end ? (const void *)upcoming->next : NULL;
        upcoming->next += (uintptr_t)(tile.depth * tile.upcoming_step);
        tile_multiply(&tile);
    }
}

/* The pixels from `last` on, as many as came from `first` to it, unless those lay far apart. */
static Upcoming following(const void *image, ptrdiff_t channels, ptrdiff_t first, ptrdiff_t last) {
    uintptr_t size = (uintptr_t)channels * sizeof(real), next = (uintptr_t)image + last * size;
    bool dense = first < last && last - first < 5 * STRIP_PIXELS;
    return (Upcoming){next, dense ? next + (last - first) * size : next};
}

static void expect_next_strip(const Job *job, Block *block) {
    const ConvWeightGrad *call = job->call;
    const ConvShape *shape = &call->shape;
    Pixel first = block->pixels[0], last = block->pixels[block->pixel_count - 1];
    block->upcoming[0] =
        following(call->grad, shape->groups * shape->group_outputs, first.target, last.target);
    block->upcoming[1] =
        following(call->input, shape->groups * shape->group_inputs, first.source, last.source);
}

static void add_to_bias(const Job *job, Block *block) {
    const ConvShape *shape = &job->call->shape;
    const ptrdiff_t step = shape->groups * shape->group_outputs;
    for (ptrdiff_t row = 0; row < block->rows; row += LANES) {
        const real *grad = (const real *)job->call->grad + block->first_output + row;
        ptrdiff_t count = block->rows - row;
        vec sum = vec_zero();
        for (ptrdiff_t p = 0; p < block->pixel_count; p++)
            sum += vec_load_part(grad + block->pixels[p].target * step, count);
        real *total = block->bias_sums + row;
        vec_store_part(total, vec_load_part(total, count) + sum, count);
    }
}

/* Adds the strip's terms to the sums, and empties it. */
static void multiply_strip(const Job *job, Block *block) {
    ptrdiff_t width = job->plan.slots * block->channels;
    ptrdiff_t panels = divide_up(width, TILE_COLS);
    pack_grads(job, block, panels);
    if (block->bias_sums)
        add_to_bias(job, block);
    expect_next_strip(job, block);
    for (ptrdiff_t panel = 0; panel < panels; panel++) {
        Range cols = share_of(width, LANES, panel, panels), packed = {0, 0};
        for (ptrdiff_t i = 0; i < block->stretch_count; i++) {
            const Stretch *stretch = &block->stretches[i];
            if (!pack_inputs(job, block, &stretch->region, (Range){packed.end, stretch->end},
                             cols)) {
                multiply_panel(job, block, packed, cols);
                packed.begin = stretch->end;
            }
            packed.end = stretch->end;
        }
        multiply_panel(job, block, packed, cols);
    }
    block->pixel_count = block->stretch_count = 0;
}

static void sum_chunk(const Job *job, Block *block, ptrdiff_t chunk) {
    memset(block->sums, 0, (size_t)(block->rows * job->sum_step) * sizeof(real));
    block->pixel_count = block->stretch_count = 0;
    for (ptrdiff_t index = 0; index < job->plan.regions; index++) {
        Region region = region_at(&job->plan, index);
        Range share = share_of(region.pixels, 1, chunk, job->chunks);
        while (share.begin < share.end && !interrupted()) {
            ptrdiff_t count = min_size(share.end - share.begin, STRIP_PIXELS - block->pixel_count);
            list_pixels(&region, share.begin, count, block->pixels + block->pixel_count);
            share.begin += count;
            block->pixel_count += count;
            block->stretches[block->stretch_count++] = (Stretch){region, block->pixel_count};
            if (block->pixel_count == STRIP_PIXELS)
                multiply_strip(job, block);
        }
    }
    if (block->pixel_count > 0)
        multiply_strip(job, block);
}

static void store_sums(const Job *job, const Block *block, real *to, ptrdiff_t step) {
    const RegionPlan *plan = &job->plan;
    for (ptrdiff_t tap = 0; tap < plan->taps; tap++)
        block->places[tap] = plan->slot_of_tap[tap] * block->channels;
    for (ptrdiff_t row = 0; row < block->rows; row++, to += step) {
        const real *sums = block->sums + row * job->sum_step;
        if (plan->taps == 1)
            memcpy(to, sums, (size_t)block->channels * sizeof(real));
        else
            gather_columns(to, sums, block->places, block->channels, plan->taps);
    }
}

static void run_task(const Job *job, Block *block, ptrdiff_t task) {
    const ConvShape *shape = &job->call->shape;
    ptrdiff_t channel = task % job->channel_blocks * job->block_channels;
    task /= job->channel_blocks;
    Range rows = share_of(shape->group_outputs, TILE_ROWS, task % job->row_blocks, job->row_blocks);
    task /= job->row_blocks;
    ptrdiff_t group = task % shape->groups, chunk = task / shape->groups;

    block->first_output = group * shape->group_outputs + rows.begin;
    block->rows = rows.end - rows.begin;
    block->first_input = group * shape->group_inputs + channel;
    block->channels = min_size(job->block_channels, shape->group_inputs - channel);
    ptrdiff_t filter = chunk * shape->groups * shape->group_outputs + block->first_output;
    block->bias_sums = job->partials.bias && channel == 0 ? job->partials.bias + filter : NULL;
    if (block->bias_sums)
        memset(block->bias_sums, 0, (size_t)block->rows * sizeof(real));
    sum_chunk(job, block, chunk);
    ptrdiff_t taps = job->plan.taps, step = shape->group_inputs * taps;
    store_sums(job, block, job->partials.weight + filter * step + channel * taps, step);
}

static Status run_share(const void *context, Worker worker) {
    const Job *job = context;
    ptrdiff_t rows = min_size(BLOCK_ROWS, job->call->shape.group_outputs);
    size_t sum_count = (size_t)(rows * job->sum_step);
    Block *block = buffer_take(sizeof(Block) + sum_count * sizeof(real) +
                               (size_t)job->plan.taps * (sizeof(Tap) + sizeof(ptrdiff_t)));
    if (!block)
        return STATUS_NO_MEMORY;
    block->taps = (Tap *)(block->sums + sum_count);
    block->places = (ptrdiff_t *)(block->taps + job->plan.taps);
    for (Claims claims = claims_of(worker, job->tasks); claim_task(&claims);)
        run_task(job, block, claims.task);
    buffer_give(block);
    return STATUS_OK;
}

static void choose_blocks(Job *job, int threads) {
    const ConvShape *shape = &job->call->shape;
    ptrdiff_t slots = max_size(job->plan.slots, 1), inputs = shape->group_inputs;
    ptrdiff_t channels = even_block(inputs, round_up(divide_up(BLOCK_COLS, slots), LANES));
    job->block_channels = min_size(inputs, round_up(channels, LANES));
    job->channel_blocks = divide_up(inputs, job->block_channels);
    job->sum_step = round_up(slots * job->block_channels, LANES) + LANES;
    job->row_blocks = divide_up(shape->group_outputs, BLOCK_ROWS);
    job->chunks = chunk_count(min_size(ENOUGH_TASKS / (job->row_blocks * job->channel_blocks),
                                       job->plan.pixels / CHUNK_PIXELS));
    /* Cutting rows changes no sum, so it may follow the thread count. */
    ptrdiff_t others = job->chunks * shape->groups * job->channel_blocks;
    while (others * job->row_blocks % threads != 0 && others * job->row_blocks < 4 * threads &&
           job->row_blocks < divide_up(shape->group_outputs, TILE_ROWS))
        job->row_blocks++;
    job->tasks = others * job->row_blocks;
}

Status KERNEL(conv_weight_grad)(const void *arguments) {
    const ConvWeightGrad *call = arguments;
    const ConvShape *shape = &call->shape;
    if (suits_depthwise(shape))
        return depthwise_weight_grad(call);
    const bool by_winograd = suits_winograd(shape, false);
    if (suits_unfolding(shape, !by_winograd, !call->grad_bias))
        return unfolded_weight_grad(call);
    if (by_winograd)
        return winograd_weight_grad(call);
    Job job = {.call = call};
    if (plan_regions(&job.plan, &shape->windows, false) != STATUS_OK)
        return STATUS_NO_MEMORY;
    ptrdiff_t size = shape->groups * shape->group_outputs * shape->group_inputs * job.plan.taps;
    int threads = threads_for((double)size * (double)(job.plan.pixels + 32), THREAD_GRAIN);
    choose_blocks(&job, threads);
    Status status = sum_weight_grads(call, job.chunks, &job.partials, threads, run_share, &job);
    release_plan(&job.plan);
    return status;
}
