#define _GNU_SOURCE
#include "runtime/pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <time.h>

/* Waking a parked thread takes tens of microseconds, so workers poll through the short gaps that
 * Python leaves between two kernels. */
enum { SPINS_BEFORE_YIELD = 256, POLL_NANOSECONDS = 200000, NAP_NANOSECONDS = 50000 };

/* Where a worker finds its next job. Only the pool's holder writes it, before raising `posted`. */
typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t posted;
    _Atomic bool parked;
    TeamJob job;
    const void *context;
    Worker worker;
    FloatMode float_mode;
    pthread_mutex_t lock;
    pthread_cond_t wake;
} Mailbox;

static Mailbox mailboxes[MAX_THREADS];
static _Alignas(CACHE_LINE) _Atomic uint64_t finished;
static _Atomic bool failed;
static _Alignas(CACHE_LINE) _Atomic bool held;
static _Atomic int thread_limit = 1;
static int started; /* Workers that exist; they have ranks 1 to `started`. */

static int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static void relax(void) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

/* Polls for a short time, and tells whether `counter` reached `target`. It yields in between,
 * because with more threads than cores the awaited thread may need this very core. */
static bool poll_until(_Atomic uint64_t *counter, uint64_t target) {
    for (int64_t deadline = 0;; sched_yield()) {
        for (int spin = 0; spin < SPINS_BEFORE_YIELD; spin++) {
            if (atomic_load_explicit(counter, memory_order_acquire) >= target)
                return true;
            relax();
        }
        int64_t now = nanoseconds();
        if (deadline == 0)
            deadline = now + POLL_NANOSECONDS;
        else if (now > deadline)
            return false;
    }
}

static void wait_until(_Atomic uint64_t *counter, uint64_t target) {
    while (!poll_until(counter, target))
        nanosleep(&(struct timespec){.tv_nsec = NAP_NANOSECONDS}, NULL);
}

static void park_until(Mailbox *mailbox, uint64_t ticket) {
    pthread_mutex_lock(&mailbox->lock);
    atomic_store(&mailbox->parked, true);
    while (atomic_load(&mailbox->posted) < ticket)
        pthread_cond_wait(&mailbox->wake, &mailbox->lock);
    atomic_store(&mailbox->parked, false);
    pthread_mutex_unlock(&mailbox->lock);
}

static void *serve(void *argument) {
    Mailbox *mailbox = argument;
    for (uint64_t ticket = 1;; ticket++) {
        if (!poll_until(&mailbox->posted, ticket))
            park_until(mailbox, ticket);
        float_mode_set(mailbox->float_mode);
        if (mailbox->job(mailbox->context, mailbox->worker) != STATUS_OK)
            atomic_store(&failed, true);
        atomic_fetch_add(&finished, 1);
    }
    return NULL;
}

static void post(TeamJob job, const void *context, Worker worker) {
    Mailbox *mailbox = &mailboxes[worker.rank];
    mailbox->job = job;
    mailbox->context = context;
    mailbox->worker = worker;
    mailbox->float_mode = float_mode_get();
    atomic_fetch_add(&mailbox->posted, 1);
    if (atomic_load(&mailbox->parked)) {
        pthread_mutex_lock(&mailbox->lock);
        pthread_cond_signal(&mailbox->wake);
        pthread_mutex_unlock(&mailbox->lock);
    }
}

static bool start_worker(Mailbox *mailbox) {
    atomic_store(&mailbox->posted, 0);
    atomic_store(&mailbox->parked, false);
    pthread_mutex_init(&mailbox->lock, NULL);
    pthread_cond_init(&mailbox->wake, NULL);

    /* Workers block every signal, so that Ctrl-C reaches a Python thread. */
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    pthread_t thread;
    bool running = pthread_create(&thread, NULL, serve, mailbox) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (running)
        pthread_detach(thread);
    return running;
}

static void forget_workers(void) {
    started = 0;
    atomic_store(&held, false);
}

__attribute__((constructor)) static void prepare_for_forks(void) {
    pthread_atfork(NULL, NULL, forget_workers);
}

int pool_threads(void) {
    return atomic_load_explicit(&thread_limit, memory_order_relaxed);
}

void pool_set_threads(int threads) {
    atomic_store(&thread_limit, threads);
}

int threads_for(double work, double grain) {
    int limit = pool_threads();
    return work >= grain * limit ? limit : work >= 2 * grain ? (int)(work / grain) : 1;
}

Status pool_run(int threads, TeamJob job, const void *context) {
    if (threads <= 1 || atomic_exchange(&held, true))
        return job(context, (Worker){.rank = 0, .size = 1});

    threads = (int)min_size(threads, pool_threads());
    while (started + 1 < threads && start_worker(&mailboxes[started + 1]))
        started++;
    int size = (int)min_size(threads, started + 1);

    atomic_store_explicit(&finished, 0, memory_order_relaxed);
    atomic_store_explicit(&failed, false, memory_order_relaxed);
    for (int rank = 1; rank < size; rank++)
        post(job, context, (Worker){.rank = rank, .size = size});
    Status status = job(context, (Worker){.rank = 0, .size = size});
    wait_until(&finished, (uint64_t)size - 1);
    if (atomic_load(&failed))
        status = STATUS_NO_MEMORY;
    atomic_store_explicit(&held, false, memory_order_release);
    return status;
}

typedef struct {
    RangeJob job;
    const void *context;
    ptrdiff_t count;
} Loop;

static Status run_share_of_loop(const void *context, Worker worker) {
    const Loop *loop = context;
    Range share = share_of(loop->count, 1, worker.rank, worker.size);
    if (share.begin < share.end)
        loop->job(loop->context, share.begin, share.end);
    return STATUS_OK;
}

void parallel_for(ptrdiff_t count, ptrdiff_t grain, RangeJob job, const void *context) {
    int threads = threads_for((double)count, (double)max_size(grain, 1));
    pool_run(threads, run_share_of_loop, &(Loop){job, context, count});
}

void barrier_wait(Barrier *barrier, int size) {
    if (size == 1)
        return;
    uint64_t earlier = atomic_fetch_add(&barrier->arrivals, 1);
    wait_until(&barrier->arrivals, (earlier / (uint64_t)size + 1) * (uint64_t)size);
}
