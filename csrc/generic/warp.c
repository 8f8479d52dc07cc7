#include "generic/warp.h"

#include <math.h>
#include <string.h>

#include "runtime/pool.h"

/* Items that a thread moves in about the time that it takes to wake. */
enum { GRAIN = 1 << 13 };

/* Inlined with a constant `size`, so that each memcpy of an item is one move. */
static inline __attribute__((always_inline)) void warp_row(const Warp *job, ptrdiff_t image,
                                                           ptrdiff_t i, ptrdiff_t size) {
    const ptrdiff_t channels = job->channels, height = job->height, width = job->width;
    const ptrdiff_t plane = height * width * size;
    const WarpAxis across = job->maps[2 * image], down = job->maps[2 * image + 1];
    const char *restrict x = job->x + image * channels * plane;
    char *restrict y = job->y + image * channels * plane + i * width * size;
    for (ptrdiff_t j = 0; j < width; j++) {
        double col = rint(across.start + across.per_row * (double)i + across.per_col * (double)j);
        double row = rint(down.start + down.per_row * (double)i + down.per_col * (double)j);
        if (!(col >= 0 && col < (double)width && row >= 0 && row < (double)height))
            continue;
        const char *from = x + ((ptrdiff_t)row * width + (ptrdiff_t)col) * size;
        for (ptrdiff_t c = 0; c < channels; c++)
            memcpy(y + c * plane + j * size, from + c * plane, size);
    }
}

static void warp_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Warp *job = context;
    for (ptrdiff_t line = begin; line < end; line++) {
        ptrdiff_t image = line / job->height, row = line % job->height;
        if (job->item_size == sizeof(float))
            warp_row(job, image, row, sizeof(float));
        else
            warp_row(job, image, row, job->item_size);
    }
}

Status warp_images(const void *arguments) {
    const Warp *job = arguments;
    ptrdiff_t grain = divide_up(GRAIN, job->channels * job->width);
    parallel_for(job->images * job->height, grain, warp_rows, job);
    return STATUS_OK;
}
