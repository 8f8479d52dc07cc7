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

/* How many threads `work` can keep busy, if each needs at least `grain` of it to pay off. The
 * answer follows the cores that are free, so two calls may differ. */
int threads_for(double work, double grain);

/* Whether the running kernel should give up, as after Ctrl-C. It takes a few nanoseconds, and once
 * true it stays so. A long loop asks at least every few milliseconds, and then only has to give its
 * scratch back: the results are thrown away. Loops and claims below ask by themselves, and skip
 * what is left, so an index that they were to write must not be trusted without asking. */
bool interrupted(void);

/* One of the `size` threads that run a job together. */
typedef struct {
    int rank, size;
} Worker;

typedef Status (*TeamJob)(const void *context, Worker worker);

/* Calls `job` once for each rank of a team of at most `threads`, which may be smaller than asked
 * for. Ranks may wait for each other, but one that is late to start is run by the caller. Returns
 * when all are done, with a failure if any had one. */
Status pool_run(int threads, TeamJob job, const void *context);

/* Shares out tasks 0 to count - 1. A worker starts on its own even share, which is likely to be in
 * its cache, and then helps its neighbours. A job may have one such loop, entered by every rank:
 *
 *     for (Claims claims = claims_of(worker, count); claim_task(&claims);)
 *         run(claims.task); */
typedef struct {
    Worker worker;
    ptrdiff_t count, task;
    int helped;
} Claims;

static inline Claims claims_of(Worker worker, ptrdiff_t count) {
    return (Claims){worker, count, -1, 0};
}

bool claim_task(Claims *claims);

/* Cuts [0, count) into ranges for threads to claim. `grain` items are worth a thread. */
typedef void (*RangeJob)(const void *context, ptrdiff_t begin, ptrdiff_t end);
void parallel_for(ptrdiff_t count, ptrdiff_t grain, RangeJob job, const void *context);

/* A meeting point for threads of one job. It starts zeroed and can be used again and again. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t arrivals;
    _Atomic uint64_t interrupted_at;
} Barrier;

/* Returns once `size` threads have arrived. All that they wrote before is then visible. The result
 * is `interrupted()`, but the same for all of them: threads that meet again later must leave
 * their loop on this answer, or one would wait for another that has gone. */
bool barrier_wait(Barrier *barrier, int size);
