/* Depthwise convolution. Channels do not mix, so each is a lane, and a few pixels at a time share
 * each load of a filter tap.
 *
 * Groups of 2, 4 or 8 channels would fill only part of a vector as matrix products, so they run
 * here too, in as many rounds. In round r, source channel c feeds target channel c ^ partner(r).
 * The partners follow a Gray code, so one swap of lanes leads from each round to the next. */
#include <string.h>

#include "generic/regions.h"
#include "kernels/conv.h"
#include "kernels/partial_sums.h"
#include "kernels/transpose.h"
#include "runtime/buffers.h"

enum {
    HEIGHT = 8, /* Pixels in registers. */
    LISTED_PIXELS = 24 * HEIGHT,
    /* The borders of a chunk are separate regions, which should find its pixels still cached. */
    CHUNK_BYTES = 128 << 10,
    MOST_AHEAD = 4,
    MAX_SUMMED_CHUNKS = 64,
    THREAD_GRAIN = 8000 * LANES,
};

typedef struct Job Job;

/* Some pixels of one region. Tap slots and offsets count values, not pixels. */
typedef struct {
    Pixel *pixels;
    const Tap *taps;
    ptrdiff_t tap_count;
    real *filters;
    /* From a pixel to the memory to prefetch. With a stride, each reads several new sources. */
    ptrdiff_t sources_ahead[MOST_AHEAD], new_sources, target_ahead;
    /* How many taps in a row read neighbouring pixels, if the pixels do too; otherwise 0. */
    ptrdiff_t sliding_taps;
} Batch;

struct Job {
    const Conv *conv;
    const ConvWeightGrad *weight_grad;
    void (*visit)(const Job *job, Batch batch, ptrdiff_t count);
    RegionPlan plan;
    ptrdiff_t channels, rounds, chunks;
    ptrdiff_t round_step;
    /* (rounds, slots, channels up to a whole vector) weights or sums, then the bias's sums. */
    real *filters;
    ptrdiff_t chunk_step; /* Zero when the chunks share their filters. */
};

static ptrdiff_t partner(ptrdiff_t round) {
    return round ^ round >> 1;
}

/* Moves between the lanes of `round` and those of the round before. */
INLINE void swap_lanes(vec values[HEIGHT], int height, ptrdiff_t round) {
#define SWAP(span)                                                                                 \
    if ((round & -round) == span) {                                                                \
        UNROLLED for (int i = 0; i < height; i++) {                                                \
            values[i] = VEC_SHUFFLE(values[i], values[i], LANE_PARTNER, span);                     \
        }                                                                                          \
    }
    EACH_SPAN(SWAP)
#undef SWAP
}

/* Where the pixels in registers start, in the source and in the target. */
typedef struct {
    const real *sources[HEIGHT];
    ptrdiff_t targets[HEIGHT];
} PixelSet;

INLINE void fetch_ahead(const Batch *batch, const PixelSet *set, int height, const real *target,
                        ptrdiff_t channel) {
    if (channel * sizeof(real) % CACHE_LINE != 0)
        return;
    for (ptrdiff_t n = 0; n < batch->new_sources; n++) {
        UNROLLED for (int i = 0; i < height; i++) {
            prefetch_far(set->sources[i] + channel + batch->sources_ahead[n]);
        }
    }
    UNROLLED for (int i = 0; i < height; i++) {
        prefetch_far(target + channel + batch->target_ahead + set->targets[i]);
    }
}

/* `width` neighbouring taps of `height` neighbouring pixels, which share each load of a source.
 * When `summing`, `values` are the pixels' gradients; otherwise they are their sums. */
INLINE void slide(vec values[HEIGHT], int height, const real *source, ptrdiff_t step, real *filters,
                  const Tap *taps, int width, bool summing) {
    vec of_tap[3];
    UNROLLED for (int t = 0; t < width; t++) {
        of_tap[t] = summing ? vec_zero() : vec_load(filters + taps[t].slot);
    }
    source += taps->offset;
    UNROLLED for (int j = 0; j < height + width - 1; j++, source += step) {
        const vec x = vec_load(source);
        UNROLLED for (int t = 0; t < width; t++) {
            if (j - t >= 0 && j - t < height && summing)
                of_tap[t] = vec_accumulate(of_tap[t], values[j - t], x);
            else if (j - t >= 0 && j - t < height)
                values[j - t] = vec_accumulate(values[j - t], of_tap[t], x);
        }
    }
    UNROLLED for (int t = 0; t < width; t++) {
        if (summing)
            vec_store(filters + taps[t].slot, vec_load(filters + taps[t].slot) + of_tap[t]);
    }
}

INLINE void slide_all_taps(const Job *job, const Batch *batch, vec values[HEIGHT], int height,
                           const PixelSet *set, ptrdiff_t channel, bool summing) {
    const real *source = set->sources[0] + channel;
    real *filters = batch->filters + channel;
    for (const Tap *tap = batch->taps; tap < batch->taps + batch->tap_count;) {
        ptrdiff_t left = batch->sliding_taps;
        for (; left == 3 || left > 4; left -= 3, tap += 3)
            slide(values, height, source, job->channels, filters, tap, 3, summing);
        for (; left > 0; left -= 2, tap += 2)
            slide(values, height, source, job->channels, filters, tap, 2, summing);
    }
}

/* Only sets of these heights slide. */
INLINE bool slides(int height) {
    return height == 6 || height == 4;
}

INLINE void convolve_lanes(const Job *job, Batch batch, int height, const PixelSet *set,
                           ptrdiff_t channel, ptrdiff_t lanes) {
    const Conv *conv = job->conv;
    fetch_ahead(&batch, set, height, conv->target, channel);
    vec sums[HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) {
        sums[i] = vec_zero();
    }
    if (slides(height))
        slide_all_taps(job, &batch, sums, height, set, channel, false);
    for (ptrdiff_t round = job->rounds - 1; !slides(height); round--) {
        const real *filters = batch.filters + round * job->round_step + channel;
        for (const Tap *tap = batch.taps; tap < batch.taps + batch.tap_count; tap++) {
            vec weight = vec_load(filters + tap->slot);
            ptrdiff_t offset = tap->offset + channel;
            UNROLLED for (int i = 0; i < height; i++) {
                sums[i] =
                    vec_accumulate(sums[i], weight, vec_load_part(set->sources[i] + offset, lanes));
            }
        }
        if (round == 0)
            break;
        swap_lanes(sums, height, round);
    }
    vec bias = conv->bias ? vec_load_part((const real *)conv->bias + channel, lanes) : vec_zero();
    if (conv->residual)
        UNROLLED for (int i = 0; i < height; i++) {
            sums[i] +=
                vec_load_part((const real *)conv->residual + channel + set->targets[i], lanes);
        }
    const vec floor = vec_splat(conv->relu ? 0 : -INFINITY);
    real *target = (real *)conv->target + channel;
    UNROLLED for (int i = 0; i < height; i++) {
        vec_store_part(target + set->targets[i], vec_max(floor, sums[i] + bias), lanes);
    }
}

INLINE void correlate_lanes(const Job *job, Batch batch, int height, const PixelSet *set,
                            ptrdiff_t channel, ptrdiff_t lanes) {
    const real *grad = (const real *)job->weight_grad->grad + channel;
    vec grads[HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) {
        grads[i] = vec_load_part(grad + set->targets[i], lanes);
    }
    fetch_ahead(&batch, set, height, job->weight_grad->grad, channel);
    if (job->weight_grad->grad_bias) {
        real *total = batch.filters + job->rounds * job->round_step + channel;
        vec sum = grads[0];
        UNROLLED for (int i = 1; i < height; i++) {
            sum += grads[i];
        }
        vec_store(total, vec_load(total) + sum);
    }
    if (slides(height))
        slide_all_taps(job, &batch, grads, height, set, channel, true);
    for (ptrdiff_t round = 0; !slides(height);) {
        real *totals = batch.filters + round * job->round_step + channel;
        for (const Tap *tap = batch.taps; tap < batch.taps + batch.tap_count; tap++) {
            ptrdiff_t offset = tap->offset + channel;
            vec sum = grads[0] * vec_load_part(set->sources[0] + offset, lanes);
            UNROLLED for (int i = 1; i < height; i++) {
                sum += grads[i] * vec_load_part(set->sources[i] + offset, lanes);
            }
            vec_store(totals + tap->slot, vec_load(totals + tap->slot) + sum);
        }
        if (++round == job->rounds)
            break;
        swap_lanes(grads, height, round);
    }
}

/* Does pixels in sets of `height`, and returns how many of `count` are left. */
INLINE ptrdiff_t visit_sets(const Job *job, Batch *batch, ptrdiff_t count, int height,
                            bool summing) {
    const real *source = summing ? job->weight_grad->input : job->conv->source;
    const ptrdiff_t channels = job->channels, whole = channels / LANES * LANES;
    for (; count >= height; count -= height, batch->pixels += height) {
        PixelSet set;
        UNROLLED for (int i = 0; i < height; i++) {
            set.sources[i] = source + batch->pixels[i].source * channels;
            set.targets[i] = batch->pixels[i].target * channels;
        }
        for (ptrdiff_t channel = 0; channel < whole; channel += LANES)
            if (summing)
                correlate_lanes(job, *batch, height, &set, channel, LANES);
            else
                convolve_lanes(job, *batch, height, &set, channel, LANES);
        if (slides(height))
            continue;
        if (whole < channels && summing)
            correlate_lanes(job, *batch, height, &set, whole, channels % LANES);
        else if (whole < channels)
            convolve_lanes(job, *batch, height, &set, whole, channels % LANES);
    }
    return count;
}

/* Does most of each run of neighbouring pixels. Moves the others to the front, and counts them. */
INLINE ptrdiff_t visit_runs(const Job *job, Batch batch, ptrdiff_t count, bool summing) {
    Pixel *const first = batch.pixels, *const end = first + count, *kept = first;
    while (batch.pixels < end) {
        ptrdiff_t run = 1;
        while (batch.pixels + run < end && batch.pixels[run].source == batch.pixels->source + run)
            run++;
        const ptrdiff_t in_fours = run >= 8 && run % 6 / 2 == 1 ? 8 : 0;
        run = visit_sets(job, &batch, run - in_fours, 6, summing) + in_fours;
        for (run = visit_sets(job, &batch, run, 4, summing); run > 0; run--)
            *kept++ = *batch.pixels++;
    }
    return kept - first;
}

INLINE void visit_pixels(const Job *job, Batch batch, ptrdiff_t count, bool summing) {
    if (batch.sliding_taps > 1)
        count = visit_runs(job, batch, count, summing);
    count = visit_sets(job, &batch, count, HEIGHT, summing);
    count = visit_sets(job, &batch, count, 3, summing);
    visit_sets(job, &batch, count, 1, summing);
}

static void convolve_pixels(const Job *job, Batch batch, ptrdiff_t count) {
    visit_pixels(job, batch, count, false);
}

static void correlate_pixels(const Job *job, Batch batch, ptrdiff_t count) {
    visit_pixels(job, batch, count, true);
}

static void plan_batch(const Job *job, const Region *region, Batch *batch) {
    const AxisPlan *y = &job->plan.axes[1], *x = &job->plan.axes[2];
    const ptrdiff_t ahead = 2 * HEIGHT * job->channels, width = region->spans[2]->taps;
    batch->target_ahead = ahead * x->target_step;
    if (region->taps == 0)
        return;
    const ptrdiff_t new_rows = y->source_step > 1 && region->spans[1]->taps > 1 ? 2 : 1;
    const ptrdiff_t new_cols = x->source_step > 1 && width > 1 ? 2 : 1;
    for (ptrdiff_t i = 0; i < new_rows; i++)
        for (ptrdiff_t j = 0; j < new_cols; j++)
            batch->sources_ahead[batch->new_sources++] =
                batch->taps[region->taps - 1 - i * width - j].offset + ahead * x->source_step;
    if (job->rounds == 1 && job->channels % LANES == 0 && x->source_step == 1 && x->reach == 1)
        batch->sliding_taps = width;
}

static void visit_chunk(const Job *job, ptrdiff_t chunk, Tap *taps) {
    real *filters = job->filters + chunk * job->chunk_step;
    memset(filters, 0, (size_t)job->chunk_step * sizeof(real));
    for (ptrdiff_t index = 0; index < job->plan.regions; index++) {
        Region region = region_at(&job->plan, index);
        /* Turning the order spreads the regions that are too small to share. */
        ptrdiff_t part = region.pixels > HEIGHT ? chunk : (chunk + index) % job->chunks;
        Range share = share_of(region.pixels, HEIGHT, part, job->chunks);
        if (share.begin == share.end)
            continue;
        list_taps(&region, taps);
        for (Tap *tap = taps; tap < taps + region.taps; tap++)
            *tap = (Tap){tap->slot * round_up(job->channels, LANES), tap->offset * job->channels};
        Pixel pixels[LISTED_PIXELS];
        Batch batch = {pixels, taps, region.taps, .filters = filters};
        plan_batch(job, &region, &batch);
        for (ptrdiff_t first = share.begin; first < share.end && !interrupted();
             first += LISTED_PIXELS) {
            ptrdiff_t count = min_size(LISTED_PIXELS, share.end - first);
            list_pixels(&region, first, count, pixels);
            job->visit(job, batch, count);
        }
    }
}

static Status run_share(const void *context, Worker worker) {
    const Job *job = context;
    Tap *taps = buffer_take((size_t)job->plan.taps * sizeof(Tap));
    if (!taps)
        return STATUS_NO_MEMORY;
    for (Claims claims = claims_of(worker, job->chunks); claim_task(&claims);)
        visit_chunk(job, claims.task, taps);
    buffer_give(taps);
    return STATUS_OK;
}

/* Where the taps start, in the weights, that lead from `source` to its partner in `round`. */
static ptrdiff_t filter_of(const Job *job, ptrdiff_t source, ptrdiff_t round) {
    ptrdiff_t target = source ^ partner(round);
    bool transposed = job->conv && job->conv->transposed;
    ptrdiff_t output = transposed ? source : target, input = transposed ? target : source;
    return (output * job->rounds + (input & (job->rounds - 1))) * job->plan.taps;
}

static void pack_filters(const Job *job, const ptrdiff_t *places) {
    const real *weight = job->conv->weight, *scale = job->conv->scale;
    const ptrdiff_t taps = job->plan.taps;
    if (job->rounds == 1) {
        scatter_columns(job->filters, places, weight, taps, job->channels, taps, scale);
        return;
    }
    memset(job->filters, 0, (size_t)(job->rounds * job->round_step) * sizeof(real));
    for (ptrdiff_t round = 0; round < job->rounds; round++)
        for (ptrdiff_t c = 0; c < job->channels; c++) {
            const real *from = weight + filter_of(job, c, round);
            real factor = scale ? scale[c ^ partner(round)] : 1;
            for (ptrdiff_t tap = 0; tap < taps; tap++)
                if (places[tap] >= 0)
                    job->filters[round * job->round_step + places[tap] + c] = from[tap] * factor;
        }
}

static void unpack_filters(const Job *job, const ptrdiff_t *places) {
    for (ptrdiff_t round = 0; round < job->rounds; round++)
        for (ptrdiff_t c = 0; c < job->channels; c++) {
            const real *from = job->filters + round * job->round_step + c;
            real *to = (real *)job->weight_grad->grad_weight + filter_of(job, c, round);
            for (ptrdiff_t tap = 0; tap < job->plan.taps; tap++)
                to[tap] = places[tap] >= 0 ? from[places[tap]] : 0;
        }
}

static Status run_job(Job *job) {
    const RegionPlan *plan = &job->plan;
    const ptrdiff_t width = round_up(job->channels, LANES);
    job->round_step = plan->slots * width;
    const ptrdiff_t bias_start = job->rounds * job->round_step, size = bias_start + width;
    int threads = threads_for(plan->products * (double)(job->rounds * width), THREAD_GRAIN);
    job->chunks = divide_up(plan->pixels * width * (ptrdiff_t)sizeof(real), CHUNK_BYTES);
    if (job->conv) {
        job->chunks = round_up(job->chunks, threads);
    } else {
        job->chunks = chunk_count(min_size(2 * job->chunks, MAX_SUMMED_CHUNKS));
        job->chunk_step = size;
    }
    size_t count = (size_t)(size + (job->chunks - 1) * job->chunk_step);
    job->filters = buffer_take(count * sizeof(real) + (size_t)plan->taps * sizeof(ptrdiff_t));
    if (!job->filters)
        return STATUS_NO_MEMORY;
    ptrdiff_t *places = (ptrdiff_t *)(job->filters + count);
    for (ptrdiff_t tap = 0; tap < plan->taps; tap++)
        places[tap] = plan->slot_of_tap[tap] * width;

    if (job->conv)
        pack_filters(job, places);
    Status status = pool_run(threads, run_share, job);
    if (job->weight_grad && status == STATUS_OK) {
        add_partial_sums(job->filters, job->filters, job->chunks, size);
        unpack_filters(job, places);
        if (job->weight_grad->grad_bias)
            memcpy(job->weight_grad->grad_bias, job->filters + bias_start,
                   (size_t)job->channels * sizeof(real));
    }
    buffer_give(job->filters);
    return status;
}

static Status plan_and_run(Job job, const ConvShape *shape, bool transposed) {
    job.rounds = shape->group_inputs;
    job.channels = shape->groups * job.rounds;
    if (plan_regions(&job.plan, &shape->windows, transposed) != STATUS_OK)
        return STATUS_NO_MEMORY;
    FloatMode mode = flush_subnormals();
    Status status = run_job(&job);
    float_mode_set(mode);
    release_plan(&job.plan);
    return status;
}

bool suits_depthwise(const ConvShape *shape) {
    ptrdiff_t width = shape->group_inputs;
    return width == shape->group_outputs && width < LANES && LANES % width == 0 &&
           (width == 1 || shape->groups > 1);
}

Status depthwise(const Conv *conv) {
    return plan_and_run((Job){.conv = conv, .visit = convolve_pixels}, &conv->shape,
                        conv->transposed);
}

Status depthwise_weight_grad(const ConvWeightGrad *call) {
    return plan_and_run((Job){.weight_grad = call, .visit = correlate_pixels}, &call->shape, false);
}
