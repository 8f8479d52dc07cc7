#include "generic/along.h"

#include <stdint.h>
#include <string.h>

enum { GRAIN = 8192, GROUP = 16 };

#define INLINE static inline __attribute__((always_inline))

typedef void (*Move)(char *value, char *cell);

/* The loop of constant length is one that compilers vectorise. */
INLINE void move_slice(char *restrict values, char *restrict cells, ptrdiff_t count, ptrdiff_t item,
                       Move move) {
    ptrdiff_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        _Alignas(16) char own[GROUP * 16];
        memcpy(own, values + i * item, (size_t)(GROUP * item));
        for (int k = 0; k < GROUP; k++)
            move(own + k * item, cells + (i + k) * item);
    }
    for (; i < count; i++)
        move(values + i * item, cells + i * item);
}

/* A negative position comes out as a huge one. */
INLINE uint64_t position_at(const char *position, bool is_short) {
    return (uint64_t)(is_short ? *(const int32_t *)position : *(const int64_t *)position);
}

/* `count` values, whose positions and cells are `strides` apart. Whether all were inside. */
INLINE bool move_run(const Along *job, char *const *data, const ptrdiff_t *strides, ptrdiff_t count,
                     ptrdiff_t item, Move move) {
    char *value = data[0], *position = data[1], *table = data[2], *kept = data[3];
    const ptrdiff_t value_step = strides[0], position_step = strides[1], table_step = strides[2];
    const ptrdiff_t cell_step = job->steps[2], kept_step = kept ? strides[3] : 0;
    const uint64_t size = (uint64_t)job->size;
    const bool is_short = job->is_short;
    if (position_step == 0 && value_step == item && table_step == item && !kept) {
        /* A whole slice goes to one position. */
        uint64_t at = position_at(position, is_short);
        if (at >= size)
            return false;
        if (job->op == ALONG_READ)
            memcpy(value, table + (ptrdiff_t)at * cell_step, (size_t)(count * item));
        else
            move_slice(value, table + (ptrdiff_t)at * cell_step, count, item, move);
        return true;
    }
    int32_t unused;
    kept = kept ? kept : (char *)&unused;
    for (; count > 0; count--) {
        uint64_t at = position_at(position, is_short);
        if (at >= size)
            return false;
        *(int32_t *)kept = (int32_t)at;
        move(value, table + (ptrdiff_t)at * cell_step);
        value += value_step, position += position_step, table += table_step, kept += kept_step;
    }
    return true;
}

INLINE void move_block(const Block *block, ptrdiff_t item, Move move) {
    const Along *job = block->context;
    const ptrdiff_t along[WALK_ARRAYS] = {job->steps[0], job->steps[1], 0, job->steps[3]};
    /* The inner loop runs along the axis if the table does, or else across it. */
    bool is_along = job->count > 1 && (block->cols < 4 || job->steps[2] < block->col_stride[2]);
    ptrdiff_t runs = is_along ? block->cols : job->count;
    ptrdiff_t length = is_along ? job->count : block->cols;
    const ptrdiff_t *between = is_along ? block->col_stride : along;
    for (ptrdiff_t i = 0; i < block->rows; i++) {
        for (ptrdiff_t run = 0; run < runs; run++) {
            char *data[WALK_ARRAYS] = {NULL};
            for (int k = 0; k < job->walk.arrays; k++)
                data[k] = block->data[k] + i * block->row_stride[k] + run * between[k];
            if (!move_run(job, data, is_along ? along : block->col_stride, length, item, move))
                __atomic_store_n(job->found_outside, true, __ATOMIC_RELAXED);
        }
    }
}

#define DEFINE(name, item, statement)                                                              \
    INLINE void name##_one(char *value, char *cell) {                                              \
        statement;                                                                                 \
    }                                                                                              \
    static void name(const Block *block) {                                                         \
        move_block(block, item, name##_one);                                                       \
    }

#define DEFINE_COPIES(item)                                                                        \
    DEFINE(read_##item, item, memcpy(value, cell, item))                                           \
    DEFINE(write_##item, item, memcpy(cell, value, item))

#define COMBINE(type, formula)                                                                     \
    type a, b;                                                                                     \
    memcpy(&a, cell, sizeof a), memcpy(&b, value, sizeof b);                                       \
    a = formula;                                                                                   \
    memcpy(cell, &a, sizeof a)

/* `sum_type` lets integers wrap around. */
#define DEFINE_COMBINATIONS(type, sum_type, is_nan)                                                \
    DEFINE(add_##type, sizeof(type), COMBINE(sum_type, a + b))                                     \
    DEFINE(max_##type, sizeof(type), COMBINE(type, (is_nan) ? b : b > a ? b : a))                  \
    DEFINE(min_##type, sizeof(type), COMBINE(type, (is_nan) ? b : b < a ? b : a))

DEFINE_COPIES(1)
DEFINE_COPIES(2)
DEFINE_COPIES(4)
DEFINE_COPIES(8)
DEFINE_COPIES(16)
DEFINE_COMBINATIONS(float, float, b != b)
DEFINE_COMBINATIONS(double, double, b != b)
DEFINE_COMBINATIONS(int64_t, uint64_t, false)

Status move_along(const void *arguments) {
    /* By the logarithm of the item size, with int64 in place of the largest. */
    static const BlockJob jobs[][5] = {
        [ALONG_READ] = {read_1, read_2, read_4, read_8, read_16},
        [ALONG_WRITE] = {write_1, write_2, write_4, write_8, write_16},
        [ALONG_ADD] = {NULL, NULL, add_float, add_double, add_int64_t},
        [ALONG_MAX] = {NULL, NULL, max_float, max_double, max_int64_t},
        [ALONG_MIN] = {NULL, NULL, min_float, min_double, min_int64_t},
    };
    const Along *job = arguments;
    int kind = job->op > ALONG_WRITE && job->is_whole ? 4 : __builtin_ctz((unsigned)job->item);
    /* Lines side by side are shared in runs of at least a few cache lines. */
    ptrdiff_t grain = max_size(divide_up(GRAIN, job->count), CACHE_LINE);
    walk_blocks(&job->walk, grain, jobs[job->op][kind], job);
    return STATUS_OK;
}
