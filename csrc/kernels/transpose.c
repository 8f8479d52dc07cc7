#include "kernels/transpose.h"

#include "runtime/pool.h"

enum { THREAD_GRAIN = 16384 };

/* Fills `block` with the columns of up to LANES rows. */
INLINE void load_columns(vec block[LANES], const real *from, ptrdiff_t step, ptrdiff_t rows,
                         ptrdiff_t cols) {
    UNROLLED for (int i = 0; i < LANES; i++) {
        block[i] = i < rows ? vec_load_part(from + i * step, cols) : vec_zero();
    }
    vec_transpose(block);
}

INLINE void store_rows(real *to, ptrdiff_t step, const vec block[LANES], ptrdiff_t rows,
                       ptrdiff_t cols) {
    UNROLLED for (int i = 0; i < LANES; i++) {
        if (i < rows)
            vec_store_part(to + i * step, block[i], cols);
    }
}

INLINE void scatter_block(real *to, const ptrdiff_t *places, const real *from, ptrdiff_t from_step,
                          ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t readable, vec scale) {
    vec block[LANES];
    load_columns(block, from, from_step, rows, readable);
    UNROLLED for (int j = 0; j < LANES; j++) {
        if (j < cols && places[j] >= 0)
            vec_store(to + places[j], block[j] * scale);
    }
}

void scatter_columns(real *restrict to, const ptrdiff_t *places, const real *restrict from,
                     ptrdiff_t from_step, ptrdiff_t rows, ptrdiff_t cols, const real *scale) {
    const real *end = from + (rows - 1) * from_step + cols;
    for (ptrdiff_t i = 0; i < rows; i += LANES, from += LANES * from_step) {
        vec factor = scale ? vec_load_part(scale + i, rows - i) : vec_splat(1);
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            /* A load may run on into the next row, since the surplus columns are dropped. */
            if (rows - i >= LANES && end - from >= (LANES - 1) * from_step + j + LANES)
                scatter_block(to + i, places + j, from + j, from_step, LANES, cols - j, LANES,
                              factor);
            else
                scatter_block(to + i, places + j, from + j, from_step, rows - i, cols - j, cols - j,
                              factor);
        }
    }
}

void gather_columns(real *restrict to, const real *restrict from, const ptrdiff_t *places,
                    ptrdiff_t rows, ptrdiff_t cols) {
    for (ptrdiff_t i = 0; i < rows; i += LANES)
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            vec block[LANES];
            UNROLLED for (int k = 0; k < LANES; k++) {
                bool present = j + k < cols && places[j + k] >= 0;
                block[k] = present ? vec_load(from + places[j + k] + i) : vec_zero();
            }
            vec_transpose(block);
            store_rows(to + i * cols + j, cols, block, rows - i, cols - j);
        }
}

/* A band is LANES columns of one matrix. */
static void transpose_bands(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const TransposeStack *stack = context;
    const ptrdiff_t rows = stack->rows, cols = stack->cols, bands = divide_up(cols, LANES);
    for (ptrdiff_t band = begin; band < end; band++) {
        ptrdiff_t start = band / bands * rows * cols, j = band % bands * LANES;
        const real *from = (const real *)stack->from + start + j;
        real *to = (real *)stack->to + start + j * rows;
        for (ptrdiff_t i = 0; i < rows; i += LANES) {
            vec block[LANES];
            load_columns(block, from + i * cols, cols, rows - i, cols - j);
            store_rows(to + i, rows, block, cols - j, rows - i);
        }
    }
}

Status KERNEL(transpose_stack)(const void *arguments) {
    const TransposeStack *stack = arguments;
    parallel_for(stack->count * divide_up(stack->cols, LANES),
                 THREAD_GRAIN / (round_up(stack->rows, LANES) * LANES), transpose_bands, stack);
    return STATUS_OK;
}
