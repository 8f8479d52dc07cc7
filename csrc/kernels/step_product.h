/* The product of a few scattered rows with weights that stay packed across time steps. */
#pragma once

#include "kernels/tile.h"

/* A (depth, cols) matrix, in panels as tile.h describes. */
typedef struct {
    real *panels;
    ptrdiff_t depth, cols;
    /* Each product goes through the panels in the opposite order to the one before, so that it
     * starts on those that are still in cache. */
    bool descending;
} Packed;

/* out[i * out_stride + j] = (accumulate ? out[...] : 0) + bias[j] + sum of rows[i][k] w[k][j],
 * for i < count. `bias` may be NULL. */
#define step_product KERNEL(step_product)
void step_product(real *out, ptrdiff_t out_stride, const real *const *rows, ptrdiff_t count,
                  Packed *weights, const real *bias, bool accumulate);
