/* The thread pool. Threads start on first use, and the caller works too.
 *
 * One job runs at a time: a second or nested caller runs its job alone, on its own thread.
 * Workers take on the caller's floating-point mode. A forked child starts with no workers. */
#pragma once

#include <stdatomic.h>

#include "runtime/kernel.h"
#include "runtime/sizes.h"

enum { MAX_THREADS = 256 };

int pool_threads(void);
void pool_set_threads(int threads); /* 1 to MAX_THREADS */

/* How many threads `work` can keep busy, if each needs at least `grain` of it to pay off. */
int threads_for(double work, double grain);

/* One of the `size` threads that run a job together. */
typedef struct {
    int rank, size;
} Worker;

typedef Status (*TeamJob)(const void *context, Worker worker);

/* Calls `job` once on each of at most `threads` threads, all running at the same time. The team
 * may be smaller than asked for. Returns when all are done, with a failure if any had one. */
Status pool_run(int threads, TeamJob job, const void *context);

/* Cuts [0, count) into one range per thread, each of at least `grain` items. */
typedef void (*RangeJob)(const void *context, ptrdiff_t begin, ptrdiff_t end);
void parallel_for(ptrdiff_t count, ptrdiff_t grain, RangeJob job, const void *context);

/* A meeting point for threads of one job. It starts zeroed and can be used again and again. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t arrivals;
} Barrier;

/* Returns once `size` threads have arrived. All that they wrote before is then visible. */
void barrier_wait(Barrier *barrier, int size);
