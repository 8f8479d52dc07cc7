#include "kernels/dropout.h"

#include "simd/random.h"

/* Each block of values has its own stream. A thread pays off from about two microseconds. */
enum { BLOCK = 2048, THREAD_GRAIN = 4 };

static void drop_blocks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Dropout *job = context;
    const uint32_t bound = word_bound(job->probability);
    const vec scale = vec_splat((real)job->scale), shift = vec_splat((real)job->shift);
    const vec fill = vec_splat((real)job->fill);
    for (ptrdiff_t block = begin; block < end; block++) {
        RandomStream stream = random_stream(job->key, (uint64_t)block);
        const real *x = (const real *)job->x + block * BLOCK;
        const real *gate = job->gate ? (const real *)job->gate + block * BLOCK : NULL;
        real *out = (real *)job->out + block * BLOCK;
        ptrdiff_t count = min_size(BLOCK, job->count - block * BLOCK);
        for (ptrdiff_t i = 0; i < count; i += LANES) {
            vec value = vec_load_part(x + i, count - i);
            if (gate)
                value = vec_select(vec_load_part(gate + i, count - i) <= 0, vec_zero(), value);
            ivec dropped = bound ? random_hits(stream, i, bound) : (ivec){0};
            vec kept = value * vec_select(dropped, vec_zero(), scale);
            vec_store_part(out + i, kept + vec_select(dropped, fill, shift), count - i);
        }
    }
}

Status KERNEL(dropout)(const void *arguments) {
    const Dropout *job = arguments;
    parallel_for(divide_up(job->count, BLOCK), THREAD_GRAIN, drop_blocks, job);
    return STATUS_OK;
}
