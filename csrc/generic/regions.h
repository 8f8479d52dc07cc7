/* Cuts the result of a convolution into regions whose pixels all use the same filter taps.
 *
 * Inside a region no tap falls on padding or between strides, so kernels need no bounds checks
 * and multiply no zeros. The forward pass gathers each output pixel from the input; the transposed
 * pass gathers each input pixel from the output. Either way, a "target" pixel is a sum over taps
 * of "source" pixels. Taps that some region uses are numbered again as "slots". */
#pragma once

#include "generic/windows.h"

/* Target positions along one axis that use slots [slot, slot + taps) of that axis. */
typedef struct {
    ptrdiff_t count;
    ptrdiff_t target, source; /* The first position, and what its first tap reads. */
    ptrdiff_t slot, taps;
} Span;

typedef struct {
    Span *spans;
    ptrdiff_t span_count, slots;
    ptrdiff_t *slot_of_tap;
    ptrdiff_t target_size, source_size;
    ptrdiff_t target_step, source_step; /* From one position of a span to the next. */
    ptrdiff_t reach;                    /* In the source, from one slot to the next. */
} AxisPlan;

typedef struct {
    ptrdiff_t batch, pixels, regions, taps, slots;
    double products;        /* Pairs of a target pixel and a tap that it uses. */
    ptrdiff_t *slot_of_tap; /* -1 for a tap that no pixel uses. */
    AxisPlan axes[SPATIAL_AXES];
} RegionPlan;

/* After success, the caller must call `release_plan`. */
Status plan_regions(RegionPlan *plan, const Windows *windows, bool transposed);
void release_plan(RegionPlan *plan);

/* One span per axis, in every image of the batch. */
typedef struct {
    const RegionPlan *plan;
    const Span *spans[SPATIAL_AXES];
    ptrdiff_t pixels, taps;
} Region;

Region region_at(const RegionPlan *plan, ptrdiff_t index);

/* Tap `slot` of a pixel reads the source pixel `offset` past the one that its first tap reads. */
typedef struct {
    ptrdiff_t slot, offset;
} Tap;

/* Writes the region's `taps` taps, by rising slot. */
void list_taps(const Region *region, Tap *taps);

/* A target pixel, and the source pixel that its first tap reads. */
typedef struct {
    ptrdiff_t target, source;
} Pixel;

/* Writes the region's pixels from number `first` on, in memory order. */
void list_pixels(const Region *region, ptrdiff_t first, ptrdiff_t count, Pixel *pixels);
