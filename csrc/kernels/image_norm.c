/* Each pass has three steps: sum chunks of rows, turn the sums into coefficients per sample and
 * channel, and apply those to every row. */
#include "kernels/image_norm.h"

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/vec.h"

enum {
    RUN = 8, /* Rows summed in registers. */
    CHUNK_VALUES = 32768,
    MIN_CHUNK_ROWS = 64,
    MAX_CHUNK_ROWS = 1024,
    THREAD_GRAIN = 16384,
};

/* A chunk holds, for each channel, the sums of u and of u * (x - pivot), where u is the gradient,
 * or else x - pivot too. */
enum { PIVOT, SUM, PRODUCT, CHUNK_FIELDS };

/* A result is (x - center) * scale + shift, plus grad * gain if there is a gradient. */
enum { CENTER, SCALE, SHIFT, GAIN, SAMPLE_FIELDS };

typedef struct {
    const ChannelNorm *norm;
    const real *x, *grad;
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

INLINE void sum_run(const Job *job, real *fields, ptrdiff_t at, int rows, bool of_grad) {
    const ptrdiff_t channels = job->norm->channels, width = job->width;
    const real *x = job->x + at, *grad = of_grad ? job->grad + at : NULL;
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        vec pivot = vec_load(fields + PIVOT * width + c), sum = vec_zero(), product = vec_zero();
        for (int i = 0; i < rows; i++) {
            vec offset = vec_load_part(x + i * channels + c, channels - c) - pivot;
            vec u = of_grad ? vec_load_part(grad + i * channels + c, channels - c) : offset;
            sum += u;
            product += u * offset;
        }
        real *sums = fields + SUM * width + c, *products = fields + PRODUCT * width + c;
        vec_store(sums, vec_load(sums) + sum);
        vec_store(products, vec_load(products) + product);
    }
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
    for (ptrdiff_t chunk = begin; chunk < end; chunk++) {
        ptrdiff_t sample = chunk / job->chunks, index = chunk % job->chunks;
        ptrdiff_t rows = rows_in_chunk(job, index);
        ptrdiff_t at = (sample * job->norm->rows + index * job->chunk_rows) * channels;
        for (ptrdiff_t c = 0; c < channels; c += LANES) {
            vec pivot =
                job->grad
                    ? vec_load_part(sample_field(job, sample, CENTER) + c, channels - c)
                    : rough_mean(job->x + at + c, min_size(rows, RUN), channels, channels - c);
            vec_store(chunk_field(job, chunk, PIVOT) + c, pivot);
            vec_store(chunk_field(job, chunk, SUM) + c, vec_zero());
            vec_store(chunk_field(job, chunk, PRODUCT) + c, vec_zero());
        }
        for (; rows > 0; rows -= RUN, at += RUN * channels)
            if (job->grad)
                sum_run(job, chunk_field(job, chunk, 0), at, (int)min_size(rows, RUN), true);
            else
                sum_run(job, chunk_field(job, chunk, 0), at, (int)min_size(rows, RUN), false);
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
            if (norm->measured)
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
                real gain = (real)(weight_of(norm, c) * inverse);
                if (norm->measured) {
                    sample_field(job, sample, GAIN)[c] = gain;
                    sample_field(job, sample, SCALE)[c] = (real)slope;
                    sample_field(job, sample, SHIFT)[c] =
                        (real)(-mean_g * inverse - rounding * slope);
                } else { /* The gradient takes the place of x. */
                    sample_field(job, sample, CENTER)[c] = sample_field(job, sample, SHIFT)[c] = 0;
                    sample_field(job, sample, SCALE)[c] = gain;
                }
            }
        }
    }
}

INLINE void apply_lanes(real *result, const real *x, const real *grad, const real *fields,
                        ptrdiff_t width, ptrdiff_t at, ptrdiff_t lanes) {
    vec offset = vec_load_part(x + at, lanes) - vec_load(fields + CENTER * width);
    vec y = offset * vec_load(fields + SCALE * width) + vec_load(fields + SHIFT * width);
    if (grad)
        y += vec_load_part(grad + at, lanes) * vec_load(fields + GAIN * width);
    vec_store_part(result + at, y, lanes);
}

static void apply_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job job = *(const Job *)context;
    const ptrdiff_t channels = job.norm->channels, rows = job.norm->rows;
    for (ptrdiff_t row = begin, sample = begin / rows; row < end; sample++) {
        const real *fields = sample_field(&job, sample, 0);
        for (ptrdiff_t stop = min_size(end, (sample + 1) * rows); row < stop; row++) {
            ptrdiff_t c = 0, at = row * channels;
            for (; c + LANES <= channels; c += LANES)
                apply_lanes(job.result, job.x, job.grad, fields + c, job.width, at + c, LANES);
            if (c < channels)
                apply_lanes(job.result, job.x, job.grad, fields + c, job.width, at + c,
                            channels - c);
        }
    }
}

/* Returns a job whose `chunk_sums` is NULL if there is no memory, and must be given back. */
static Job new_job(const ChannelNorm *norm, const real *grad, real *result) {
    Job job = {norm, norm->x, grad, result, .width = round_up(norm->channels, LANES)};
    ptrdiff_t rows = max_size(MIN_CHUNK_ROWS, min_size(MAX_CHUNK_ROWS, CHUNK_VALUES / job.width));
    job.chunk_rows = even_block(norm->rows, rows);
    job.chunks = divide_up(norm->rows, job.chunk_rows);
    size_t values = (size_t)(norm->samples * job.width);
    size_t chunk_values = values * (size_t)job.chunks * CHUNK_FIELDS;
    job.chunk_sums = buffer_take((chunk_values + values * SAMPLE_FIELDS) * sizeof(real) +
                                 2 * values * sizeof(double));
    if (job.chunk_sums) {
        job.coefficients = job.chunk_sums + chunk_values;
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
    parallel_for(job->norm->samples * job->norm->rows, THREAD_GRAIN / job->width, apply_rows, job);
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
    const double *mean = norm->mean;
    for (ptrdiff_t sample = 0; sample < norm->samples; sample++)
        for (ptrdiff_t first = 0; first < norm->channels; first += norm->group_size, mean++)
            for (ptrdiff_t c = first; c < first + norm->group_size; c++)
                sample_field(&job, sample, CENTER)[c] = (real)*mean;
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
    if (!norm->measured) {
        job.x = job.grad;
        job.grad = NULL;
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
    for (ptrdiff_t c = 0; c < call->channels; c++)
        sample_field(&job, 0, CENTER)[c] = 0;
    FloatMode mode = flush_subnormals();
    sum_all(&job);
    float_mode_set(mode);
    for (ptrdiff_t c = 0; c < call->channels; c++)
        ((real *)call->sums)[c] = (real)total_of(&job, 0, SUM, c);
    buffer_give(job.chunk_sums);
    return STATUS_OK;
}
