/* Where the steps of a batch of sequences lie, and how a scan over them is shared out. */
#pragma once

#include "runtime/pool.h"

/* Each step of each sequence is one row. A dense batch has no `offsets`. A pack has (steps + 1),
 * the first row of each step, and its sequences come longest first. */
typedef struct {
    ptrdiff_t steps, batch;
    bool batch_first;
    const int64_t *offsets;
} Timeline;

static inline ptrdiff_t row_at(const Timeline *line, ptrdiff_t sequence, ptrdiff_t step) {
    if (line->offsets)
        return line->offsets[step] + sequence;
    return line->batch_first ? sequence * line->steps + step : step * line->batch + sequence;
}

static inline ptrdiff_t rows_of(const Timeline *line) {
    return line->offsets ? line->offsets[line->steps] : line->steps * line->batch;
}

static inline ptrdiff_t length_of(const Timeline *line, ptrdiff_t sequence) {
    ptrdiff_t low = line->offsets ? 0 : line->steps, high = line->steps;
    while (low < high) {
        ptrdiff_t middle = (low + high) / 2;
        if (line->offsets[middle + 1] - line->offsets[middle] > sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* For loops whose steps are too short to ask `interrupted()` each time. */
static inline bool interrupted_at(ptrdiff_t step) {
    return step % 256 == 255 && interrupted();
}

/* The columns from `first` to `first + count` of one sequence, over its `length` steps. */
typedef struct {
    ptrdiff_t sequence, length, first, count;
} Strip;

typedef Status (*StripJob)(const void *call, Strip strip);

/* Runs `job` on every strip of at most `most` of the `width` columns, with subnormal numbers as
 * zero. `grain` values are worth a thread. */
Status for_each_strip(const Timeline *line, ptrdiff_t width, ptrdiff_t most, ptrdiff_t grain,
                      StripJob job, const void *call);

/* The widest strips, up to `most` columns, that leave some for every thread. Only for scans whose
 * columns never meet, since it follows the number of threads. */
ptrdiff_t widest_strip(const Timeline *line, ptrdiff_t width, ptrdiff_t most);
