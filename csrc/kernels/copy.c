#include "kernels/copy.h"

#include <string.h>

#include "simd/convert.h"

enum {
    GRAIN = 32768,
    ITEM = sizeof(real),
    /* A transposed square of this side reads and writes whole cache lines, and fits in L1. */
    SQUARE = 64,
};

typedef BY_PRECISION(double, float) other_float;

INLINE char *element(const Block *block, int array, ptrdiff_t i, ptrdiff_t j) {
    return block->data[array] + i * block->row_stride[array] + j * block->col_stride[array];
}

INLINE void transpose_tile(Stored to, ptrdiff_t to_step, Stored from, ptrdiff_t from_step,
                           ptrdiff_t rows, ptrdiff_t cols) {
    vec tile[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) {
        tile[j] = j < cols ? vec_load_stored(from, j * from_step, rows) : vec_zero();
    }
    vec_transpose(tile);
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < rows)
            vec_store_stored(to, i * to_step, tile[i], cols);
    }
}

INLINE void transpose(const Block *block, Storage target, Storage source) {
    ptrdiff_t rows = block->rows, cols = block->cols;
    ptrdiff_t to_step = block->row_stride[0] / stored_size(target);
    ptrdiff_t from_step = block->col_stride[1] / stored_size(source);
    for (ptrdiff_t top = 0; top < rows; top += SQUARE) {
        for (ptrdiff_t left = 0; left < cols; left += SQUARE) {
            for (ptrdiff_t i = top; i < min_size(rows, top + SQUARE); i += LANES) {
                for (ptrdiff_t j = left; j < min_size(cols, left + SQUARE); j += LANES)
                    transpose_tile((Stored){element(block, 0, i, j), target}, to_step,
                                   (Stored){element(block, 1, i, j), source}, from_step, rows - i,
                                   cols - j);
            }
        }
    }
}

#define LANE_MIRRORED(lane, last) ((last) - (lane))

INLINE void copy_block(const Block *block, Storage target, Storage source) {
    ptrdiff_t cols = block->cols, to_step = block->col_stride[0], from_step = block->col_stride[1];
    ptrdiff_t item = stored_size(source);
    bool is_dense = to_step == stored_size(target);
    if (is_dense && from_step != item && from_step != 0 && block->row_stride[1] == item) {
        transpose(block, target, source);
        return;
    }
    for (ptrdiff_t i = 0; i < block->rows; i++) {
        Stored to = {element(block, 0, i, 0), target}, from = {element(block, 1, i, 0), source};
        ptrdiff_t j = 0;
        if (is_dense && from_step == item) {
            for (; j < cols; j += LANES)
                vec_store_stored(to, j, vec_load_stored(from, j, cols - j), cols - j);
        } else if (is_dense && from_step == 0) {
            vec value = vec_splat(vec_load_stored(from, 0, 1)[0]);
            for (; j < cols; j += LANES)
                vec_store_stored(to, j, value, cols - j);
        } else if (is_dense && from_step == -item) {
            for (; j + LANES <= cols; j += LANES) {
                vec x = vec_load_stored(from, 1 - LANES - j, LANES);
                vec_store_stored(to, j, VEC_SHUFFLE(x, x, LANE_MIRRORED, LANES - 1), LANES);
            }
        }
        for (; source == target && j < cols; j++)
            memcpy((char *)to.data + j * to_step, (char *)from.data + j * from_step, (size_t)item);
        /* A conversion between scattered values goes through a dense vector on each side. */
        for (; j < cols; j += LANES) {
            vec in = vec_zero(), out;
            ptrdiff_t count = min_size(LANES, cols - j);
            for (ptrdiff_t k = 0; k < count; k++)
                memcpy((char *)&in + k * item, element(block, 1, i, j + k), (size_t)item);
            vec_store_stored((Stored){&out, target}, 0,
                             vec_load_stored((Stored){&in, source}, 0, LANES), LANES);
            for (ptrdiff_t k = 0; k < count; k++)
                memcpy(element(block, 0, i, j + k), (char *)&out + k * stored_size(target),
                       (size_t)stored_size(target));
        }
    }
}

#define DEFINE_COPY(name, target, source)                                                          \
    static void name(const Block *block) {                                                         \
        copy_block(block, target, source);                                                         \
    }
DEFINE_COPY(copy_bits, STORED_REAL, STORED_REAL)
DEFINE_COPY(from_half, STORED_REAL, STORED_HALF)
DEFINE_COPY(to_half, STORED_HALF, STORED_REAL)
DEFINE_COPY(half_to_half, STORED_HALF, STORED_HALF)

/* The loop of constant length is one that compilers vectorise. */
#define DEFINE_CONVERSION(name, type, conversion)                                                  \
    INLINE void name##_run(real *restrict to, const type *restrict from) {                         \
        for (int k = 0; k < SQUARE; k++)                                                           \
            to[k] = conversion(from[k]);                                                           \
    }                                                                                              \
    static void name(const Block *block) {                                                         \
        bool dense = block->col_stride[0] == ITEM && block->col_stride[1] == sizeof(type);         \
        for (ptrdiff_t i = 0; i < block->rows; i++) {                                              \
            ptrdiff_t j = 0;                                                                       \
            for (; dense && j + SQUARE <= block->cols; j += SQUARE)                                \
                name##_run((real *)element(block, 0, i, j),                                        \
                           (const type *)element(block, 1, i, j));                                 \
            for (; j < block->cols; j++)                                                           \
                *(real *)element(block, 0, i, j) =                                                 \
                    conversion(*(const type *)element(block, 1, i, j));                            \
        }                                                                                          \
    }
#define TRUTH(byte) (real)(int32_t)(uint8_t)((byte) != 0)

DEFINE_CONVERSION(from_other_float, other_float, (real))
DEFINE_CONVERSION(from_uint8, uint8_t, (real))
DEFINE_CONVERSION(from_bool, uint8_t, TRUTH)
DEFINE_CONVERSION(from_int64, int64_t, (real))

Status KERNEL(strided_copy)(const void *arguments) {
    static const BlockJob jobs[] = {copy_bits,  from_other_float, from_uint8, from_bool,
                                    from_int64, from_half,        to_half,    half_to_half};
    const StridedCopy *copy = arguments;
    walk_blocks(&copy->walk, GRAIN, jobs[copy->source], NULL);
    return STATUS_OK;
}
