/* Weight gradients that are summed over chunks of the pixels, directly or by Winograd's method. */
#pragma once

#include "kernels/conv.h"
#include "runtime/pool.h"
#include "simd/vec.h"

/* A whole gradient for each chunk of the pixels. `bias` may be NULL. */
typedef struct {
    real *weight, *bias;
} PartialGrads;

/* Finds room for `partials`, runs a job that fills them, and adds them up into the results. */
#define sum_weight_grads KERNEL(sum_weight_grads)
Status sum_weight_grads(const ConvWeightGrad *call, ptrdiff_t chunks, PartialGrads *partials,
                        int threads, TeamJob job, const void *context);
