#include "generic/regions.h"

#include <stdlib.h>

/* The target positions of an axis that are a whole number of steps apart. The first of them reads
 * position source + j * reach with tap first_tap + j * tap_step, for j in [0, taps). */
typedef struct {
    ptrdiff_t target, source, first_tap, tap_step, taps;
} Phase;

static ptrdiff_t common_divisor(ptrdiff_t a, ptrdiff_t b) {
    return b == 0 ? a : common_divisor(b, a % b);
}

static void add_phase(AxisPlan *axis, Phase phase) {
    Span *first = axis->spans + axis->span_count, *last = NULL;
    ptrdiff_t positions = divide_up(axis->target_size - phase.target, axis->target_step);
    ptrdiff_t *slot_of = axis->slot_of_tap + phase.first_tap;
    for (ptrdiff_t i = 0, count; i < positions; i += count) {
        ptrdiff_t start = phase.source + i * axis->source_step;
        Range used = taps_inside(start, axis->reach, phase.taps, axis->source_size);
        ptrdiff_t taps = used.end - used.begin;
        count = 1;
        if (phase.taps == 0) {
            count = positions;
        } else if (taps == phase.taps) {
            ptrdiff_t room = axis->source_size - start - (taps - 1) * axis->reach;
            count = min_size(positions - i, divide_up(room, axis->source_step));
        }
        if (last && last->slot == used.begin && last->taps == taps) {
            last->count += count;
            continue;
        }
        last = &axis->spans[axis->span_count++];
        *last = (Span){count, phase.target + i * axis->target_step,
                       taps ? start + used.begin * axis->reach : 0, used.begin, taps};
        for (ptrdiff_t j = used.begin; j < used.end; j++)
            slot_of[j * phase.tap_step] = 0;
    }
    for (ptrdiff_t j = 0; j < phase.taps; j++)
        if (slot_of[j * phase.tap_step] == 0)
            slot_of[j * phase.tap_step] = axis->slots++;
    for (Span *span = first; span <= last; span++)
        span->slot = span->taps ? slot_of[span->slot * phase.tap_step] : 0;
}

static void plan_forward(AxisPlan *axis, const WindowAxis *window) {
    axis->target_size = window->output;
    axis->source_size = window->input;
    axis->target_step = 1;
    axis->source_step = window->stride;
    axis->reach = window->dilation;
    add_phase(axis, (Phase){0, -window->padding, 0, 1, window->kernel});
}

/* Input position q gets tap t from output position (q + padding - t * dilation) / stride, if that
 * is whole. Which taps qualify depends on q modulo the stride, so each remainder is a phase. */
static void plan_transposed(AxisPlan *axis, const WindowAxis *window) {
    ptrdiff_t stride = window->stride, dilation = window->dilation;
    ptrdiff_t period = stride / common_divisor(stride, dilation);
    axis->target_size = window->input;
    axis->source_size = window->output;
    axis->target_step = stride;
    axis->source_step = 1;
    axis->reach = period * dilation / stride;
    for (ptrdiff_t q = 0; q < min_size(stride, window->input); q++) {
        ptrdiff_t shifted = q + window->padding, tap = window->kernel - 1;
        while (tap >= 0 && (shifted - tap * dilation) % stride != 0)
            tap--;
        Phase phase = {.target = q};
        if (tap >= 0)
            phase = (Phase){q, (shifted - tap * dilation) / stride, tap, -period, tap / period + 1};
        add_phase(axis, phase);
    }
}

/* Along a phase, a span ends only where a tap enters or leaves the source. */
static ptrdiff_t most_spans(const WindowAxis *window) {
    return 2 * window->kernel + min_size(window->stride, window->input);
}

static void number_slots(RegionPlan *plan, const Windows *windows) {
    const AxisPlan *axes = plan->axes;
    ptrdiff_t *slot = plan->slot_of_tap;
    for (ptrdiff_t i = 0; i < windows->axes[0].kernel; i++)
        for (ptrdiff_t j = 0; j < windows->axes[1].kernel; j++)
            for (ptrdiff_t k = 0; k < windows->axes[2].kernel; k++) {
                ptrdiff_t d = axes[0].slot_of_tap[i], h = axes[1].slot_of_tap[j];
                ptrdiff_t w = axes[2].slot_of_tap[k];
                *slot++ = (d | h | w) < 0 ? -1 : (d * axes[1].slots + h) * axes[2].slots + w;
            }
}

Status plan_regions(RegionPlan *plan, const Windows *windows, bool transposed) {
    ptrdiff_t batch = windows->batch, taps = 1, axis_taps = 0, spans = 0;
    for (int a = 0; a < SPATIAL_AXES; a++) {
        taps *= windows->axes[a].kernel;
        axis_taps += windows->axes[a].kernel;
        spans += most_spans(&windows->axes[a]);
    }
    ptrdiff_t *numbers =
        malloc((size_t)(taps + axis_taps) * sizeof(ptrdiff_t) + (size_t)spans * sizeof(Span));
    if (!numbers)
        return STATUS_NO_MEMORY;
    *plan = (RegionPlan){batch, batch, 1, taps, 1, (double)batch, numbers, {{0}}};
    numbers += taps;
    Span *free_spans = (Span *)(numbers + axis_taps);
    for (int a = 0; a < SPATIAL_AXES; a++) {
        const WindowAxis *window = &windows->axes[a];
        AxisPlan *axis = &plan->axes[a];
        axis->spans = free_spans;
        free_spans += most_spans(window);
        axis->slot_of_tap = numbers;
        for (ptrdiff_t tap = 0; tap < window->kernel; tap++)
            *numbers++ = -1;
        (transposed ? plan_transposed : plan_forward)(axis, window);

        double products = 0;
        for (ptrdiff_t i = 0; i < axis->span_count; i++)
            products += (double)axis->spans[i].count * (double)axis->spans[i].taps;
        plan->products *= products;
        plan->pixels *= axis->target_size;
        plan->regions *= axis->span_count;
        plan->slots *= axis->slots;
    }
    number_slots(plan, windows);
    return STATUS_OK;
}

void release_plan(RegionPlan *plan) {
    free(plan->slot_of_tap);
}

Region region_at(const RegionPlan *plan, ptrdiff_t index) {
    Region region = {.plan = plan, .pixels = plan->batch, .taps = 1};
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        const AxisPlan *axis = &plan->axes[a];
        const Span *span = region.spans[a] = &axis->spans[index % axis->span_count];
        index /= axis->span_count;
        region.pixels *= span->count;
        region.taps *= span->taps;
    }
    return region;
}

void list_taps(const Region *region, Tap *taps) {
    const AxisPlan *axes = region->plan->axes;
    const Span *d = region->spans[0], *h = region->spans[1], *w = region->spans[2];
    for (ptrdiff_t i = 0; i < d->taps; i++)
        for (ptrdiff_t j = 0; j < h->taps; j++) {
            ptrdiff_t slot = ((d->slot + i) * axes[1].slots + h->slot + j) * axes[2].slots;
            ptrdiff_t row = i * axes[0].reach * axes[1].source_size + j * axes[1].reach;
            for (ptrdiff_t k = 0; k < w->taps; k++)
                *taps++ = (Tap){slot + w->slot + k, row * axes[2].source_size + k * axes[2].reach};
        }
}

void list_pixels(const Region *region, ptrdiff_t first, ptrdiff_t count, Pixel *pixels) {
    const AxisPlan *axes = region->plan->axes;
    ptrdiff_t index[SPATIAL_AXES], image = first;
    for (int a = SPATIAL_AXES - 1; a >= 0; a--) {
        index[a] = image % region->spans[a]->count;
        image /= region->spans[a]->count;
    }
    while (count > 0) {
        Pixel pixel = {image, image};
        for (int a = 0; a < SPATIAL_AXES; a++) {
            const AxisPlan *axis = &axes[a];
            const Span *span = region->spans[a];
            pixel.target *= axis->target_size;
            pixel.target += span->target + index[a] * axis->target_step;
            pixel.source *= axis->source_size;
            pixel.source += span->source + index[a] * axis->source_step;
        }
        ptrdiff_t in_row = min_size(count, region->spans[2]->count - index[2]);
        ptrdiff_t target_step = axes[2].target_step, source_step = axes[2].source_step;
        for (ptrdiff_t i = 0; i < in_row; i++)
            *pixels++ = (Pixel){pixel.target + i * target_step, pixel.source + i * source_step};
        count -= in_row;

        int a = SPATIAL_AXES - 1;
        do
            index[a--] = 0;
        while (a >= 0 && ++index[a] == region->spans[a]->count);
        image += a < 0;
    }
}
