#include "kernels/copy.h"

#include <string.h>

#include "simd/vec.h"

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

INLINE void transpose_tile(real *to, ptrdiff_t to_step, const real *from, ptrdiff_t from_step,
                           ptrdiff_t rows, ptrdiff_t cols) {
    vec tile[LANES];
    UNROLLED for (int j = 0; j < LANES; j++) {
        tile[j] = j < cols ? vec_load_part(from + j * from_step, rows) : vec_zero();
    }
    vec_transpose(tile);
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < rows)
            vec_store_part(to + i * to_step, tile[i], cols);
    }
}

static void transpose(const Block *block) {
    ptrdiff_t rows = block->rows, cols = block->cols;
    ptrdiff_t to_step = block->row_stride[0] / ITEM, from_step = block->col_stride[1] / ITEM;
    for (ptrdiff_t top = 0; top < rows; top += SQUARE) {
        for (ptrdiff_t left = 0; left < cols; left += SQUARE) {
            for (ptrdiff_t i = top; i < min_size(rows, top + SQUARE); i += LANES) {
                for (ptrdiff_t j = left; j < min_size(cols, left + SQUARE); j += LANES)
                    transpose_tile((real *)element(block, 0, i, j), to_step,
                                   (const real *)element(block, 1, i, j), from_step, rows - i,
                                   cols - j);
            }
        }
    }
}

static void copy_bits(const Block *block) {
    ptrdiff_t cols = block->cols, to_step = block->col_stride[0], from_step = block->col_stride[1];
    if (to_step == ITEM && from_step != ITEM && from_step != 0 && block->row_stride[1] == ITEM) {
        transpose(block);
        return;
    }
    for (ptrdiff_t i = 0; i < block->rows; i++) {
        char *to = element(block, 0, i, 0);
        const char *from = element(block, 1, i, 0);
        if (to_step == ITEM && from_step == ITEM) {
            for (ptrdiff_t j = 0; j < cols; j += LANES)
                vec_store_part((real *)to + j, vec_load_part((const real *)from + j, cols - j),
                               cols - j);
        } else if (to_step == ITEM && from_step == 0) {
            vec value = vec_splat(*(const real *)from);
            for (ptrdiff_t j = 0; j < cols; j += LANES)
                vec_store_part((real *)to + j, value, cols - j);
        } else {
            for (ptrdiff_t j = 0; j < cols; j++)
                memcpy(to + j * to_step, from + j * from_step, ITEM);
        }
    }
}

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

Status KERNEL(strided_copy)(const void *arguments) {
    static const BlockJob jobs[] = {copy_bits, from_other_float, from_uint8, from_bool};
    const StridedCopy *copy = arguments;
    walk_blocks(&copy->walk, GRAIN, jobs[copy->source], NULL);
    return STATUS_OK;
}
