/* Depthwise convolution. Channels do not mix, so each is a lane, and a few pixels at a time share
 * each load of a filter tap. */
#include <string.h>

#include "generic/regions.h"
#include "kernels/conv.h"
#include "kernels/partial_sums.h"
#include "kernels/transpose.h"
#include "runtime/buffers.h"

enum {
    HEIGHT = 8, /* Pixels in registers. */
    LISTED_PIXELS = 8 * HEIGHT,
    /* The borders of a chunk are separate regions, which should find its pixels still cached. */
    CHUNK_BYTES = 128 << 10,
    MAX_SUMMED_CHUNKS = 64,
    THREAD_GRAIN = 8000 * LANES,
};

typedef struct Job Job;

/* Some pixels of one region. Tap slots and offsets count values, not pixels. */
typedef struct {
    const Pixel *pixels;
    const Tap *taps;
    ptrdiff_t tap_count;
    real *filters;
} Batch;

struct Job {
    const Conv *conv;
    const ConvWeightGrad *weight_grad;
    void (*visit)(const Job *job, Batch batch, ptrdiff_t count);
    RegionPlan plan;
    ptrdiff_t channels, chunks;
    real *filters; /* (slots, channels up to a whole vector): weights, or each chunk's sums. */
    ptrdiff_t chunk_step; /* Zero when the chunks share their filters. */
};

INLINE void convolve_lanes(const Job *job, Batch batch, int height, const real *const *sources,
                           ptrdiff_t channel, ptrdiff_t lanes) {
    const Conv *conv = job->conv;
    vec sums[HEIGHT];
    vec bias = conv->bias ? vec_load_part((const real *)conv->bias + channel, lanes) : vec_zero();
    UNROLLED for (int i = 0; i < height; i++) {
        sums[i] = bias;
    }
    for (const Tap *tap = batch.taps; tap < batch.taps + batch.tap_count; tap++) {
        vec weight = vec_load(batch.filters + tap->slot + channel);
        ptrdiff_t offset = tap->offset + channel;
        UNROLLED for (int i = 0; i < height; i++) {
            sums[i] += weight * vec_load_part(sources[i] + offset, lanes);
        }
    }
    const real *residual = conv->residual;
    const ptrdiff_t channels = job->channels;
    const bool relu = conv->relu;
    real *target = conv->target;
    UNROLLED for (int i = 0; i < height; i++) {
        ptrdiff_t at = batch.pixels[i].target * channels + channel;
        if (residual)
            sums[i] += vec_load_part(residual + at, lanes);
        vec_store_part(target + at, relu ? vec_max(vec_zero(), sums[i]) : sums[i], lanes);
    }
}

INLINE void correlate_lanes(const Job *job, Batch batch, int height, const real *const *sources,
                            ptrdiff_t channel, ptrdiff_t lanes) {
    const real *grad = (const real *)job->weight_grad->grad + channel;
    vec grads[HEIGHT];
    UNROLLED for (int i = 0; i < height; i++) {
        grads[i] = vec_load_part(grad + batch.pixels[i].target * job->channels, lanes);
    }
    for (const Tap *tap = batch.taps; tap < batch.taps + batch.tap_count; tap++) {
        ptrdiff_t offset = tap->offset + channel;
        vec sum = grads[0] * vec_load_part(sources[0] + offset, lanes);
        UNROLLED for (int i = 1; i < height; i++) {
            sum += grads[i] * vec_load_part(sources[i] + offset, lanes);
        }
        real *total = batch.filters + tap->slot + channel;
        vec_store(total, vec_load(total) + sum);
    }
}

/* Does pixels in sets of `height`, and returns how many of `count` are left. */
INLINE ptrdiff_t visit_sets(const Job *job, Batch *batch, ptrdiff_t count, int height,
                            bool summing) {
    const real *source = summing ? job->weight_grad->input : job->conv->source;
    const ptrdiff_t channels = job->channels, whole = channels / LANES * LANES;
    for (; count >= height; count -= height, batch->pixels += height) {
        const real *sources[HEIGHT];
        UNROLLED for (int i = 0; i < height; i++) {
            sources[i] = source + batch->pixels[i].source * channels;
        }
        for (ptrdiff_t channel = 0; channel < whole; channel += LANES)
            if (summing)
                correlate_lanes(job, *batch, height, sources, channel, LANES);
            else
                convolve_lanes(job, *batch, height, sources, channel, LANES);
        if (whole < channels && summing)
            correlate_lanes(job, *batch, height, sources, whole, channels % LANES);
        else if (whole < channels)
            convolve_lanes(job, *batch, height, sources, whole, channels % LANES);
    }
    return count;
}

INLINE void visit_pixels(const Job *job, Batch batch, ptrdiff_t count, bool summing) {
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
        for (ptrdiff_t first = share.begin; first < share.end; first += LISTED_PIXELS) {
            Pixel pixels[LISTED_PIXELS];
            ptrdiff_t count = min_size(LISTED_PIXELS, share.end - first);
            list_pixels(&region, first, count, pixels);
            job->visit(job, (Batch){pixels, taps, region.taps, filters}, count);
        }
    }
}

static Status run_share(const void *context, Worker worker) {
    const Job *job = context;
    Tap *taps = buffer_take((size_t)job->plan.taps * sizeof(Tap));
    if (!taps)
        return STATUS_NO_MEMORY;
    Range chunks = share_of(job->chunks, 1, worker.rank, worker.size);
    for (ptrdiff_t chunk = chunks.begin; chunk < chunks.end; chunk++)
        visit_chunk(job, chunk, taps);
    buffer_give(taps);
    return STATUS_OK;
}

static Status run_job(Job *job) {
    const RegionPlan *plan = &job->plan;
    const ptrdiff_t width = round_up(job->channels, LANES), size = plan->slots * width;
    int threads = threads_for(plan->products * (double)width, THREAD_GRAIN);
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
        scatter_columns(job->filters, places, job->conv->weight, plan->taps, job->channels,
                        plan->taps, job->conv->scale);
    Status status = pool_run(threads, run_share, job);
    if (job->weight_grad && status == STATUS_OK) {
        add_partial_sums(job->filters, job->filters, job->chunks, size);
        gather_columns(job->weight_grad->grad_weight, job->filters, places, job->channels,
                       plan->taps);
    }
    buffer_give(job->filters);
    return status;
}

static Status plan_and_run(Job job, const ConvShape *shape, bool transposed) {
    job.channels = shape->groups;
    if (plan_regions(&job.plan, &shape->windows, transposed) != STATUS_OK)
        return STATUS_NO_MEMORY;
    FloatMode mode = flush_subnormals();
    Status status = run_job(&job);
    float_mode_set(mode);
    release_plan(&job.plan);
    return status;
}

Status KERNEL(depthwise)(const void *arguments) {
    const Conv *conv = arguments;
    return plan_and_run((Job){.conv = conv, .visit = convolve_pixels}, &conv->shape,
                        conv->transposed);
}

Status KERNEL(depthwise_weight_grad)(const void *arguments) {
    const ConvWeightGrad *call = arguments;
    return plan_and_run((Job){.weight_grad = call, .visit = correlate_pixels}, &call->shape, false);
}
