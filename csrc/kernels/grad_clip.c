#include "kernels/grad_clip.h"

#include "kernels/stream.h"

Status KERNEL(clip_run)(const void *arguments) {
    const ClipRun *run = arguments;
    real *values = run->values;
    VecClip clip = vec_clip_of(run->clip);
    const ptrdiff_t rest = run->count % LANES, whole = run->count - rest;
    for (ptrdiff_t i = 0; i < whole; i += LANES)
        vec_store(values + i, vec_clipped(stream_load(values + i, LANES), &clip));
    if (rest)
        vec_store_part(values + whole, vec_clipped(vec_load_part(values + whole, rest), &clip),
                       rest);
    return STATUS_OK;
}

Status KERNEL(find_outside)(const void *arguments) {
    const FindOutside *search = arguments;
    const real *values = search->values;
    real low = (real)search->low, high = (real)search->high;
    ptrdiff_t i = 0;
    ivec outside = {0};
    for (; i + LANES <= search->count; i += LANES) {
        vec x = vec_load(values + i);
        outside |= (ivec)(x < low) | (ivec)(x > high);
    }
    bool found = vec_sum(vec_select(outside, vec_splat(1), vec_zero())) > 0;
    for (; i < search->count; i++)
        found |= values[i] < low || values[i] > high;
    *search->found = found;
    return STATUS_OK;
}
