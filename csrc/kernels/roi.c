#include "kernels/roi.h"

#include <math.h>
#include <string.h>

#include "runtime/pool.h"
#include "simd/vec.h"

/* Values of bins that a thread makes in about the time that it takes to wake. */
enum { GRAIN = 1 << 12 };

typedef enum { ACROSS, DOWN } Axis;

/* One axis of a box, which is cut into `bins` and lies on `pixels`. */
typedef struct {
    double low, high;
    ptrdiff_t bins, pixels;
} Side;

/* The pixels that a bin blends along one axis. */
typedef struct {
    int count;
    ptrdiff_t pixels[2 * MAX_ROI_SAMPLES];
    real weights[2 * MAX_ROI_SAMPLES];
} Blend;

static Side side_of(const Rois *job, ptrdiff_t box, Axis axis) {
    const double *ends = job->boxes + 4 * box + axis;
    return axis == DOWN ? (Side){ends[0], ends[2], job->rows, job->height}
                        : (Side){ends[0], ends[2], job->cols, job->width};
}

static double clamped(double x, double low, double high) {
    return x < low ? low : x > high ? high : x;
}

/* Neighbouring samples mostly share pixels, which are then read once. */
static void blend_in(Blend *blend, ptrdiff_t pixel, double weight) {
    if (weight == 0)
        return;
    int place = 0;
    while (place < blend->count && blend->pixels[place] != pixel)
        place++;
    if (place == blend->count) {
        blend->pixels[blend->count++] = pixel;
        blend->weights[place] = 0;
    }
    blend->weights[place] += (real)weight;
}

static void plan_blend(Blend *blend, Side side, ptrdiff_t bin, ptrdiff_t samples) {
    double step = (side.high - side.low) / (double)(side.bins * samples);
    blend->count = 0;
    for (ptrdiff_t sample = bin * samples; sample < (bin + 1) * samples; sample++) {
        double place = side.low + ((double)sample + 0.5) * step - 0.5;
        if (!(place >= -1 && place <= (double)side.pixels))
            continue;
        place = clamped(place, 0, (double)(side.pixels - 1));
        ptrdiff_t before = (ptrdiff_t)place;
        double beyond = place - (double)before;
        blend_in(blend, before, (1 - beyond) / (double)samples);
        blend_in(blend, before + 1, beyond / (double)samples);
    }
}

static Range window_of(Side side, ptrdiff_t bin) {
    ptrdiff_t first = (ptrdiff_t)clamped(side.low, 0, (double)(side.pixels - 1));
    ptrdiff_t end = (ptrdiff_t)ceil(clamped(side.high, (double)(first + 1), (double)side.pixels));
    return (Range){first + bin * (end - first) / side.bins,
                   first + divide_up((bin + 1) * (end - first), side.bins)};
}

static real *image_of(const Rois *job, ptrdiff_t box) {
    return (real *)job->maps + job->owners[box] * job->height * job->width * job->channels;
}

/* A line is one row of one box's bins. */
static void align_lines(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Rois *job = context;
    const ptrdiff_t channels = job->channels;
    Blend down, across;
    for (ptrdiff_t line = begin; line < end; line++) {
        ptrdiff_t box = line / job->rows;
        const real *image = image_of(job, box);
        plan_blend(&down, side_of(job, box, DOWN), line % job->rows, job->samples);
        for (ptrdiff_t col = 0; col < job->cols; col++) {
            plan_blend(&across, side_of(job, box, ACROSS), col, job->samples);
            real *bin = (real *)job->bins + (line * job->cols + col) * channels;
            for (ptrdiff_t c = 0; c < channels; c += LANES) {
                vec total = vec_zero();
                for (int i = 0; i < down.count; i++) {
                    const real *row = image + down.pixels[i] * job->width * channels + c;
                    vec sum = vec_zero();
                    for (int j = 0; j < across.count; j++)
                        sum += across.weights[j] *
                               vec_load_part(row + across.pixels[j] * channels, channels - c);
                    total += down.weights[i] * sum;
                }
                vec_store_part(bin + c, total, channels - c);
            }
        }
    }
}

static void pool_bin(const Rois *job, const real *image, Range down, Range across, ptrdiff_t bin) {
    const ptrdiff_t channels = job->channels;
    for (ptrdiff_t c = 0; c < channels; c += LANES) {
        vec best = vec_splat(-INFINITY);
        ivec choice = (ivec){0} + (lane_int)(down.begin * job->width + across.begin);
        for (ptrdiff_t y = down.begin; y < down.end; y++) {
            for (ptrdiff_t x = across.begin; x < across.end; x++) {
                ptrdiff_t pixel = y * job->width + x;
                vec value = vec_load_part(image + pixel * channels + c, channels - c);
                ivec wins = ~(ivec)(value <= best) & (ivec)(best == best);
                best = vec_select(wins, value, best);
                choice = (wins & (lane_int)pixel) | (~wins & choice);
            }
        }
        vec_store_part((real *)job->bins + bin * channels + c, best, channels - c);
        for (ptrdiff_t lane = 0; job->choices && lane < min_size(LANES, channels - c); lane++)
            job->choices[bin * channels + c + lane] = (int32_t)choice[lane];
    }
}

static void pool_lines(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Rois *job = context;
    for (ptrdiff_t line = begin; line < end; line++) {
        ptrdiff_t box = line / job->rows;
        Range down = window_of(side_of(job, box, DOWN), line % job->rows);
        for (ptrdiff_t col = 0; col < job->cols; col++)
            pool_bin(job, image_of(job, box), down, window_of(side_of(job, box, ACROSS), col),
                     line * job->cols + col);
    }
}

Status KERNEL(rois)(const void *arguments) {
    const Rois *job = arguments;
    parallel_for(job->count * job->rows, divide_up(GRAIN, job->cols * job->channels),
                 job->samples ? align_lines : pool_lines, job);
    return STATUS_OK;
}

/* Adds a line's gradient to the rows `own` of its image. */
static void spread_aligned(const Rois *job, ptrdiff_t line, Range own) {
    const ptrdiff_t box = line / job->rows, channels = job->channels;
    Blend down, across;
    plan_blend(&down, side_of(job, box, DOWN), line % job->rows, job->samples);
    for (ptrdiff_t col = 0; col < job->cols; col++) {
        plan_blend(&across, side_of(job, box, ACROSS), col, job->samples);
        const real *bin = (const real *)job->bins + (line * job->cols + col) * channels;
        for (int i = 0; i < down.count; i++) {
            if (down.pixels[i] < own.begin || down.pixels[i] >= own.end)
                continue;
            real *row = image_of(job, box) + down.pixels[i] * job->width * channels;
            for (int j = 0; j < across.count; j++) {
                real *pixel = row + across.pixels[j] * channels;
                real weight = down.weights[i] * across.weights[j];
                for (ptrdiff_t c = 0; c < channels; c += LANES) {
                    ptrdiff_t left = channels - c;
                    vec share = weight * vec_load_part(bin + c, left);
                    vec_store_part(pixel + c, vec_load_part(pixel + c, left) + share, left);
                }
            }
        }
    }
}

static void spread_pooled(const Rois *job, ptrdiff_t line, Range own) {
    const ptrdiff_t channels = job->channels;
    real *image = image_of(job, line / job->rows);
    for (ptrdiff_t bin = line * job->cols; bin < (line + 1) * job->cols; bin++) {
        for (ptrdiff_t c = 0; c < channels; c++) {
            ptrdiff_t pixel = job->choices[bin * channels + c];
            if (pixel >= own.begin * job->width && pixel < own.end * job->width)
                image[pixel * channels + c] += ((const real *)job->bins)[bin * channels + c];
        }
    }
}

/* Boxes overlap, so each thread owns some rows of the images and looks at every box. */
static void spread_to_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Rois *job = context;
    ptrdiff_t length = job->width * job->channels;
    memset((real *)job->maps + begin * length, 0, (size_t)((end - begin) * length) * sizeof(real));
    for (ptrdiff_t line = 0; line < job->count * job->rows && !interrupted(); line++) {
        ptrdiff_t top = job->owners[line / job->rows] * job->height;
        Range own = {max_size(begin - top, 0), min_size(end - top, job->height)};
        if (own.begin < own.end)
            (job->samples ? spread_aligned : spread_pooled)(job, line, own);
    }
}

Status KERNEL(rois_backward)(const void *arguments) {
    const Rois *job = arguments;
    ptrdiff_t rows = job->images * job->height;
    double places = (double)job->count * job->rows * job->cols + (double)rows * job->width / 8;
    int threads = threads_for(places * job->channels, GRAIN);
    parallel_for(rows, max_size(rows / threads, 1), spread_to_rows, job);
    return STATUS_OK;
}
