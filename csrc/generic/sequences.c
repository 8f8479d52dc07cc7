#include "generic/sequences.h"

#include <string.h>

#include "runtime/pool.h"

/* The work is cut into patches of steps and sequences. Whichever of the two is the inner axis of
 * a layout, a patch then covers whole cache lines and few pages of it. */
enum { PATCH_SIDE = 16, PATCH_RUN_BYTES = 1024, THREAD_GRAIN_BYTES = 48 << 10 };

/* Short rows go in moves of constant size, which cost less than a call. */
static inline void copy_row(char *restrict to, const char *restrict from, ptrdiff_t bytes) {
    if (bytes == 4) {
        memcpy(to, from, 4);
    } else if (bytes == 8) {
        memcpy(to, from, 8);
    } else if (bytes >= 32 && bytes <= 64) {
        memcpy(to, from, 32);
        memcpy(to + bytes - 32, from + bytes - 32, 32);
    } else if (bytes >= 16 && bytes < 32) {
        memcpy(to, from, 16);
        memcpy(to + bytes - 16, from + bytes - 16, 16);
    } else {
        memcpy(to, from, (size_t)bytes);
    }
}

/* Writes the target's rows `rows` of sequence b. */
static void copy_run(const SequenceCopy *copy, ptrdiff_t b, Range rows) {
    const Track from = copy->source.tracks[b], to = copy->target.tracks[b];
    const int64_t *from_offsets = copy->source.offsets, *to_offsets = copy->target.offsets;
    const ptrdiff_t bytes = copy->row_bytes, length = copy->lengths[b];
    const ptrdiff_t lead = copy->target.right_aligned ? copy->steps - length : 0;
    const ptrdiff_t shift = (copy->source.right_aligned ? copy->steps - length : 0) - lead;
    const ptrdiff_t begin = max_size(rows.begin, lead), end = min_size(rows.end, lead + length);

    if (!from_offsets && !to_offsets && from.stride == bytes && to.stride == bytes) {
        if (begin < end)
            memcpy(to.start + begin * bytes, from.start + (begin + shift) * bytes,
                   (size_t)((end - begin) * bytes));
    } else {
        for (ptrdiff_t t = begin; t < end; t++) {
            ptrdiff_t from_row = from_offsets ? from_offsets[t + shift] : t + shift;
            ptrdiff_t to_row = to_offsets ? to_offsets[t] : t;
            copy_row(to.start + to_row * to.stride, from.start + from_row * from.stride, bytes);
        }
    }
    const char *padding = copy->padding;
    if (padding) {
        for (ptrdiff_t t = rows.begin; t < min_size(rows.end, lead); t++)
            copy_row(to.start + t * to.stride, padding, bytes);
        for (ptrdiff_t t = max_size(rows.begin, lead + length); t < rows.end; t++)
            copy_row(to.start + t * to.stride, padding, bytes);
    }
}

static Status copy_patches(const void *context, Worker worker) {
    const SequenceCopy *copy = context;
    const ptrdiff_t side = max_size(PATCH_SIDE, PATCH_RUN_BYTES / copy->row_bytes);
    /* Patches are dealt out in turn, since early steps and early sequences are the fullest. */
    for (ptrdiff_t first = 0; first < copy->batch; first += PATCH_SIDE) {
        ptrdiff_t skipped = (worker.rank + first / PATCH_SIDE) % worker.size;
        for (ptrdiff_t t = skipped * side; t < copy->steps; t += worker.size * side)
            for (ptrdiff_t b = first; b < min_size(first + PATCH_SIDE, copy->batch); b++)
                copy_run(copy, b, (Range){t, min_size(t + side, copy->steps)});
    }
    return STATUS_OK;
}

Status copy_sequences(const void *arguments) {
    const SequenceCopy *copy = arguments;
    if (copy->row_bytes == 0)
        return STATUS_OK;
    double bytes = (double)copy->batch * copy->steps * copy->row_bytes;
    return pool_run(threads_for(bytes, THREAD_GRAIN_BYTES), copy_patches, copy);
}
