#include "generic/walk.h"

#include <string.h>

static bool continues(const Walk *walk, int inner, int outer) {
    for (int k = 0; k < walk->arrays; k++) {
        if (walk->strides[outer][k] != walk->strides[inner][k] * walk->shape[inner])
            return false;
    }
    return true;
}

void walk_simplify(Walk *walk) {
    int kept = 0;
    for (int axis = 0; axis < walk->axes; axis++) {
        if (walk->shape[axis] == 1)
            continue;
        if (kept > 0 && continues(walk, kept - 1, axis)) {
            walk->shape[kept - 1] *= walk->shape[axis];
        } else {
            walk->shape[kept] = walk->shape[axis];
            memmove(walk->strides[kept++], walk->strides[axis], sizeof walk->strides[0]);
        }
    }
    for (; kept < 2; kept++) {
        walk->shape[kept] = 1;
        memset(walk->strides[kept], 0, sizeof walk->strides[0]);
    }
    walk->axes = kept;
}

typedef struct {
    const Walk *walk;
    BlockJob job;
    const void *context;
    ptrdiff_t size, longest_share;
} Tour;

static void walk_share(const Tour *tour, Range share) {
    const Walk *walk = tour->walk;
    ptrdiff_t width = walk->shape[0];
    Block block = {
        .row_stride = walk->strides[1], .col_stride = walk->strides[0], .context = tour->context};
    for (ptrdiff_t at = share.begin; at < share.end; at += block.rows * block.cols) {
        ptrdiff_t position[2] = {0, 0}, left = share.end - at;
        memcpy(block.data, walk->data, sizeof block.data);
        for (ptrdiff_t axis = 0, rest = at; rest > 0; rest /= walk->shape[axis++]) {
            ptrdiff_t index = rest % walk->shape[axis];
            if (axis < 2)
                position[axis] = index;
            for (int k = 0; k < walk->arrays; k++)
                block.data[k] += index * walk->strides[axis][k];
        }
        block.cols = min_size(width - position[0], left);
        block.rows = block.cols < width ? 1 : min_size(walk->shape[1] - position[1], left / width);
        tour->job(&block);
    }
}

static Status walk_shares(const void *context, Worker worker) {
    const Tour *tour = context;
    ptrdiff_t parts = worker.size * divide_up(tour->size / worker.size + 1, tour->longest_share);
    /* Shares of whole cache lines, so that no two threads write to one. */
    for (Claims claims = claims_of(worker, parts); claim_task(&claims);)
        walk_share(tour, share_of(tour->size, CACHE_LINE, claims.task, parts));
    return STATUS_OK;
}

/* Whether an array is read across its rows, which is fast only in tall blocks. */
static bool transposes(const Walk *walk) {
    for (int k = 0; k < walk->arrays; k++)
        if (walk->strides[1][k] > 0 && walk->strides[1][k] < walk->strides[0][k])
            return true;
    return false;
}

void walk_blocks(const Walk *walk, ptrdiff_t grain, BlockJob job, const void *context) {
    Tour tour = {walk, job, context, 1, 16 * grain};
    for (int axis = 0; axis < walk->axes; axis++)
        tour.size *= walk->shape[axis];
    if (transposes(walk))
        tour.longest_share = max_size(tour.longest_share, 512 * walk->shape[0]);
    if (tour.size < 2 * grain)
        walk_share(&tour, (Range){0, tour.size});
    else
        pool_run(threads_for((double)tour.size, (double)grain), walk_shares, &tour);
}
