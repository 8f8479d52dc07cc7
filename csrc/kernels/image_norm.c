/* Each pass has three steps: sum chunks of rows, turn the sums into coefficients per sample and
 * channel, and apply those to every row. */
#include "kernels/image_norm.h"

#include <string.h>

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/vec.h"

enum {
    AHEAD = 4096 / sizeof(real), /* Hardware prefetching stops at the end of a page. */
    RUN = 8,                     /* Rows summed in registers. */
    CHUNK_VALUES = 32768,
    MIN_CHUNK_ROWS = 64,
    MAX_CHUNK_ROWS = 1024,
    THREAD_GRAIN = 16384,
};

/* A chunk holds, for each channel, the sums of u and of u * (x - pivot), where u is the gradient,
 * or else x - pivot too. */
enum { PIVOT, SUM, PRODUCT, CHUNK_FIELDS };

/* With d = x - center, the result is d * scale + shift, and the gradient of x is
 * grad * scale + d * slope + drift. */
enum { CENTER, SCALE, SHIFT, SLOPE, DRIFT, SAMPLE_FIELDS };

typedef struct {
    const ChannelNorm *norm;
    const real *grad; /* NULL in the forward pass. */
    real *result;
    ptrdiff_t width, chunk_rows, chunks; /* Channels up to a whole vector; chunks per sample. */
    real *chunk_sums, *coefficients;
    double *totals; /* (samples, 2, channels) */
} Job;

static real *chunk_field(const Job *job, ptrdiff_t chunk, int field) {
    return job->chunk_sums + (chunk * CHUNK_FIELDS + field) * job->width;
}

static real *sample_field(const Job *job, ptrdiff_t sample, int field) {
    return job->coefficients + (sample * SAMPLE_FIELDS + field) * job->width;
}

static ptrdiff_t rows_in_chunk(const Job *job, ptrdiff_t index) {
    return min_size(job->chunk_rows, job->norm->rows - index * job->chunk_rows);
}

INLINE vec normalised(vec offset, const real *coefficients, ptrdiff_t width) {
    return offset * vec_load(coefficients + SCALE * width) + vec_load(coefficients + SHIFT * width);
}

/* The gradient before the ReLU. Working out its input again is faster than reading its result. */
INLINE vec before_relu(vec grad, vec offset, const real *coefficients, ptrdiff_t width) {
    return vec_select(normalised(offset, coefficients, width) <= 0, vec_zero(), grad);
}

INLINE void sum_lanes(const Job *job, real *fields, const real *coefficients, ptrdiff_t at,
                      int rows, ptrdiff_t lanes) {
    const ptrdiff_t channels = job->norm->channels, width = job->width;
    const real *x = job->norm->x;
    vec pivot = vec_load(fields + PIVOT * width), sum = vec_zero(), product = vec_zero();
    for (int i = 0; i < rows; i++, at += channels) {
        vec offset = vec_load_part(x + at, lanes) - pivot, u = offset;
        prefetch_far(x + at + AHEAD);
        if (job->grad) {
            u = vec_load_part(job->grad + at, lanes);
            prefetch_far(job->grad + at + AHEAD);
            if (job->norm->relu)
                u = before_relu(u, offset, coefficients, width);
        }
        sum += u;
        product += u * offset;
    }
    vec_store(fields + SUM * width, vec_load(fields + SUM * width) + sum);
    vec_store(fields + PRODUCT * width, vec_load(fields + PRODUCT * width) + product);
}

/* The mean of a few rows. Taken as an offset from the first, it is exact for a constant. */
static vec rough_mean(const real *x, ptrdiff_t rows, ptrdiff_t step, ptrdiff_t lanes) {
    vec first = vec_load_part(x, lanes), sum = vec_zero();
    for (ptrdiff_t i = 1; i < rows; i++)
        sum += vec_load_part(x + i * step, lanes) - first;
    return first + sum / (real)rows;
}

static void sum_chunks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job *job = context;
    const ptrdiff_t channels = job->norm->channels;
    const real *x = job->norm->x;
    for (ptrdiff_t chunk = begin; chunk < end; chunk++) {
        ptrdiff_t sample = chunk / job->chunks, index = chunk % job->chunks;
        ptrdiff_t rows = rows_in_chunk(job, index);
        ptrdiff_t at = (sample * job->norm->rows + index * job->chunk_rows) * channels;
        const real *coefficients = sample_field(job, sample, 0);
        real *fields = chunk_field(job, chunk, 0);
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            vec pivot = job->grad
                            ? vec_load(sample_field(job, sample, CENTER) + c)
                            : rough_mean(x + at + c, min_size(rows, RUN), channels, channels - c);
            vec_store(chunk_field(job, chunk, PIVOT) + c, pivot);
            vec_store(chunk_field(job, chunk, SUM) + c, vec_zero());
            vec_store(chunk_field(job, chunk, PRODUCT) + c, vec_zero());
        }
        for (; rows > 0; rows -= RUN, at += RUN * channels) {
            int run = (int)min_size(rows, RUN);
            ptrdiff_t c = 0;
            for (; c + LANES <= channels; c += LANES)
                sum_lanes(job, fields + c, coefficients + c, at + c, run, LANES);
            if (c < channels)
                sum_lanes(job, fields + c, coefficients + c, at + c, run, channels - c);
        }
    }
}

static void measure_group(const Job *job, ptrdiff_t sample, ptrdiff_t first, ptrdiff_t group) {
    const ChannelNorm *norm = job->norm;
    double origin = chunk_field(job, sample * job->chunks, PIVOT)[first], sum = 0, squares = 0;
    for (ptrdiff_t index = 0; index < job->chunks; index++) {
        const real *fields = chunk_field(job, sample * job->chunks + index, 0);
        double rows = (double)rows_in_chunk(job, index);
        for (ptrdiff_t c = first; c < first + norm->group_size; c++) {
            double gap = fields[PIVOT * job->width + c] - origin;
            double own = fields[SUM * job->width + c];
            sum += own + rows * gap;
            squares += fields[PRODUCT * job->width + c] + gap * (2 * own + rows * gap);
        }
    }
    double count = (double)(norm->rows * norm->group_size), offset = sum / count;
    double variance = squares / count - offset * offset;
    norm->mean[group] = origin + offset;
    norm->variance[group] = variance < 0 ? 0 : variance;
}

static double weight_of(const ChannelNorm *norm, ptrdiff_t channel) {
    return norm->weight ? ((const real *)norm->weight)[channel] : 1;
}

static void forward_coefficients(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job *job = context;
    const ChannelNorm *norm = job->norm;
    const real *bias = norm->bias;
    ptrdiff_t group = begin * (norm->channels / norm->group_size);
    for (ptrdiff_t sample = begin; sample < end; sample++)
        for (ptrdiff_t first = 0; first < norm->channels; first += norm->group_size, group++) {
            if (norm->measured && !job->grad)
                measure_group(job, sample, first, group);
            double mean = norm->mean[group], inverse = 1 / sqrt(norm->variance[group] + norm->eps);
            double rounding = mean - (real)mean;
            for (ptrdiff_t c = first; c < first + norm->group_size; c++) {
                double scale = weight_of(norm, c) * inverse;
                sample_field(job, sample, CENTER)[c] = (real)mean;
                sample_field(job, sample, SCALE)[c] = (real)scale;
                sample_field(job, sample, SHIFT)[c] =
                    (real)((bias ? bias[c] : 0) - rounding * scale);
            }
        }
}

static double total_of(const Job *job, ptrdiff_t sample, int field, ptrdiff_t channel) {
    double total = 0;
    for (ptrdiff_t index = 0; index < job->chunks; index++)
        total += chunk_field(job, sample * job->chunks + index, field)[channel];
    return total;
}

/* With n the normalised x and g = grad * weight, grad_x = (g - mean(g) - n mean(g n)) / spread. */
static void backward_coefficients(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job *job = context;
    const ChannelNorm *norm = job->norm;
    const double share = 1 / (double)(norm->rows * norm->group_size);
    ptrdiff_t group = begin * (norm->channels / norm->group_size);
    for (ptrdiff_t sample = begin; sample < end; sample++) {
        double *sums = job->totals + 2 * sample * norm->channels, *products = sums + norm->channels;
        for (ptrdiff_t first = 0; first < norm->channels; first += norm->group_size, group++) {
            double inverse = 1 / sqrt(norm->variance[group] + norm->eps);
            double rounding = norm->mean[group] - (real)norm->mean[group], mean_g = 0, mean_gn = 0;
            for (ptrdiff_t c = first; c < first + norm->group_size; c++) {
                sums[c] = total_of(job, sample, SUM, c);
                products[c] = (total_of(job, sample, PRODUCT, c) - rounding * sums[c]) * inverse;
                mean_g += weight_of(norm, c) * sums[c] * share;
                mean_gn += weight_of(norm, c) * products[c] * share;
            }
            double slope = -mean_gn * inverse * inverse;
            for (ptrdiff_t c = first; c < first + norm->group_size; c++) {
                sample_field(job, sample, SLOPE)[c] = (real)slope;
                sample_field(job, sample, DRIFT)[c] = (real)(-mean_g * inverse - rounding * slope);
            }
        }
    }
}

INLINE void apply_lanes(const ChannelNorm *norm, const Job *job, const real *coefficients,
                        ptrdiff_t at, ptrdiff_t lanes, bool backward) {
    const ptrdiff_t width = job->width;
    const real *x = (const real *)norm->x + at;
    vec result, offset = vec_load_part(x, lanes) - vec_load(coefficients + CENTER * width);
    prefetch_far(job->result + at + AHEAD);
    if (backward) {
        result = vec_load_part(job->grad + at, lanes);
        if (norm->relu)
            result = before_relu(result, offset, coefficients, width);
        result *= vec_load(coefficients + SCALE * width);
        if (norm->measured)
            result += offset * vec_load(coefficients + SLOPE * width) +
                      vec_load(coefficients + DRIFT * width);
    } else {
        result = normalised(offset, coefficients, width);
        if (norm->residual)
            result += vec_load_part((const real *)norm->residual + at, lanes);
        if (norm->relu)
            result = vec_max(vec_zero(), result);
    }
    vec_store_part(job->result + at, result, lanes);
}

INLINE void apply_rows(const Job *shared, Range rows, bool backward) {
    /* Copies, which the compiler knows that no store can change. */
    const Job job = *shared;
    const ChannelNorm norm = *job.norm;
    for (ptrdiff_t row = rows.begin, sample = row / norm.rows; row < rows.end; sample++) {
        const real *coefficients = sample_field(&job, sample, 0);
        for (ptrdiff_t stop = min_size(rows.end, (sample + 1) * norm.rows); row < stop; row++) {
            ptrdiff_t c = 0, at = row * norm.channels;
            for (; c + LANES <= norm.channels; c += LANES)
                apply_lanes(&norm, &job, coefficients + c, at + c, LANES, backward);
            if (c < norm.channels)
                apply_lanes(&norm, &job, coefficients + c, at + c, norm.channels - c, backward);
        }
    }
}

/* Takes the last rows first, since the step before has left those in the cache. */
static void apply_range(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job *job = context;
    for (ptrdiff_t step = divide_up(2 * CHUNK_VALUES, job->width); end > begin; end -= step) {
        Range rows = {max_size(begin, end - step), end};
        if (job->grad)
            apply_rows(job, rows, true);
        else
            apply_rows(job, rows, false);
    }
}

/* Returns a job whose `chunk_sums` is NULL if there is no memory, and must be given back. */
static Job new_job(const ChannelNorm *norm, const real *grad, real *result) {
    Job job = {norm, grad, result, .width = round_up(norm->channels, LANES)};
    ptrdiff_t rows = max_size(MIN_CHUNK_ROWS, min_size(MAX_CHUNK_ROWS, CHUNK_VALUES / job.width));
    job.chunk_rows = even_block(norm->rows, rows);
    job.chunks = divide_up(norm->rows, job.chunk_rows);
    size_t values = (size_t)(norm->samples * job.width);
    size_t chunk_values = values * (size_t)job.chunks * CHUNK_FIELDS;
    job.chunk_sums = buffer_take((chunk_values + values * SAMPLE_FIELDS) * sizeof(real) +
                                 2 * values * sizeof(double));
    if (job.chunk_sums) {
        job.coefficients = job.chunk_sums + chunk_values;
        memset(job.coefficients, 0, values * SAMPLE_FIELDS * sizeof(real));
        job.totals = (double *)(job.coefficients + values * SAMPLE_FIELDS);
    }
    return job;
}

static void sum_all(const Job *job) {
    parallel_for(job->norm->samples * job->chunks, THREAD_GRAIN / (job->chunk_rows * job->width),
                 sum_chunks, job);
}

static void for_samples(const Job *job, RangeJob step) {
    parallel_for(job->norm->samples, THREAD_GRAIN / LANES / job->width, step, job);
}

static void apply_all(const Job *job) {
    parallel_for(job->norm->samples * job->norm->rows, THREAD_GRAIN / job->width, apply_range, job);
}

Status KERNEL(channel_norm)(const void *arguments) {
    const ChannelNorm *norm = arguments;
    Job job = new_job(norm, NULL, norm->y);
    if (!job.chunk_sums)
        return STATUS_NO_MEMORY;
    if (norm->measured)
        sum_all(&job);
    for_samples(&job, forward_coefficients);
    apply_all(&job);
    buffer_give(job.chunk_sums);
    return STATUS_OK;
}

Status KERNEL(channel_norm_backward)(const void *arguments) {
    const ChannelNormBackward *call = arguments;
    const ChannelNorm *norm = &call->norm;
    Job job = new_job(norm, call->grad, call->grad_x);
    if (!job.chunk_sums)
        return STATUS_NO_MEMORY;
    for_samples(&job, forward_coefficients);
    FloatMode mode = flush_subnormals();
    sum_all(&job);
    for_samples(&job, backward_coefficients);
    for (ptrdiff_t c = 0; c < norm->channels; c++) {
        double sum = 0, product = 0;
        for (ptrdiff_t sample = 0; sample < norm->samples; sample++) {
            sum += job.totals[2 * sample * norm->channels + c];
            product += job.totals[(2 * sample + 1) * norm->channels + c];
        }
        ((real *)call->grad_bias)[c] = (real)sum;
        ((real *)call->grad_weight)[c] = (real)product;
    }
    if (call->grad_x)
        apply_all(&job);
    float_mode_set(mode);
    buffer_give(job.chunk_sums);
    return STATUS_OK;
}

Status KERNEL(channel_sums)(const void *arguments) {
    const ChannelSums *call = arguments;
    ChannelNorm norm = {1, call->rows, call->channels, 1, .x = call->x};
    Job job = new_job(&norm, call->x, NULL);
    if (!job.chunk_sums)
        return STATUS_NO_MEMORY;
    FloatMode mode = flush_subnormals();
    sum_all(&job);
    float_mode_set(mode);
    for (ptrdiff_t c = 0; c < call->channels; c++)
        ((real *)call->sums)[c] = (real)total_of(&job, 0, SUM, c);
    buffer_give(job.chunk_sums);
    return STATUS_OK;
}
