#include "runtime/load.h"

#include <string.h>

#include "runtime/pool.h"
#include "runtime/system.h"

/* Several of the scheduler's time slices, and long enough that reading costs under 1%. */
#define LEAST_WINDOW (24 * MILLISECOND)
#define WINDOW_PER_THREAD (2 * MILLISECOND)
/* A team that shrank waits before it grows, twice as long after each failure. */
#define LEAST_PAUSE (50 * MILLISECOND)
#define MOST_PAUSE (800 * MILLISECOND)

/* Waking up also counts as queueing, so a thread's share of the time below this is ignored. */
static const double QUEUEING_NOISE = 0.2;
/* A thread that shares its core with a busy one loses half of it, and is dropped. */
static const double LOSS_THAT_COSTS_A_THREAD = 0.4;

static _Atomic bool following = true, busy, reviewing;
static _Atomic int granted = 1;
static _Atomic int64_t next_review;
static _Atomic int64_t worker_ids[MAX_THREADS];

/* Only the thread that holds `reviewing` uses this. */
static struct {
    int cores, withheld;
    bool was_crowded;
    int64_t reviewed_at, count_cores_at, grow_at, pause;
    struct {
        int64_t id, queued;
    } threads[MAX_THREADS];
} history;

/* How many cores a team has gone without since the last review, on average. */
static double lost_cores(int size, int64_t elapsed) {
    double lost = 0;
    for (int rank = 0; rank < size; rank++) {
        int64_t id = rank == 0 ? thread_id() : atomic_load(&worker_ids[rank]);
        int64_t queued = thread_queued_time(id);
        double share = (double)(queued - history.threads[rank].queued) / (double)elapsed;
        if (id == history.threads[rank].id && share > QUEUEING_NOISE)
            lost += share < 1 ? share : 1;
        history.threads[rank].id = id;
        history.threads[rank].queued = queued;
    }
    return lost;
}

static void review(int wanted, int64_t now) {
    if (now >= history.count_cores_at) { /* Affinity and quota can change. */
        history.cores = (int)min_size(usable_cores(), MAX_THREADS);
        history.count_cores_at = now + SECOND;
    }
    const int most = (int)min_size(wanted, history.cores);
    int size = (int)max_size(most - history.withheld, 1);
    const int64_t elapsed = max_size(now - history.reviewed_at, 1);
    double lost = lost_cores(size, elapsed);
    int excess = (int)(lost + 1 - LOSS_THAT_COSTS_A_THREAD);
    if (excess > 0) {
        /* On a quiet machine, one crowded window is no more than a passing program. */
        if (size > 1 && (history.was_crowded || history.pause > 0)) {
            size = (int)max_size(size - excess, (size + 1) / 2);
            history.pause = min_size(max_size(2 * history.pause, LEAST_PAUSE), MOST_PAUSE);
            history.grow_at = now + history.pause;
        }
    } else if (size == most) {
        history.pause = history.pause > LEAST_PAUSE ? history.pause / 2 : 0;
    } else if (elapsed > MOST_PAUSE) { /* What was known about the load is out of date. */
        size = most;
    } else if (now >= history.grow_at) {
        size = (int)min_size(size + divide_up(size, 4), most);
    }
    history.was_crowded = excess > 0;
    history.withheld = most - size;
    history.reviewed_at = now;
    atomic_store(&granted, size < most ? size : history.cores);
    atomic_store(&busy, history.pause > 0);
    atomic_store(&next_review, now + max_size(LEAST_WINDOW, size * WINDOW_PER_THREAD));
}

int free_cores(int wanted) {
    if (wanted == 1 || !load_is_followed())
        return wanted;
    int64_t now = coarse_time();
    if (now >= atomic_load(&next_review) && !atomic_exchange(&reviewing, true)) {
        if (now >= atomic_load(&next_review))
            review(wanted, now);
        atomic_store(&reviewing, false);
    }
    return (int)min_size(wanted, atomic_load(&granted));
}

bool cores_are_busy(void) {
    return atomic_load_explicit(&busy, memory_order_relaxed);
}

bool load_is_followed(void) {
    return atomic_load_explicit(&following, memory_order_relaxed);
}

void load_follow(bool follow) {
    atomic_store(&following, follow);
    atomic_store(&busy, false);
}

void load_add_worker(int rank) {
    atomic_store(&worker_ids[rank], thread_id());
}

static void forget_history(void) {
    memset(&history, 0, sizeof history);
    atomic_store(&next_review, 0);
    atomic_store(&reviewing, false);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    around_forks(NULL, NULL, forget_history);
}
