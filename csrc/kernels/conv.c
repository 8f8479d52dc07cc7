/* Convolution as an implicit matrix product: a row is a target pixel, a column a target channel,
 * and the terms of each sum are source channels under each tap. Each thread packs a block of the
 * weights to stay in the second-level cache, and its pixels stream past that block in place. */
#include "kernels/conv.h"

#include <string.h>

#include "generic/regions.h"
#include "kernels/conv_unfolded.h"
#include "kernels/tile.h"
#include "kernels/transpose.h"
#include "kernels/winograd.h"
#include "runtime/buffers.h"
#include "runtime/pool.h"

enum {
    BLOCK_TERMS = 576, /* A 3x3 filter over 64 channels. */
    MAX_BLOCK_PANELS = 32,
    LISTED_PIXELS = 16 * TILE_ROWS,
    THREAD_GRAIN = 24000 * LANES,
    /* Fetching a vector from beyond a core's own caches, in vector multiply-adds. */
    FETCH_COST = 30,
};

typedef struct {
    const Conv *conv;
    RegionPlan plan;
    ptrdiff_t terms, cols;                      /* Source and target channels of one group. */
    ptrdiff_t source_channels, target_channels; /* Of all groups. */
    ptrdiff_t group_panels, panel_width;
    ptrdiff_t block_depth, block_panels;
} Job;

/* Some columns of one group. Packed, their weights are (slots, depth, panel_width). */
typedef struct {
    ptrdiff_t source_channel, target_channel, cols;
    const real *packed;
    ptrdiff_t run_panels, run_cols; /* It and those after it that one tile call can take. */
} Panel;

/* The memory of a tile of pixels divided among a block's panels, and the bytes to fetch per term.
 */
typedef struct {
    ptrdiff_t source_bytes, target_bytes, step;
} Lookahead;

/* What one thread has packed, and its scratch memory. */
typedef struct {
    Panel panels[MAX_BLOCK_PANELS];
    ptrdiff_t panel_count;
    Range channels;
    Lookahead ahead;
    real *packed;
    ptrdiff_t *places;
    Tap *taps;
    const real **rows;
} Block;

static Panel pack_panel(const Job *job, const Block *block, ptrdiff_t index, real *packed) {
    const Conv *conv = job->conv;
    ptrdiff_t group = index / job->group_panels, taps = job->plan.taps;
    Range cols = share_of(job->cols, LANES, index % job->group_panels, job->group_panels);
    Range channels = block->channels;
    Panel panel = {group * job->terms + channels.begin,
                   group * job->cols + cols.begin,
                   cols.end - cols.begin,
                   packed,
                   1,
                   cols.end - cols.begin};
    const real *weight = conv->weight, *scale = conv->scale;
    if (!conv->transposed) {
        weight += (panel.target_channel * job->terms + channels.begin) * taps;
        scatter_columns(packed, block->places, weight, job->terms * taps, panel.cols,
                        (channels.end - channels.begin) * taps,
                        scale ? scale + panel.target_channel : NULL);
        return panel;
    }
    weight += (panel.source_channel * job->cols + cols.begin) * taps;
    for (ptrdiff_t c = channels.begin; c < channels.end; c++) {
        if (taps > 1)
            scatter_columns(packed, block->places, weight, taps, panel.cols, taps, NULL);
        else
            for (ptrdiff_t j = 0; j < panel.cols; j += LANES)
                vec_store(packed + j, vec_load_part(weight + j, panel.cols - j));
        weight += job->cols * taps;
        packed += job->panel_width;
    }
    return panel;
}

static Lookahead plan_lookahead(const Job *job, ptrdiff_t panels, ptrdiff_t terms) {
    const AxisPlan *axis = &job->plan.axes[2];
    const ptrdiff_t bytes = TILE_ROWS * (ptrdiff_t)sizeof(real);
    ptrdiff_t source = bytes * axis->source_step * job->source_channels / panels;
    ptrdiff_t target = bytes * axis->target_step * job->target_channels / panels;
    ptrdiff_t step = divide_up(max_size(source, target), max_size(terms, 1));
    return (Lookahead){source, target, min_size(step, CACHE_LINE)};
}

static void pack_block(const Job *job, Block *block, Range panels, Range channels) {
    const RegionPlan *plan = &job->plan;
    ptrdiff_t depth = channels.end - channels.begin, *place = block->places;
    for (ptrdiff_t c = 0; c < (job->conv->transposed ? 1 : depth); c++)
        for (ptrdiff_t tap = 0; tap < plan->taps; tap++) {
            ptrdiff_t slot = plan->slot_of_tap[tap];
            *place++ = slot < 0 ? -1 : (slot * depth + c) * job->panel_width;
        }
    block->channels = channels;
    block->panel_count = panels.end - panels.begin;
    block->ahead = plan_lookahead(job, block->panel_count, plan->slots * depth);
    for (ptrdiff_t i = 0; i < block->panel_count; i++)
        block->panels[i] = pack_panel(job, block, panels.begin + i,
                                      block->packed + i * plan->slots * depth * job->panel_width);
    for (Panel *next = block->panels + block->panel_count - 1; next > block->panels; next--) {
        Panel *panel = next - 1;
        if (panel->cols == TILE_COLS && panel->source_channel == next->source_channel) {
            panel->run_panels += next->run_panels;
            panel->run_cols += next->run_cols;
        }
    }
}

/* The taps of a region as segments of a tile, each `width` taps wide. */
typedef struct {
    ptrdiff_t count, width;
    const Tap *taps;
} Segments;

static Segments list_segments(const Job *job, const Block *block, const Region *region) {
    Tap *taps = block->taps;
    if (region->taps == 0) { /* An empty sum still has to write the target. */
        taps[0] = (Tap){0, 0};
        return (Segments){1, 0, taps};
    }
    list_taps(region, taps);
    /* With all channels in the block, neighbouring taps read one stretch of memory. */
    bool adjacent = job->plan.axes[2].reach == 1 &&
                    block->channels.end - block->channels.begin == job->source_channels;
    ptrdiff_t width = adjacent ? region->spans[2]->taps : 1, count = region->taps / width;
    for (ptrdiff_t i = 0; i < count; i++)
        taps[i] = (Tap){taps[i * width].slot, taps[i * width].offset * job->source_channels};
    return (Segments){count, width, taps};
}

static void point_at_sources(const Job *job, const real **rows, Segments segments,
                             const Pixel *pixels, int height, ptrdiff_t channel) {
    const real *source = (const real *)job->conv->source + channel;
    for (int i = 0; i < height; i++) {
        const real *first = source + (segments.width ? pixels[i].source * job->source_channels : 0);
        for (ptrdiff_t s = 0; s < segments.count; s++)
            rows[s * TILE_ROWS + i] = first + segments.taps[s].offset;
    }
}

/* Fetches some panels' share of the pixels that lie two tiles on. The tile has one stream for that,
 * which goes to the side with more memory. */
static void look_ahead(const Job *job, const Block *block, Segments segments, Tile *tile,
                       ptrdiff_t target_pixel, ptrdiff_t panel, ptrdiff_t panels) {
    const Lookahead *ahead = &block->ahead;
    uintptr_t source = (uintptr_t)block->rows[(segments.count - 1) * TILE_ROWS];
    source += (2 * block->panel_count + panel) * ahead->source_bytes;
    tile->upcoming = (const void *)source;
    tile->upcoming_step = ahead->step;
    if (ahead->target_bytes > ahead->source_bytes) {
        uintptr_t target =
            (uintptr_t)((real *)job->conv->target + target_pixel * job->target_channels);
        tile->upcoming =
            (const void *)(target + (2 * block->panel_count + panel) * ahead->target_bytes);
        for (ptrdiff_t offset = 0; offset < panels * ahead->source_bytes; offset += CACHE_LINE)
            prefetch_far((const void *)(source + offset));
    }
}

static void multiply_pixels(const Job *job, const Block *block, Segments segments,
                            const Pixel *pixels, int height) {
    const Conv *conv = job->conv;
    const ptrdiff_t depth = block->channels.end - block->channels.begin;
    const bool opening = block->channels.begin == 0, closing = block->channels.end == job->terms;
    real *targets[TILE_ROWS];
    Tile tile = {.rows = height,
                 .depth = segments.width * depth,
                 .a_step = 1,
                 .b_step = job->panel_width,
                 .panel_step = job->plan.slots * depth * job->panel_width,
                 .c = targets};
    for (const Panel *panel = block->panels; panel < block->panels + block->panel_count;
         panel += panel->run_panels) {
        if (panel == block->panels || panel->source_channel != panel[-1].source_channel)
            point_at_sources(job, block->rows, segments, pixels, height, panel->source_channel);
        for (int i = 0; i < height; i++) {
            ptrdiff_t at = pixels[i].target * job->target_channels + panel->target_channel;
            targets[i] = (real *)conv->target + at;
            if (opening && conv->residual)
                memcpy(targets[i], (const real *)conv->residual + at,
                       panel->run_cols * sizeof(real));
        }
        tile.cols = panel->run_cols;
        look_ahead(job, block, segments, &tile, pixels[0].target, panel - block->panels,
                   panel->run_panels);
        tile.accumulate = !opening || conv->residual;
        /* One call covers segments whose weights follow one another. */
        for (ptrdiff_t first = 0, next = 1; first < segments.count; first = next++) {
            const Tap *taps = segments.taps;
            while (next < segments.count && taps[next].slot == taps[next - 1].slot + segments.width)
                next++;
            bool last = closing && next == segments.count;
            tile.segments = next - first;
            tile.a = block->rows + first * TILE_ROWS;
            tile.b = panel->packed + taps[first].slot * depth * job->panel_width;
            tile.bias =
                last && conv->bias ? (const real *)conv->bias + panel->target_channel : NULL;
            tile.relu = last && conv->relu;
            tile_multiply(&tile);
            tile.accumulate = true;
        }
    }
}

/* Runs share `part` of `parts` of every region past the block. */
static void multiply_block(const Job *job, const Block *block, int part, int parts) {
    for (ptrdiff_t index = 0; index < job->plan.regions; index++) {
        Region region = region_at(&job->plan, index);
        Range share = share_of(region.pixels, TILE_ROWS, part, parts);
        if (share.begin == share.end)
            continue;
        Segments segments = list_segments(job, block, &region);
        for (ptrdiff_t first = share.begin; first < share.end; first += LISTED_PIXELS) {
            if (interrupted())
                return;
            Pixel pixels[LISTED_PIXELS];
            int count = (int)min_size(LISTED_PIXELS, share.end - first);
            list_pixels(&region, first, count, pixels);
            for (int done = 0, height; done < count; done += height) {
                height = next_tile_rows(count - done);
                multiply_pixels(job, block, segments, pixels + done, height);
            }
        }
    }
}

/* Into how many parts to cut the panels, so that the slowest thread finishes soonest. Threads that
 * share panels each pack them, and threads that share pixels each fetch them. */
static int panel_parts(const Job *job, int threads) {
    const RegionPlan *plan = &job->plan;
    ptrdiff_t groups = job->conv->shape.groups;
    int best = 1;
    double least = INFINITY;
    for (int parts = 1; parts <= threads; parts++) {
        double vecs = (double)(divide_up(groups * job->group_panels, parts) *
                               divide_up(job->cols, job->group_panels * LANES));
        double pixel_share = 1.0 / (threads / parts);
        double cost = vecs * (plan->products * pixel_share + FETCH_COST * (double)plan->taps) +
                      FETCH_COST * (double)(plan->pixels * groups) * pixel_share / LANES;
        if (cost < least) {
            least = cost;
            best = parts;
        }
    }
    return best;
}

static Status run_piece(const Job *job, Range panels, int row_part, int row_parts) {
    ptrdiff_t width = even_block(panels.end - panels.begin, job->block_panels);
    ptrdiff_t slots = max_size(job->plan.slots, 1), depth = job->block_depth;
    size_t packed_count = (size_t)(width * slots * depth * job->panel_width);
    size_t place_count = (size_t)(depth * job->plan.taps);
    Block block;
    block.packed = buffer_take(packed_count * sizeof(real) + place_count * sizeof(ptrdiff_t) +
                               (size_t)slots * (sizeof(Tap) + TILE_ROWS * sizeof(real *)));
    if (!block.packed)
        return STATUS_NO_MEMORY;
    block.places = (ptrdiff_t *)(block.packed + packed_count);
    block.taps = (Tap *)(block.places + place_count);
    block.rows = (const real **)(block.taps + slots);

    for (ptrdiff_t panel = panels.begin; panel < panels.end; panel += width)
        for (ptrdiff_t channel = 0; channel < job->terms && !interrupted(); channel += depth) {
            pack_block(job, &block, (Range){panel, min_size(panel + width, panels.end)},
                       (Range){channel, min_size(channel + depth, job->terms)});
            multiply_block(job, &block, row_part, row_parts);
        }
    buffer_give(block.packed);
    return STATUS_OK;
}

static Status run_share(const void *context, Worker worker) {
    /* Each piece of a share packs the weights again, so it has many pixels. */
    enum { PIECE_PIXELS = 256 * FETCH_COST, MOST_PIECES = 8 };
    const Job *job = context;
    const int col_parts = panel_parts(job, worker.size), row_parts = worker.size / col_parts;
    const ptrdiff_t most = worker.size > 1 ? job->plan.pixels / row_parts / PIECE_PIXELS : 1;
    const int pieces = (int)min_size(max_size(most, 1), MOST_PIECES);
    Status status = STATUS_OK;
    for (Claims claims = claims_of(worker, worker.size * pieces);
         status == STATUS_OK && claim_task(&claims);) {
        const int owner = (int)claims.task / pieces, piece = (int)claims.task % pieces;
        Range panels =
            share_of(job->conv->shape.groups * job->group_panels, 1, owner % col_parts, col_parts);
        if (owner < col_parts * row_parts && panels.begin < panels.end)
            status = run_piece(job, panels, owner / col_parts * pieces + piece, row_parts * pieces);
    }
    return status;
}

static void choose_blocks(Job *job) {
    ptrdiff_t slots = max_size(job->plan.slots, 1), vecs = divide_up(job->cols, LANES);
    job->group_panels = divide_up(vecs, TILE_VECS);
    job->panel_width = 2 * vecs > TILE_VECS ? TILE_COLS : vecs * LANES;
    ptrdiff_t depth = even_block(job->terms, round_up(divide_up(BLOCK_TERMS, slots), LANES));
    job->block_depth = min_size(job->terms, round_up(depth, LANES));
    ptrdiff_t panel_bytes = slots * job->block_depth * job->panel_width * (ptrdiff_t)sizeof(real);
    job->block_panels = max_size(1, min_size(MAX_BLOCK_PANELS, l2_cache_bytes() / 4 / panel_bytes));
}

Status KERNEL(conv)(const void *arguments) {
    const Conv *conv = arguments;
    const ConvShape *shape = &conv->shape;
    if (suits_depthwise(shape))
        return depthwise(conv);
    const bool by_winograd = suits_winograd(shape, conv->transposed);
    if (suits_unfolding(shape, !by_winograd, is_plain_conv(conv)))
        return conv_unfolded(conv);
    if (by_winograd)
        return winograd(conv);
    Job job = {.conv = conv,
               .terms = conv->transposed ? shape->group_outputs : shape->group_inputs,
               .cols = conv->transposed ? shape->group_inputs : shape->group_outputs};
    job.source_channels = shape->groups * job.terms;
    job.target_channels = shape->groups * job.cols;
    if (plan_regions(&job.plan, &shape->windows, conv->transposed) != STATUS_OK)
        return STATUS_NO_MEMORY;
    choose_blocks(&job);
    double work = (job.plan.products + FETCH_COST * (double)job.plan.taps) *
                  (double)job.source_channels * (double)round_up(job.cols, LANES);
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads_for(work, THREAD_GRAIN), run_share, &job);
    float_mode_set(mode);
    release_plan(&job.plan);
    return status;
}
