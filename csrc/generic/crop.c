#include "generic/crop.h"

#include <string.h>

#include "runtime/pool.h"

/* Items that a thread moves in about the time that it takes to wake. */
enum { GRAIN = 1 << 15 };

/* Inlined with a constant `size`, so that each memcpy of an item is one move. */
static inline __attribute__((always_inline)) void crop_plane(const Crop *job, CropWindow window,
                                                             const char *restrict x,
                                                             char *restrict y, ptrdiff_t size) {
    const ptrdiff_t height = job->height, width = job->width;
    const ptrdiff_t out_height = job->out_height, out_width = job->out_width;
    const char *restrict fill = job->fill;
    /* The window shows `inside` columns from `first` on, after `margin` columns of fill. */
    ptrdiff_t first = max_size(window.left, 0);
    ptrdiff_t inside = min_size(window.left + out_width, width) - first;
    ptrdiff_t margin = first - window.left;
    if (inside <= 0)
        first = inside = margin = 0;
    if (window.flip_cols)
        margin = out_width - inside - margin;

    for (ptrdiff_t i = 0; i < out_height; i++, y += out_width * size) {
        ptrdiff_t row = window.top + (window.flip_rows ? out_height - 1 - i : i), col = 0;
        if (row >= 0 && row < height) {
            const char *from = x + (row * width + first) * size;
            for (; col < margin; col++)
                memcpy(y + col * size, fill, size);
            if (window.flip_cols) {
#pragma GCC unroll 4
                for (ptrdiff_t j = 0; j < inside; j++)
                    memcpy(y + (col + j) * size, from + (inside - 1 - j) * size, size);
            } else {
                memcpy(y + col * size, from, inside * size);
            }
            col += inside;
        }
        for (; col < out_width; col++)
            memcpy(y + col * size, fill, size);
    }
}

static void crop_planes(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Crop *job = context;
    ptrdiff_t size = job->item_size;
    for (ptrdiff_t plane = begin; plane < end; plane++) {
        CropWindow window = job->windows[plane / job->channels];
        const char *x = job->x + plane * job->height * job->width * size;
        char *y = job->y + plane * job->out_height * job->out_width * size;
        if (size == sizeof(float))
            crop_plane(job, window, x, y, sizeof(float));
        else if (size == 1)
            crop_plane(job, window, x, y, 1);
        else
            crop_plane(job, window, x, y, size);
    }
}

Status crop_images(const void *arguments) {
    const Crop *job = arguments;
    ptrdiff_t grain = divide_up(GRAIN, job->out_height * job->out_width);
    parallel_for(job->images * job->channels, grain, crop_planes, job);
    return STATUS_OK;
}
