#include "kernels/within.h"

#include <float.h>

#include "simd/vec.h"

#define LARGEST BY_PRECISION(FLT_MAX, DBL_MAX)

Status KERNEL(within)(const void *arguments) {
    const Within *job = arguments;
    const real *x = job->x;
    const real low = job->low > -LARGEST ? (real)job->low : -LARGEST;
    const real high = job->high < LARGEST ? (real)job->high : LARGEST;
    ivec lanes_inside = ~(ivec){0};
    ptrdiff_t i = 0;
    for (; job->step == 1 && i + LANES <= job->count; i += LANES) {
        vec values = vec_load(x + i);
        lanes_inside &= (ivec)((values >= low) & (values <= high));
    }
    while (i < job->count && x[i * job->step] >= low && x[i * job->step] <= high)
        i++;
    *job->holds =
        i == job->count && vec_sum(vec_select(lanes_inside, vec_zero(), vec_splat(1))) == 0;
    return STATUS_OK;
}
