/* Transposes between the stored layout of an operand and the one that tiles read. */
#pragma once

#include "runtime/kernel.h"
#include "simd/vec.h"

/* to[places[j] + i] = from[i * from_step + j] * scale[i], for i < rows and j < cols.
 * Zeros fill i up to a whole vector. A negative place drops its column. `scale` may be NULL. */
#define scatter_columns KERNEL(scatter_columns)
void scatter_columns(real *restrict to, const ptrdiff_t *places, const real *restrict from,
                     ptrdiff_t from_step, ptrdiff_t rows, ptrdiff_t cols, const real *scale);

/* The reverse: to[i * cols + j] = from[places[j] + i], or zero for a negative place.
 * `from` must be readable with i up to a whole vector. */
#define gather_columns KERNEL(gather_columns)
void gather_columns(real *restrict to, const real *restrict from, const ptrdiff_t *places,
                    ptrdiff_t rows, ptrdiff_t cols);

/* to[j * to_stride + i] = from[i * from_stride + j], for i < rows and j < cols. Zeros fill both up
 * to a whole vector. Unless `sums` is NULL, it gets the sum of each column. */
#define transpose_strip KERNEL(transpose_strip)
void transpose_strip(real *restrict to, ptrdiff_t to_stride, const real *restrict from,
                     ptrdiff_t from_stride, ptrdiff_t rows, ptrdiff_t cols, vec *sums);
