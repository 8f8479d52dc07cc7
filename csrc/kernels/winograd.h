/* 3x3 convolution of stride 1 by Winograd's F(2x2, 3x3) (Lavin and Gray, 2016).
 *
 * The target is cut into patches of 2x2 pixels. Sums and differences turn the 4x4 source pixels
 * under a patch, and each filter, into 16 "points". A patch then takes one product for each
 * point, where the direct method takes 36. */
#pragma once

#include "kernels/conv.h"
#include "kernels/narrow.h"

enum { POINTS = 16, FILTER_TAPS = 9 };

/* Whether the shape allows it, and has enough pixels and channels to repay the transforms. */
#define suits_winograd KERNEL(suits_winograd)
bool suits_winograd(const ConvShape *shape, bool transposed);

/* `conv` and `conv_weight_grad`, for such shapes. */
#define winograd KERNEL(winograd)
#define winograd_weight_grad KERNEL(winograd_weight_grad)
Status winograd(const Conv *conv);
Status winograd_weight_grad(const ConvWeightGrad *call);

/* Along one axis, target position i reads source positions from i - padding on. */
typedef struct {
    ptrdiff_t source, target, padding, patches;
} PatchAxis;

typedef struct {
    PatchAxis y, x;
    ptrdiff_t count; /* Patches in the whole batch. */
} PatchGrid;

static inline PatchAxis patch_axis(WindowAxis axis, bool transposed) {
    if (transposed)
        return (PatchAxis){axis.output, axis.input, 2 - axis.padding, divide_up(axis.input, 2)};
    return (PatchAxis){axis.input, axis.output, axis.padding, divide_up(axis.output, 2)};
}

static inline PatchGrid patch_grid(const Windows *windows, bool transposed) {
    PatchAxis y = patch_axis(windows->axes[1], transposed);
    PatchAxis x = patch_axis(windows->axes[2], transposed);
    return (PatchGrid){y, x, windows->batch * y.patches * x.patches};
}

/* A patch's image and first target pixel. */
typedef struct {
    ptrdiff_t image, y, x;
} Patch;

static inline Patch patch_at(const PatchGrid *grid, ptrdiff_t index) {
    ptrdiff_t row = index / grid->x.patches;
    return (Patch){row / grid->y.patches, row % grid->y.patches * 2, index % grid->x.patches * 2};
}

/* The number of the patch's target pixel (i / 2, i % 2), or -1 if that is past the image's edge. */
static inline ptrdiff_t target_pixel(const PatchGrid *grid, Patch patch, int i) {
    ptrdiff_t y = patch.y + i / 2, x = patch.x + i % 2;
    bool inside = y < grid->y.target && x < grid->x.target;
    return inside ? (patch.image * grid->y.target + y) * grid->x.target + x : -1;
}

/* Points at each of the 4x4 source pixels under a patch, and at `zeros` for padding. */
static inline void find_sources(const real *pixels[POINTS], const PatchGrid *grid, Patch patch,
                                const real *source, ptrdiff_t pixel_step, const real *zeros) {
    UNROLLED for (int i = 0; i < POINTS; i++) {
        ptrdiff_t y = patch.y - grid->y.padding + i / 4, x = patch.x - grid->x.padding + i % 4;
        bool inside = (size_t)y < (size_t)grid->y.source && (size_t)x < (size_t)grid->x.source;
        ptrdiff_t pixel = (patch.image * grid->y.source + y) * grid->x.source + x;
        pixels[i] = inside ? source + pixel * pixel_step : zeros;
    }
}

INLINE void source_points(vec *d, int step) {
    vec d0 = d[0], d1 = d[step], d2 = d[2 * step], d3 = d[3 * step];
    d[0] = d0 - d2;
    d[step] = d1 + d2;
    d[2 * step] = d2 - d1;
    d[3 * step] = d1 - d3;
}

/* Stores a vector for each point, `point_step` apart, from `count` channels of those pixels. */
INLINE void transform_sources(real *to, ptrdiff_t point_step, const real *const pixels[POINTS],
                              ptrdiff_t channel, ptrdiff_t count) {
    vec d[POINTS];
    UNROLLED for (int x = 0; x < 4; x++) {
        UNROLLED for (int y = 0; y < 4; y++) {
            d[4 * y + x] = vec_load_part(pixels[4 * y + x] + channel, count);
        }
        source_points(d + x, 4);
    }
    UNROLLED for (int y = 0; y < 4; y++) {
        source_points(d + 4 * y, 1);
        UNROLLED for (int x = 0; x < 4; x++) {
            vec_store(to + (4 * y + x) * point_step, d[4 * y + x]);
        }
    }
}
