/* Matrix products. */
#pragma once

#include "runtime/pool.h"

/* A matrix whose element (i, j) is `real` number i * row_stride + j * col_stride of `data`.
 * Any strides work, and it is fast when one of them is 1. */
typedef struct {
    const void *data;
    ptrdiff_t row_stride, col_stride;
} Matrix;

/* c = (accumulate ? c : 0) + a b + bias
 *
 *   a     in      (m, k)
 *   b     in      (k, n)
 *   bias  in      (n), contiguous, or NULL
 *   c     in/out  (m, n), rows contiguous and `c_stride` apart; must not overlap the inputs
 *
 * Any size may be zero. Subnormal numbers count as zero. The order of each sum depends on the
 * sizes and strides alone, so the thread count cannot change the result.
 *
 * If runtime/narrow_format.h allows it, a large product rounds its operands to 16 bits where that
 * errs by less than 1% of the norm of c. */
typedef struct {
    ptrdiff_t m, n, k;
    Matrix a, b;
    const void *bias;
    void *c;
    ptrdiff_t c_stride;
    bool accumulate;
} Gemm;
DECLARE_PRODUCT_KERNEL(gemm)

/* `count` products like `first`. Product i reads a and b at `a_offsets[i]` and `b_offsets[i]`
 * elements past those of `first`, and writes the i-th of `count` matrices stacked at `first.c`. */
typedef struct {
    Gemm first;
    ptrdiff_t count;
    const ptrdiff_t *a_offsets, *b_offsets;
} GemmBatch;
DECLARE_PRODUCT_KERNEL(gemm_batch)

#if defined(VARIANT)
/* Columns `cols` of a product as dot products, for a and b that are both contiguous along k. */
#define gemm_by_dots KERNEL(gemm_by_dots)
void gemm_by_dots(const Gemm *product, Range cols);
#endif
