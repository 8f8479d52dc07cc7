/* Back substitution. */
#pragma once

#include "runtime/pool.h"

/* Solves a @ x = b for the upper triangle of each matrix; a zero on the diagonal is divided by.
 *
 *   a  in   (matrices, size, size) of `real`, C order
 *   b  in   (matrices, size, cols) of `real`, C order; every size at least 1
 *   x  out  like b */
typedef struct {
    const void *a, *b;
    void *x;
    ptrdiff_t matrices, size, cols;
} Substitution;
DECLARE_KERNEL(substitution)
