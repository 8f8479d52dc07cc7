/* The steps that attention and its gradient share. */
#pragma once

#include <string.h>

#include "kernels/attention.h"
#include "kernels/gemm.h"
#include "kernels/narrow.h"
#include "simd/random.h"
#include "simd/rows.h"

enum {
    /* Keys taken at a time: a strip of their scores stays in the first-level cache. */
    KEY_BLOCK = 256,
    /* Not a power of two, so that a column of scores spreads over the cache's sets. */
    SCORE_STRIDE = KEY_BLOCK + CACHE_LINE / sizeof(real),
    /* Up to this many queries, keys and values are read too few times to repay packing. */
    FEW_QUERIES = 4,
};

typedef struct {
    ptrdiff_t sample, head;
} Head;

INLINE Head head_at(const Attention *job, ptrdiff_t index) {
    return (Head){index / job->heads, index % job->heads};
}

/* One head's matrix. */
typedef struct {
    real *data;
    ptrdiff_t stride;
} Rows;

INLINE ptrdiff_t head_offset(const HeadMatrices *all, Head at) {
    return at.sample * all->sample_stride + at.head / all->group * all->head_stride;
}

INLINE Rows rows_of(const HeadMatrices *all, Head at) {
    return (Rows){(real *)all->data + head_offset(all, at), all->row_stride};
}

INLINE Rows from_row(Rows rows, ptrdiff_t first) {
    return (Rows){rows.data + first * rows.stride, rows.stride};
}

INLINE real *row_at(Rows rows, ptrdiff_t index) {
    return rows.data + index * rows.stride;
}

/* Starts loading a row of the next head, which the thread is likely to take next. A head of a short
 * sequence is done so soon that it would otherwise wait for memory a fifth of its time. */
INLINE void fetch_next_head(const HeadMatrices *all, Rows rows, ptrdiff_t row, ptrdiff_t width) {
    const uintptr_t start = (uintptr_t)row_at(rows, row) + all->head_stride * sizeof(real);
    for (size_t byte = 0; byte < width * sizeof(real); byte += CACHE_LINE)
        prefetch_far((const void *)(start + byte));
}

INLINE bool is_short(const Attention *job) {
    return job->keys <= KEY_BLOCK && job->queries <= job->keys;
}

INLINE Matrix as_matrix(Rows rows) {
    return (Matrix){rows.data, rows.stride, 1};
}

INLINE Matrix transposed(Rows rows) {
    return (Matrix){rows.data, 1, rows.stride};
}

/* The right-hand side of a product: row k of the tile at column j is at data + k * row_step +
 * j * panel_step. In bfloat16 a row is a pair of terms. */
typedef struct {
    const real *data;
    ptrdiff_t row_step, panel_step;
    NarrowFormat format;
} Panels;

/* The format of every product but that of queries and keys, whose errors the exponential would
 * multiply by the size of the scores. */
INLINE NarrowFormat format_of(const Attention *job) {
    if (job->value_width > KEY_BLOCK)
        return NARROW_NONE;
    /* The weights are rounded while they are in the nearest cache, at a third the usual cost. */
    return bfloat16_if_faster(job->queries, 3 * min_size(job->width, job->value_width), job->keys);
}

INLINE Panels packed(real *space, Matrix b, ptrdiff_t depth, ptrdiff_t cols, NarrowFormat format) {
    pack_panels(space, b.data, depth, cols, b.row_stride, b.col_stride);
    if (IS_NARROW(format))
        narrow_in_place(space, depth * TILE_COLS, depth, cols);
    return (Panels){space, TILE_COLS, depth, format};
}

/* The part from row `k` and column `j` on, where `k` is even and `j` a multiple of TILE_COLS. */
INLINE Panels panels_from(Panels b, ptrdiff_t k, ptrdiff_t j) {
    b.data += (IS_NARROW(b.format) ? k / 2 : k) * b.row_step + j * b.panel_step;
    return b;
}

/* Cuts the next `count` values off aligned scratch memory, which stays aligned. */
INLINE real *carve(real **scratch, ptrdiff_t count) {
    real *piece = *scratch;
    *scratch += round_up(count, TILE_COLS);
    return piece;
}

/* `multiply`, for an a that is in the format of b. */
static inline void multiply_tiles(Rows c, Matrix a, Panels b, ptrdiff_t rows, ptrdiff_t cols,
                                  ptrdiff_t depth, bool accumulate) {
    const real *a_rows[TILE_ROWS];
    real *c_rows[TILE_ROWS];
    Tile tile = {.cols = cols,
                 .segments = 1,
                 .depth = depth,
                 .a = a_rows,
                 .a_step = a.col_stride,
                 .b = b.data,
                 .b_step = b.row_step,
                 .panel_step = b.panel_step * TILE_COLS,
                 .c = c_rows,
                 .accumulate = accumulate,
                 .format = b.format};
    for (ptrdiff_t row = 0; row < rows; row += tile.rows) {
        tile.rows = next_tile_rows(rows - row);
        for (int i = 0; i < tile.rows; i++) {
            a_rows[i] = (const real *)a.data + (row + i) * a.row_stride;
            c_rows[i] = row_at(c, row + i);
        }
        tile_multiply(&tile);
    }
}

/* c (rows, cols) = (accumulate ? c : 0) + a (rows, depth) b. In bfloat16, depth <= KEY_BLOCK. */
static inline void multiply(Rows c, Matrix a, Panels b, ptrdiff_t rows, ptrdiff_t cols,
                            ptrdiff_t depth, bool accumulate) {
    if (!IS_NARROW(b.format)) {
        multiply_tiles(c, a, b, rows, cols, depth, accumulate);
        return;
    }
    _Alignas(CACHE_LINE) real pairs[STRIP_ROWS * KEY_BLOCK / 2];
    const Narrowing how = {b.format, .depth = depth};
    for (ptrdiff_t row = 0; row < rows; row += STRIP_ROWS) {
        const ptrdiff_t height = min_size(STRIP_ROWS, rows - row);
        const real *first = (const real *)a.data + row * a.row_stride;
        Matrix strip = {pairs, KEY_BLOCK / 2, 1};
        if (a.col_stride == 1) {
            for (ptrdiff_t i = 0; i < height; i++)
                narrow_line(&how, pairs + i * strip.row_stride, first + i * a.row_stride);
        } else {
            strip = (Matrix){pairs, 1, STRIP_ROWS};
            narrow_columns(&how, pairs, (Layout){STRIP_ROWS, TILE_COLS}, first,
                           (Layout){a.col_stride, TILE_COLS}, height);
        }
        multiply_tiles(from_row(c, row), strip, b, height, cols, pair_count(depth), accumulate);
    }
}

/* The products of `rows` queries with some keys. `packed_keys` is read only beyond FEW_QUERIES.
 * Both passes must round alike here: the last bit of a large score changes its weight many times
 * over. */
INLINE void multiply_by_keys(const Attention *job, Rows products, Rows q, Rows k,
                             Panels packed_keys, ptrdiff_t rows, Range keys) {
    const ptrdiff_t count = keys.end - keys.begin;
    if (job->queries > FEW_QUERIES) {
        multiply(products, as_matrix(q), panels_from(packed_keys, 0, keys.begin), rows, count,
                 job->width, false);
        return;
    }
    Gemm dots = {.m = rows,
                 .n = count,
                 .k = job->width,
                 .a = as_matrix(q),
                 .b = transposed(from_row(k, keys.begin)),
                 .c = products.data,
                 .c_stride = products.stride};
    gemm_by_dots(&dots, (Range){0, count});
}

INLINE void report_unless_finite(const Attention *job, vec checksum) {
    if (!isfinite(vec_sum(checksum)))
        __atomic_store_n(job->spoiled, 1, __ATOMIC_RELAXED);
}

/* How many of a block's keys the causal rule shows to a query. */
INLINE ptrdiff_t keys_seen(const Attention *job, Range keys, ptrdiff_t query) {
    return max_size(0, (job->causal ? min_size(keys.end, query + 1) : keys.end) - keys.begin);
}

/* Which of min(count, LANES) bytes are zero, as a mask for vec_select. */
INLINE ivec zero_bytes(const uint8_t *bytes, ptrdiff_t count) {
    typedef int8_t lane_bytes __attribute__((vector_size(LANES)));
    lane_bytes values = {0};
    if (count >= LANES)
        memcpy(&values, bytes, LANES);
    else
        memcpy(&values, bytes, (size_t)count);
    /* Clang compares bytes to plain chars, which are unsigned on Arm. */
    return __builtin_convertvector((lane_bytes)(values == 0), ivec);
}

static inline void mask_whole_row(const AttentionMask *mask, ptrdiff_t at, real *row,
                                  ptrdiff_t count, real scale) {
    const bool adds = mask->kind == MASK_ADDED;
    const real added = adds ? ((const real *)mask->values.data)[at] : 0;
    const bool hidden = !adds && (((const uint8_t *)mask->values.data)[at] != 0) ==
                                     (mask->kind == MASK_TRUE_IGNORES);
    for (ptrdiff_t j = 0; j < count; j += LANES)
        vec_store(row + j, hidden ? vec_splat(-INFINITY) : vec_load(row + j) * scale + added);
}

/* Turns a query's `count` products with the keys from `first_key` on into scores, once multiplied
 * by the factor returned. Without masks, that leaves the row as it is. */
static inline real finish_scores(const Attention *job, Head at, ptrdiff_t query,
                                 ptrdiff_t first_key, real *row, ptrdiff_t count) {
    real scale = (real)job->scale;
    for (const AttentionMask *mask = job->masks; mask < job->masks + ATTENTION_MASKS; mask++) {
        if (mask->kind == MASK_ABSENT)
            continue;
        ptrdiff_t start = head_offset(&mask->values, at) + query * mask->values.row_stride;
        start += mask->one_column ? 0 : first_key;
        if (mask->one_column) {
            mask_whole_row(mask, start, row, count, scale);
        } else if (mask->kind == MASK_ADDED) {
            const real *added = (const real *)mask->values.data + start;
            for (ptrdiff_t j = 0; j < count; j += LANES)
                vec_store(row + j, vec_load(row + j) * scale + vec_load_part(added + j, count - j));
        } else {
            const uint8_t *flags = (const uint8_t *)mask->values.data + start;
            lane_int flip = mask->kind == MASK_TRUE_IGNORES ? -1 : 0;
            for (ptrdiff_t j = 0; j < count; j += LANES)
                vec_store(row + j, vec_select(zero_bytes(flags + j, count - j) ^ flip,
                                              vec_splat(-INFINITY), vec_load(row + j) * scale));
        }
        scale = 1;
    }
    return scale;
}

/* The scores from position j of such a row, with minus infinity from `count` on. */
INLINE vec scores_at(const real *row, real scale, ptrdiff_t j, ptrdiff_t count) {
    vec scores = vec_load(row + j) * scale;
    if (__builtin_expect(count - j >= LANES, 1))
        return scores;
    return vec_select(lane_numbers() < (lane_int)(count - j), scores, vec_splat(-INFINITY));
}

/* A query's place in `normalizers`, and the number of its random stream. */
INLINE ptrdiff_t query_number(const Attention *job, Head at, ptrdiff_t query) {
    return (at.sample * job->heads + at.head) * job->queries + query;
}

INLINE real keep_scale(const Attention *job) {
    return job->dropout < 1 ? (real)(1 / (1 - job->dropout)) : 0;
}

/* A thread pays off from about two microseconds of multiply-adds. */
INLINE int attention_threads(const Attention *job) {
    double scores = (double)(job->samples * job->heads) * (double)(job->queries + 8) * job->keys;
    return threads_for(scores * (double)(job->width + job->value_width + 32), 12000 * LANES);
}
