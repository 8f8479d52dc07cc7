#include "kernels/ranking.h"

#include "runtime/buffers.h"
#include "simd/convert.h"
#include "simd/trig.h"

enum {
    GRAIN = 8192,
    /* Searches that advance together, so that their loads overlap. */
    SEARCHES = 8,
};

#define LARGEST_KEY BY_PRECISION(INT32_MAX, INT64_MAX)

typedef struct {
    lane_int key;
    ptrdiff_t place;
} Entry;

/* Integers in the order of the values, or with `flip` of -1 in reverse. */
INLINE ivec keys_of(vec x, lane_int flip) {
    ivec bits = (ivec)x & (ivec)(x != (real)0), is_nan = (ivec)(x != x);
    ivec keys = bits ^ ((bits < 0) & LARGEST_KEY);
    return ((keys & ~is_nan) | (is_nan & LARGEST_KEY)) ^ flip;
}

INLINE bool is_worse(Entry a, Entry b) {
    return (a.key < b.key) | ((a.key == b.key) & (a.place > b.place));
}

/* Puts `entry` at or below `at` in a heap that has the worst on top. */
static void sink(Entry *heap, ptrdiff_t size, ptrdiff_t at, Entry entry) {
    for (ptrdiff_t child; (child = 2 * at + 1) < size; at = child) {
        child += child + 1 < size && is_worse(heap[child + 1], heap[child]);
        if (!is_worse(heap[child], entry))
            break;
        heap[at] = heap[child];
    }
    heap[at] = entry;
}

static void select_row(const TopPlaces *job, ptrdiff_t row, Entry *heap) {
    ptrdiff_t k = job->k, count = job->count, start = row * count;
    lane_int flip = job->largest ? 0 : -1;
    for (ptrdiff_t i = 0; i < k; i += LANES) {
        ivec keys = keys_of(vec_load_stored(job->x, start + i, k - i), flip);
        for (int lane = 0; lane < LANES && i + lane < k; lane++)
            heap[i + lane] = (Entry){keys[lane], i + lane};
    }
    for (ptrdiff_t at = k / 2; at-- > 0;)
        sink(heap, k, at, heap[at]);
    for (ptrdiff_t i = k; i < count; i += LANES) {
        ivec keys = keys_of(vec_load_stored(job->x, start + i, count - i), flip);
        if (!any_lane(keys > heap[0].key))
            continue;
        /* Listed without a branch for each lane, which would often be mispredicted. */
        int better[LANES], found = 0;
        for (int lane = 0; lane < LANES && i + lane < count; lane++) {
            better[found] = lane;
            found += keys[lane] > heap[0].key;
        }
        for (int n = 0; n < found; n++) {
            if (keys[better[n]] > heap[0].key)
                sink(heap, k, 0, (Entry){keys[better[n]], i + better[n]});
        }
        if (k > GRAIN && interrupted())
            return;
    }
    for (ptrdiff_t size = k; size-- > 0;) {
        job->places[row * k + size] = heap[0].place;
        sink(heap, size, 0, heap[size]);
    }
}

/* Enough rows to make a claim worth its cost. */
static ptrdiff_t rows_per_task(const TopPlaces *job) {
    return divide_up(GRAIN / 4, job->count);
}

static Status select_rows(const void *context, Worker worker) {
    const TopPlaces *job = context;
    Entry *heap = buffer_take((size_t)job->k * sizeof(Entry));
    if (!heap)
        return STATUS_NO_MEMORY;
    ptrdiff_t rows = rows_per_task(job);
    for (Claims claims = claims_of(worker, divide_up(job->rows, rows)); claim_task(&claims);) {
        ptrdiff_t end = min_size(job->rows, (claims.task + 1) * rows);
        for (ptrdiff_t row = claims.task * rows; row < end; row++)
            select_row(job, row, heap);
    }
    buffer_give(heap);
    return STATUS_OK;
}

Status KERNEL(top_places)(const void *arguments) {
    const TopPlaces *job = arguments;
    double work = (double)job->rows * (double)(job->count + 64 * job->k);
    return pool_run((int)min_size(threads_for(work, 4 * GRAIN), job->rows), select_rows, job);
}

INLINE void search_some(const real *edges, ptrdiff_t size, const real *values, int64_t *places,
                        int count, bool right) {
    ptrdiff_t found[SEARCHES] = {0};
    for (ptrdiff_t left = size + 1; left > 1; left -= left / 2) {
        UNROLLED for (int i = 0; i < count; i++) {
            real edge = edges[found[i] + left / 2 - 1], value = values[i];
            bool is_before =
                right ? (edge <= value) | (value != value) : !(edge >= value) & (edge == edge);
            found[i] += -(ptrdiff_t)is_before & (left / 2);
        }
    }
    for (int i = 0; i < count; i++)
        places[i] = found[i];
}

static void search_values(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const SortedPlaces *job = context;
    const real *values = job->values;
    while (begin < end) {
        ptrdiff_t row = begin / job->count, stop = min_size(end, (row + 1) * job->count);
        const real *edges = (const real *)job->edges + row * job->size;
        for (; begin + SEARCHES <= stop; begin += SEARCHES)
            search_some(edges, job->size, values + begin, job->places + begin, SEARCHES,
                        job->right);
        for (; begin < stop; begin++)
            search_some(edges, job->size, values + begin, job->places + begin, 1, job->right);
    }
}

Status KERNEL(sorted_places)(const void *arguments) {
    const SortedPlaces *job = arguments;
    parallel_for(job->rows * job->count, GRAIN / 4, search_values, job);
    return STATUS_OK;
}
