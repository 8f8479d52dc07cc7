#include "kernels/transpose.h"

INLINE void scatter_block(real *to, const ptrdiff_t *places, const real *from, ptrdiff_t from_step,
                          ptrdiff_t rows, ptrdiff_t cols, ptrdiff_t readable, vec scale) {
    vec block[LANES];
    UNROLLED for (int i = 0; i < LANES; i++) {
        block[i] = i < rows ? vec_load_part(from + i * from_step, readable) : vec_zero();
    }
    vec_transpose(block);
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
            UNROLLED for (int k = 0; k < LANES; k++) {
                if (i + k < rows)
                    vec_store_part(to + (i + k) * cols + j, block[k], cols - j);
            }
        }
}

INLINE vec transpose_square(real *to, ptrdiff_t to_stride, const real *from, ptrdiff_t from_stride,
                            ptrdiff_t height, ptrdiff_t width) {
    vec square[LANES], sum = vec_zero();
    UNROLLED for (int i = 0; i < LANES; i++) {
        square[i] = i < height ? vec_load_part(from + i * from_stride, width) : vec_zero();
        sum += square[i];
    }
    vec_transpose(square);
    UNROLLED for (int i = 0; i < LANES; i++) {
        vec_store(to + i * to_stride, square[i]);
    }
    return sum;
}

void transpose_strip(real *restrict to, ptrdiff_t to_stride, const real *restrict from,
                     ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols, vec *sums) {
    for (ptrdiff_t j = 0; sums && j < cols; j += LANES)
        sums[j / LANES] = vec_zero();
    for (ptrdiff_t i = 0; i < rows; i += LANES)
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            const real *square = from + i * from_stride + j;
            real *out = to + j * to_stride + i;
            vec sum =
                i + LANES <= rows && j + LANES <= cols
                    ? transpose_square(out, to_stride, square, from_stride, LANES, LANES)
                    : transpose_square(out, to_stride, square, from_stride, rows - i, cols - j);
            if (sums)
                sums[j / LANES] += sum;
        }
}
