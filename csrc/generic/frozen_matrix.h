/* A weight matrix that stays packed for as long as a frozen model lives.
 *
 * It has a row for each output and a column for each input. A "term" is one input of a float
 * matrix, or four neighbouring inputs of an int8 one. The weights lie in the order of their use:
 * by strips of outputs, then blocks of terms, then panels of `panel_cols` outputs, then terms. */
#pragma once

#include "runtime/pool.h"

typedef enum { WEIGHTS_FLOAT32, WEIGHTS_BFLOAT16, WEIGHTS_FLOAT16, WEIGHTS_INT8 } WeightFormat;

enum { FROZEN_STRIP = 64, FROZEN_BLOCK_TERMS = 512 };

/* An int8 weight stands for centers[input] + input_scales[input] * scales[output] * value. Values
 * are above -128, and those of inputs 2k and 2k + 1 have a sum within +-128. */
typedef struct {
    WeightFormat format;
    bool by_dot; /* Whether int8 products use the instruction of runtime/byte_dot.h. */
    ptrdiff_t outputs, inputs; /* At least 1. */
    ptrdiff_t panel_cols;
    void *panels;
    /* For int8, filled to whole strips. `totals` sums each output's values. */
    const float *scales;
    int32_t *totals;
    const float *input_scales, *centers; /* Both or neither may be NULL. */
} FrozenMatrix;

/* The width of the register tile in float32; see kernels/tile.h. */
static inline ptrdiff_t panel_cols_on(Isa isa) {
#if defined(__x86_64__)
    return isa == ISA_AVX512 ? 64 : isa == ISA_AVX2 ? 16 : 8;
#else
    (void)isa;
    return 16;
#endif
}

static inline ptrdiff_t term_count(const FrozenMatrix *matrix) {
    return matrix->format == WEIGHTS_INT8 ? divide_up(matrix->inputs, 4) : matrix->inputs;
}

static inline ptrdiff_t term_bytes(WeightFormat format) {
    return format == WEIGHTS_BFLOAT16 || format == WEIGHTS_FLOAT16 ? 2 : 4;
}

/* An int8 strip is one block, which its outliers can index. */
static inline ptrdiff_t block_terms(const FrozenMatrix *matrix) {
    const ptrdiff_t terms = term_count(matrix);
    return matrix->format == WEIGHTS_INT8 ? terms : even_block(terms, FROZEN_BLOCK_TERMS);
}

static inline ptrdiff_t strip_bytes(const FrozenMatrix *matrix) {
    return term_count(matrix) * FROZEN_STRIP * term_bytes(matrix->format);
}

/* Rows of plain values, (count, inputs) in C order, of 4, 2, 2 or 1 bytes by the format. */
typedef struct {
    const FrozenMatrix *matrix;
    ptrdiff_t count;
    const int64_t *outputs; /* Which rows of the matrix they are. Packing takes all, in order. */
    void *values;
} FrozenRows;

/* Whether plain int8 rows keep the bounds that a matrix asks. */
bool are_int8_rows_bounded(const FrozenRows *rows);

/* Fills `panels`, which start as zeros, and `totals`. */
Status pack_frozen_rows(const void *rows);
Status unpack_frozen_rows(const void *rows);

/* Kernels on such matrices have no float64 variants. Each runs on the instruction set that its
 * matrix was packed for. */
#define FLOAT32_PROTOTYPE(stem) Status stem##_f32(const void *);
#define FLOAT32_ENTRY(stem) stem##_f32,
#define DECLARE_FROZEN_KERNEL(name)                                                                \
    EACH_ISA(FLOAT32_PROTOTYPE, name)                                                              \
    static inline Kernel name##_kernel(Isa isa) {                                                  \
        static const Kernel table[] = {EACH_ISA(FLOAT32_ENTRY, name)};                             \
        return table[isa];                                                                         \
    }
