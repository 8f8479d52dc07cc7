/* Totals of what the pool and the cache have done. Tests read them, where timing would be vague. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

typedef enum {
    COUNT_WAKE_CALLS,    /* Calls that woke sleeping workers for a job. */
    COUNT_WORKERS_WOKEN, /* The workers that those calls were for. */
    COUNT_LATE_RANKS,    /* Ranks that the caller ran for a worker that had not started. */
    COUNT_HELPED_TASKS,  /* Tasks claimed from another's share. */
    COUNT_WORKER_LOCKS,  /* Times that a worker took the buffer cache's lock. */
    COUNT_FRESH_BUFFERS, /* Buffers that had to come from the system. */
    COUNT_KINDS
} Count;

extern _Atomic uint64_t runtime_counts[COUNT_KINDS];

static inline void count_event(Count kind) {
    atomic_fetch_add_explicit(&runtime_counts[kind], 1, memory_order_relaxed);
}

static inline uint64_t count_of(Count kind) {
    return atomic_load(&runtime_counts[kind]);
}
