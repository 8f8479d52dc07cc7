#include "kernels/peak.h"

#include "runtime/pool.h"
#include "simd/vec.h"

enum { CHAINS = VEC_REGISTERS * 3 / 4 };

static Status spin(const void *context, Worker worker) {
    const Peak *peak = context;
    volatile real opaque = (real)0.5; /* Keeps the compiler from doing the arithmetic. */
    vec factor = vec_splat(opaque), term = vec_splat(opaque), chains[CHAINS];
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        chains[i] = vec_splat(opaque + (real)i);
    }
    for (ptrdiff_t round = 0; round < peak->rounds; round++) {
        UNROLLED for (int i = 0; i < CHAINS; i++) {
            chains[i] = chains[i] * factor + term;
        }
    }
    UNROLLED for (int i = 0; i < CHAINS; i++) {
        opaque = vec_sum(chains[i]);
    }
    if (worker.rank == 0)
        *peak->operations = 2.0 * LANES * CHAINS * (double)peak->rounds * worker.size;
    return STATUS_OK;
}

Status KERNEL(peak)(const void *arguments) {
    return pool_run(pool_threads(), spin, arguments);
}
