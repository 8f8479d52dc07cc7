#include "kernels/pooling.h"

#include <string.h>

#include "runtime/pool.h"
#include "simd/vec.h"

enum {
    VECS = 4,
    THREAD_GRAIN = 32768,
    /* A mean sums runs of this many taps first, which keeps it accurate up to MOST_RUNS of them. */
    RUN = 256,
    MOST_RUNS = 1024,
};

/* The taps of one window that lie inside the image. */
typedef struct {
    ptrdiff_t image, position[SPATIAL_AXES];
    ptrdiff_t starts[SPATIAL_AXES], taps[SPATIAL_AXES], divisors[SPATIAL_AXES];
    ptrdiff_t steps[SPATIAL_AXES]; /* In values, from one tap to the next. */
    ptrdiff_t first;               /* The first tap's first value. */
} Window;

static void place_axis(const Pooling *pooling, Window *window, int a) {
    const WindowAxis *axis = &pooling->windows.axes[a];
    ptrdiff_t position = window->position[a];
    if (pooling->adaptive) {
        window->starts[a] = position * axis->input / axis->output;
        window->taps[a] = divide_up((position + 1) * axis->input, axis->output) - window->starts[a];
        window->divisors[a] = window->taps[a];
        return;
    }
    ptrdiff_t start = position * axis->stride - axis->padding;
    Range inside = taps_inside(start, axis->dilation, axis->kernel, axis->input);
    window->taps[a] = inside.end - inside.begin;
    window->starts[a] = window->taps[a] ? start + inside.begin * axis->dilation : 0;
    window->divisors[a] = pooling->kind == POOLING_PADDED_MEAN
                              ? min_size(axis->kernel, axis->input + axis->padding - start)
                              : window->taps[a];
}

/* Follows a change of the position from axis `changed` on. */
static void place_window(const Pooling *pooling, Window *window, int changed) {
    ptrdiff_t pixel = window->image;
    for (int a = 0; a < SPATIAL_AXES; a++) {
        if (a >= changed)
            place_axis(pooling, window, a);
        pixel = pixel * pooling->windows.axes[a].input + window->starts[a];
    }
    window->first = pixel * pooling->channels;
}

static Window window_of(const Pooling *pooling, ptrdiff_t output_pixel) {
    Window window = {.image = output_pixel};
    ptrdiff_t step = pooling->channels;
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        const WindowAxis *axis = &pooling->windows.axes[a];
        window.position[a] = window.image % axis->output;
        window.image /= axis->output;
        window.steps[a] = pooling->adaptive ? step : step * axis->dilation;
        step *= axis->input;
    }
    place_window(pooling, &window, 0);
    return window;
}

static void advance(const Pooling *pooling, Window *window) {
    int a = SPATIAL_AXES - 1;
    while (a >= 0 && ++window->position[a] == pooling->windows.axes[a].output)
        window->position[a--] = 0;
    window->image += a < 0;
    place_window(pooling, window, a);
}

static real divisor_of(const Window *window) {
    return (real)(window->divisors[0] * window->divisors[1] * window->divisors[2]);
}

/* Runs the statement that follows for each row of a window, with `row` at its first value. */
#define FOR_EACH_ROW(window, row)                                                                  \
    for (ptrdiff_t plane_ = 0; plane_ < (window)->taps[0]; plane_++)                               \
        for (ptrdiff_t line_ = 0, row = (window)->first + plane_ * (window)->steps[0];             \
             line_ < (window)->taps[1]; line_++, row += (window)->steps[1])

/* The next two reduce `vecs` vectors of `lanes` channels each, into the output at `at`. */
INLINE void take_maximum(const Pooling *pooling, const Window *window, ptrdiff_t channel,
                         ptrdiff_t at, int vecs, ptrdiff_t lanes) {
    vec best[VECS], choice[VECS];
    UNROLLED for (int v = 0; v < vecs; v++) {
        best[v] = vec_splat(-INFINITY);
        choice[v] = vec_zero();
    }
    uvec tap = {0};
    FOR_EACH_ROW(window, row) {
        const real *from = (const real *)pooling->input + row + channel;
        for (ptrdiff_t k = 0; k < window->taps[2]; k++, from += window->steps[2], tap += 1) {
            UNROLLED for (int v = 0; v < vecs; v++) {
                vec x = vec_load_part(from + v * LANES, lanes);
                ivec wins = (ivec)((x > best[v]) | (x != x));
                best[v] = vec_select(wins, x, best[v]);
                choice[v] = vec_select(wins, (vec)tap, choice[v]);
            }
        }
    }
    UNROLLED for (int v = 0; v < vecs; v++) {
        vec_store_part((real *)pooling->output + at + v * LANES, best[v], lanes);
        if (pooling->choices)
            vec_store_part((real *)pooling->choices + at + v * LANES, choice[v], lanes);
    }
}

/* Returns the sum of the window's totals, which shows whether one of them has overflowed. */
INLINE vec take_mean(const Pooling *pooling, const Window *window, ptrdiff_t channel, ptrdiff_t at,
                     int vecs, ptrdiff_t lanes) {
    vec total[VECS] = {0};
    FOR_EACH_ROW(window, row) {
        const real *from = (const real *)pooling->input + row + channel;
        for (ptrdiff_t left = window->taps[2]; left > 0; left -= RUN) {
            vec sum[VECS] = {0};
            for (ptrdiff_t k = min_size(left, RUN); k > 0; k--, from += window->steps[2]) {
                UNROLLED for (int v = 0; v < vecs; v++) {
                    sum[v] += vec_load_part(from + v * LANES, lanes);
                }
            }
            UNROLLED for (int v = 0; v < vecs; v++) {
                total[v] += sum[v];
            }
        }
    }
    vec checksum = vec_zero();
    UNROLLED for (int v = 0; v < vecs; v++) {
        vec_store_part((real *)pooling->output + at + v * LANES, total[v] / divisor_of(window),
                       lanes);
        checksum = v ? checksum + total[v] : total[v];
    }
    return checksum;
}

INLINE vec reduce(const Pooling *pooling, const Window *window, ptrdiff_t pixel, ptrdiff_t channel,
                  int vecs, ptrdiff_t lanes) {
    ptrdiff_t at = pixel * pooling->channels + channel;
    if (pooling->kind != POOLING_MAX)
        return take_mean(pooling, window, channel, at, vecs, lanes);
    take_maximum(pooling, window, channel, at, vecs, lanes);
    return vec_zero();
}

/* Takes means again, in double and with each tap divided first: all, or those not finite. */
static void take_careful_means(const Pooling *pooling, Range pixels, bool all) {
    typedef double wide __attribute__((vector_size(LANES * sizeof(double))));
    Window window = window_of(pooling, pixels.begin);
    for (ptrdiff_t pixel = pixels.begin; pixel < pixels.end; pixel++, advance(pooling, &window)) {
        const double share = 1 / (double)divisor_of(&window);
        for (ptrdiff_t channel = 0; channel < pooling->channels; channel += LANES) {
            const ptrdiff_t lanes = pooling->channels - channel;
            wide total = {0};
            FOR_EACH_ROW(&window, row) {
                const real *from = (const real *)pooling->input + row + channel;
                for (ptrdiff_t k = 0; k < window.taps[2]; k++, from += window.steps[2])
                    total += __builtin_convertvector(vec_load_part(from, lanes), wide) * share;
            }
            real *to = (real *)pooling->output + pixel * pooling->channels + channel;
            for (ptrdiff_t lane = 0; lane < min_size(lanes, LANES); lane++)
                if (all || (!isfinite(to[lane]) && isfinite(share)))
                    to[lane] = (real)total[lane];
        }
    }
}

static bool has_huge_windows(const Pooling *pooling) {
    double runs = 1;
    for (int a = 0; a < SPATIAL_AXES; a++) {
        const WindowAxis *axis = &pooling->windows.axes[a];
        ptrdiff_t taps = pooling->adaptive ? divide_up(axis->input, axis->output)
                                           : min_size(axis->kernel, axis->input);
        runs *= (double)(a + 1 < SPATIAL_AXES ? taps : divide_up(taps, RUN));
    }
    return runs > MOST_RUNS;
}

static void pool_pixels(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Pooling *pooling = context;
    if (pooling->kind != POOLING_MAX && has_huge_windows(pooling)) {
        take_careful_means(pooling, (Range){begin, end}, true);
        return;
    }
    vec checksum = vec_zero();
    Window window = window_of(pooling, begin);
    for (ptrdiff_t pixel = begin; pixel < end; pixel++, advance(pooling, &window)) {
        ptrdiff_t channel = 0;
        for (; channel + VECS * LANES <= pooling->channels; channel += VECS * LANES)
            checksum += reduce(pooling, &window, pixel, channel, VECS, LANES);
        for (; channel < pooling->channels; channel += LANES)
            checksum += reduce(pooling, &window, pixel, channel, 1, pooling->channels - channel);
    }
    if (!isfinite(vec_sum(checksum)))
        take_careful_means(pooling, (Range){begin, end}, false);
}

static ptrdiff_t input_pixels(const Windows *windows) {
    return windows->axes[0].input * windows->axes[1].input * windows->axes[2].input;
}

static ptrdiff_t output_pixels(const Windows *windows) {
    return windows->axes[0].output * windows->axes[1].output * windows->axes[2].output;
}

/* Windows that overlap cost more than the size of the image suggests. */
static ptrdiff_t fixed_taps(const Pooling *pooling) {
    ptrdiff_t taps = 1;
    for (int a = 0; a < SPATIAL_AXES && !pooling->adaptive; a++)
        taps *= min_size(pooling->windows.axes[a].kernel, pooling->windows.axes[a].input);
    return taps;
}

Status KERNEL(pooling)(const void *arguments) {
    const Pooling *pooling = arguments;
    ptrdiff_t outputs = output_pixels(&pooling->windows);
    ptrdiff_t work = (input_pixels(&pooling->windows) / outputs + 4) * (pooling->channels + LANES);
    work = max_size(work, fixed_taps(pooling) / 2 * (pooling->channels + LANES));
    parallel_for(pooling->windows.batch * outputs, THREAD_GRAIN / work, pool_pixels, pooling);
    return STATUS_OK;
}

static void spread_gradient(const Pooling *pooling, const Window *window, ptrdiff_t pixel) {
    const ptrdiff_t channels = pooling->channels, taps = window->taps[2], step = window->steps[2];
    const bool maximum = pooling->kind == POOLING_MAX;
    for (ptrdiff_t channel = 0; channel < channels; channel += LANES) {
        ptrdiff_t at = pixel * channels + channel, lanes = channels - channel;
        vec grad = vec_load_part((const real *)pooling->output + at, lanes);
        uvec choice = {0}, tap = {0};
        if (maximum)
            choice = (uvec)vec_load_part((const real *)pooling->choices + at, lanes);
        else
            grad /= divisor_of(window);
        FOR_EACH_ROW(window, row) {
            real *to = (real *)pooling->input + row + channel;
            for (ptrdiff_t k = 0; k < taps; k++, to += step, tap += (lane_uint)maximum) {
                vec share = vec_select(choice == tap, grad, vec_zero());
                vec_store_part(to, vec_load_part(to, lanes) + share, lanes);
            }
        }
    }
}

/* Windows overlap, so an image belongs to one thread. It is cleared just ahead of the windows,
 * which then find it in the cache. */
static void spread_images(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Pooling *pooling = context;
    const ptrdiff_t outputs = output_pixels(&pooling->windows);
    const ptrdiff_t image_size = input_pixels(&pooling->windows) * pooling->channels;
    real *grad = pooling->input;
    ptrdiff_t cleared = begin * image_size;
    Window window = window_of(pooling, begin * outputs);
    for (ptrdiff_t pixel = begin * outputs; pixel < end * outputs; pixel++) {
        if (pixel % 256 == 255 && interrupted())
            return;
        ptrdiff_t reached = window.first + pooling->channels;
        for (int a = 0; a < SPATIAL_AXES; a++)
            reached += max_size(window.taps[a] - 1, 0) * window.steps[a];
        if (reached > cleared) {
            reached = min_size(reached + 4096, end * image_size);
            memset(grad + cleared, 0, (size_t)(reached - cleared) * sizeof(real));
            cleared = reached;
        }
        spread_gradient(pooling, &window, pixel);
        advance(pooling, &window);
    }
    memset(grad + cleared, 0, (size_t)(end * image_size - cleared) * sizeof(real));
}

Status KERNEL(pooling_backward)(const void *arguments) {
    const Pooling *pooling = arguments;
    ptrdiff_t work = input_pixels(&pooling->windows) * (pooling->channels + LANES);
    parallel_for(pooling->windows.batch, THREAD_GRAIN / work, spread_images, pooling);
    return STATUS_OK;
}
