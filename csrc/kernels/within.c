#include "kernels/within.h"

#include <float.h>

#include "simd/vec.h"

#define LARGEST BY_PRECISION(FLT_MAX, DBL_MAX)

/* Values up to this far apart are read in whole vectors, with those between them. */
enum { WIDEST_STEP = 4 };

Status KERNEL(within)(const void *arguments) {
    const Within *job = arguments;
    const real *x = job->x;
    const real low = job->low > -LARGEST ? (real)job->low : -LARGEST;
    const real high = job->high < LARGEST ? (real)job->high : LARGEST;
    const ptrdiff_t count = job->count, step = job->step;
    /* The last value is left to the scalar loop, since nothing after it may be read. */
    const ptrdiff_t whole = step > 0 && step <= WIDEST_STEP ? (count - 1) / LANES * LANES : 0;
    vec outside = vec_zero();
    for (ptrdiff_t part = 0; whole > 0 && part < step; part++) {
        ivec inside = ~(ivec){0};
        for (ptrdiff_t i = 0; i < whole; i += LANES) {
            vec values = vec_load(x + i * step + part * LANES);
            inside &= (ivec)((values >= low) & (values <= high));
        }
        if (step > 1)
            inside |= (ivec)((lane_numbers() + (lane_int)(part * LANES)) % (lane_int)step != 0);
        outside += vec_select(inside, vec_zero(), vec_splat(1));
    }
    ptrdiff_t i = whole;
    while (i < count && x[i * step] >= low && x[i * step] <= high)
        i++;
    *job->holds = i == count && vec_sum(outside) == 0;
    return STATUS_OK;
}
