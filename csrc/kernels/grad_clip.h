/* Clipping of one run of values, on the calling thread. */
#pragma once

#include "runtime/kernel.h"

/* Turns x into x * factor, clamped to [low, high]. NaN stays NaN. */
typedef struct {
    double factor, low, high;
} Clip;

/* Applies `clip` to the values in place. */
typedef struct {
    void *values;
    ptrdiff_t count;
    Clip clip;
} ClipRun;
DECLARE_KERNEL(clip_run)

/* Sets *found to whether a value lies outside [low, high]. NaN does not. */
typedef struct {
    const void *values;
    ptrdiff_t count;
    double low, high;
    bool *found;
} FindOutside;
DECLARE_KERNEL(find_outside)

#if defined(REAL_BITS)
#include <float.h>

#include "simd/vec.h"

/* A `Clip` in registers. The factor is in two parts, since `real` may be too narrow for it. */
typedef struct {
    vec factors[2], low, high;
} VecClip;

INLINE VecClip vec_clip_of(Clip clip) {
    double part = clip.factor < BY_PRECISION(FLT_MIN, DBL_MIN) ? sqrt(clip.factor) : 1;
    return (VecClip){{vec_splat((real)(part == 1 ? clip.factor : part)), vec_splat((real)part)},
                     vec_splat((real)clip.low),
                     vec_splat((real)clip.high)};
}

INLINE vec vec_clipped(vec x, const VecClip *clip) {
    return vec_max(clip->low, vec_min(clip->high, x * clip->factors[0] * clip->factors[1]));
}
#endif
