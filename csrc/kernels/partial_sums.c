#include "kernels/partial_sums.h"

enum { THREAD_GRAIN = 16384 };

typedef struct {
    real *total;
    const real *partials;
    ptrdiff_t chunks, size;
} Job;

static void add_vectors(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Job job = *(const Job *)context;
    for (ptrdiff_t i = begin * LANES; i < end * LANES; i += LANES) {
        vec sum = vec_zero();
        for (ptrdiff_t chunk = 0; chunk < job.chunks; chunk++)
            sum += vec_load_part(job.partials + chunk * job.size + i, job.size - i);
        vec_store_part(job.total + i, sum, job.size - i);
    }
}

void add_partial_sums(real *total, const real *partials, ptrdiff_t chunks, ptrdiff_t size) {
    parallel_for(divide_up(size, LANES), THREAD_GRAIN / (chunks * LANES), add_vectors,
                 &(Job){total, partials, chunks, size});
}
