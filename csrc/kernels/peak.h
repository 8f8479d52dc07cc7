/* The arithmetic ceiling that the benchmarks compare kernels with. */
#pragma once

#include "runtime/kernel.h"

/* Runs `rounds` rounds of independent multiply-adds in registers on every thread of the pool, and
 * writes how many floating-point operations that was. */
typedef struct {
    ptrdiff_t rounds;
    double *operations;
} Peak;
DECLARE_KERNEL(peak)
