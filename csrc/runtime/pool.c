#include "runtime/pool.h"

#include <math.h>

#include "runtime/cache.h"
#include "runtime/counts.h"
#include "runtime/interrupt.h"
#include "runtime/load.h"
#include "runtime/system.h"

/* Waking a thread takes tens of microseconds, so threads spin through the short gaps that Python
 * leaves between two kernels, unless others need the cores. */
#define SPIN_TIME (200 * MICROSECOND)
#define BUSY_SPIN_TIME (20 * MICROSECOND)
/* A caller that sleeps until its team is done wakes this often, to look for signals. */
#define NAP_TIME (50 * MILLISECOND)

enum {
    SPINS_PER_CLOCK_READ = 128,
    /* Starting and joining cost more with each member, so past this size a team grows with the
     * square root of the work. Estimated from the cost of passing a cache line; not measured. */
    LINEAR_TEAM = 8,
    /* Whose tasks a worker looks at after its own: reading every counter would be quadratic. */
    NEIGHBOURS = 7,
    /* Ranks 1, 2 to 3, 4 to 7 and so on sleep together: a small team leaves the rest asleep. */
    DORMITORIES = 8,
    /* A ticket is a job's serial number times this, plus its team's size. */
    TICKET_STEP = 2 * MAX_THREADS,
};
_Static_assert(MAX_THREADS <= 1 << DORMITORIES, "every rank needs a dormitory");

typedef struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t value;
} Counter;

typedef struct {
    Lock lock;
    Condition rung;
} Bell;

/* The running job. Only the pool's holder writes it, the ticket last. */
static struct {
    _Alignas(CACHE_LINE) _Atomic uint64_t ticket;
    TeamJob job;
    const void *context;
    FloatMode float_mode;
    Watch *watch;
} posted;

static Counter taken_tickets[MAX_THREADS]; /* The last job in which each rank has started. */
static Counter claimed_tasks[MAX_THREADS]; /* From each rank's share, beyond the first task. */
static Counter finished, failures, waiting_asleep, held;
static _Alignas(CACHE_LINE) _Atomic bool asleep[MAX_THREADS];
static Bell dormitories[DORMITORIES], waiting_room;
static _Atomic int thread_limit = 1;
static int started; /* Workers that exist; they have ranks 1 to `started`. */

_Atomic uint64_t runtime_counts[COUNT_KINDS];

typedef struct {
    int spins;
    int64_t deadline;
} Spin;

/* Pauses for a moment, and tells whether to look again or to sleep. */
static bool keep_spinning(Spin *spin) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    /* Unlike `yield`, which most cores ignore, this waits for some tens of cycles. */
    __asm__ volatile("isb");
#endif
    if (++spin->spins % SPINS_PER_CLOCK_READ != 0)
        return true;
    /* A team of fixed size may outnumber the cores, and the awaited thread need this very one.
     * Otherwise yielding only hands a whole time slice to another program. */
    if (!load_is_followed())
        thread_yield();
    int64_t now = exact_time();
    if (spin->deadline == 0)
        spin->deadline = now + (cores_are_busy() ? BUSY_SPIN_TIME : SPIN_TIME);
    return now < spin->deadline;
}

static void ring(Bell *bell) {
    /* Whoever has decided to sleep holds the lock until it can hear the bell. */
    lock_acquire(&bell->lock);
    lock_release(&bell->lock);
    condition_wake_all(&bell->rung);
}

static bool has_reached(_Atomic uint64_t *counter, uint64_t target) {
    return atomic_load(counter) >= target;
}

/* Whoever brings the counter to its target calls `wake_waiters`. */
static void wait_until(_Atomic uint64_t *counter, uint64_t target) {
    for (Spin spin = {0}; !has_reached(counter, target) && keep_spinning(&spin);) {
    }
    while (!has_reached(counter, target) && !(interrupted() && team_is_lost())) {
        lock_acquire(&waiting_room.lock);
        atomic_fetch_add(&waiting_asleep.value, 1);
        if (!has_reached(counter, target))
            condition_wait_for(&waiting_room.rung, &waiting_room.lock, NAP_TIME);
        atomic_fetch_sub(&waiting_asleep.value, 1);
        lock_release(&waiting_room.lock);
    }
}

static void wake_waiters(void) {
    if (atomic_load(&waiting_asleep.value) > 0)
        ring(&waiting_room);
}

static int team_size(uint64_t ticket) {
    return (int)(ticket % TICKET_STEP);
}

/* Whether this thread is the one to run `rank` of a job. Until it has, the job cannot end. */
static bool take_rank(int rank, uint64_t ticket) {
    uint64_t last = atomic_load(&taken_tickets[rank].value);
    return rank < team_size(ticket) && last < ticket &&
           atomic_compare_exchange_strong(&taken_tickets[rank].value, &last, ticket);
}

static void run_rank(int rank, int size) {
    if (posted.job(posted.context, (Worker){.rank = rank, .size = size}) != STATUS_OK)
        atomic_fetch_add(&failures.value, 1);
    if (atomic_fetch_add(&finished.value, 1) + 2 == (uint64_t)size)
        wake_waiters();
}

static bool calls_for(int rank, uint64_t ticket, uint64_t seen) {
    return ticket != seen && rank < team_size(ticket);
}

static uint64_t next_ticket(int rank, uint64_t seen) {
    uint64_t ticket;
    for (Spin spin = {0}; keep_spinning(&spin);)
        if (calls_for(rank, ticket = atomic_load(&posted.ticket), seen))
            return ticket;
    Bell *bell = &dormitories[31 - __builtin_clz((unsigned)rank)];
    lock_acquire(&bell->lock);
    atomic_store(&asleep[rank], true);
    /* Once called, it gets up even if the job is over: the next one is likely to follow soon. */
    while (!calls_for(rank, ticket = atomic_load(&posted.ticket), seen) &&
           atomic_load(&asleep[rank]))
        condition_wait(&bell->rung, &bell->lock);
    atomic_store(&asleep[rank], false);
    lock_release(&bell->lock);
    return ticket;
}

static void wake_workers(int size) {
    for (int dormitory = 0, rank = 1; rank < size; dormitory++) {
        bool is_needed = false;
        for (; rank < min_size(size, 2 << dormitory); rank++)
            if (atomic_load(&asleep[rank]) && atomic_exchange(&asleep[rank], false)) {
                count_event(COUNT_WORKERS_WOKEN);
                is_needed = true;
            }
        if (is_needed) {
            count_event(COUNT_WAKE_CALLS);
            ring(&dormitories[dormitory]);
        }
    }
}

static void serve(int rank) {
    load_add_worker(rank);
    cache_open_shelf(rank);
    for (uint64_t ticket = 0;;) {
        ticket = next_ticket(rank, ticket);
        if (take_rank(rank, ticket)) {
            float_mode_set(posted.float_mode);
            watch_join(posted.watch);
            run_rank(rank, team_size(ticket));
        }
    }
}

static bool start_worker(int rank) {
    static ThreadStart starts[MAX_THREADS];
    starts[rank] = (ThreadStart){serve, rank};
    return thread_start(&starts[rank]);
}

static void start_afresh(void) {
    const Bell unused = {LOCK_INITIALIZER, CONDITION_INITIALIZER};
    waiting_room = unused;
    for (int i = 0; i < DORMITORIES; i++)
        dormitories[i] = unused;
    started = 0;
    /* A job that was running at a fork is not for the child's workers. */
    atomic_fetch_and(&posted.ticket, ~(uint64_t)(TICKET_STEP - 1));
    atomic_store(&waiting_asleep.value, 0);
    atomic_store(&held.value, false);
}

__attribute__((constructor)) static void prepare(void) {
    start_afresh();
    around_forks(NULL, NULL, start_afresh);
}

int pool_threads(void) {
    return atomic_load_explicit(&thread_limit, memory_order_relaxed);
}

/* threadpoolctl knows the library by this symbol. */
EXPORTED int lucid_pool_threads(void) {
    return pool_threads();
}

void pool_set_threads(int threads) {
    atomic_store(&thread_limit, threads);
}

int threads_for(double work, double grain) {
    if (!(work >= 2 * grain))
        return 1;
    const int most = free_cores(pool_threads());
    double worth = work / grain;
    if (worth > LINEAR_TEAM && most > LINEAR_TEAM)
        worth = sqrt(worth * LINEAR_TEAM);
    return worth < most ? (int)worth : most;
}

static uint64_t post(TeamJob job, const void *context, int size) {
    atomic_store_explicit(&finished.value, 0, memory_order_relaxed);
    atomic_store_explicit(&failures.value, 0, memory_order_relaxed);
    for (int rank = 0; rank < size; rank++)
        atomic_store_explicit(&claimed_tasks[rank].value, 0, memory_order_relaxed);
    const uint64_t serial = atomic_load(&posted.ticket) / TICKET_STEP + 1;
    const uint64_t ticket = serial * TICKET_STEP + (uint64_t)size;
    const FloatMode float_mode = float_mode_get();
    Watch *watch = watch_current();
    posted.job = job;
    posted.context = context;
    posted.float_mode = float_mode;
    posted.watch = watch;
    atomic_store(&posted.ticket, ticket);
    wake_workers(size);
    return ticket;
}

static void run_late_ranks(uint64_t ticket) {
    const int size = team_size(ticket);
    /* Looking takes a cache line from each worker, so give those that are running a moment. */
    for (Spin spin = {0}; spin.spins < SPINS_PER_CLOCK_READ / 4; keep_spinning(&spin))
        if (has_reached(&finished.value, (uint64_t)size - 1))
            return;
    for (int rank = size - 1; rank > 0 && !team_is_lost(); rank--)
        if (take_rank(rank, ticket)) {
            count_event(COUNT_LATE_RANKS);
            run_rank(rank, size);
        }
}

Status pool_run(int threads, TeamJob job, const void *context) {
    if (threads > 1)
        threads = (int)min_size(threads, free_cores(pool_threads()));
    if (threads <= 1 || team_is_lost() || atomic_exchange(&held.value, true))
        return job(context, (Worker){.rank = 0, .size = 1});

    while (started + 1 < threads && start_worker(started + 1))
        started++;
    const int size = (int)min_size(threads, started + 1);
    const uint64_t ticket = post(job, context, size);
    Status status = job(context, (Worker){.rank = 0, .size = size});
    run_late_ranks(ticket);
    wait_until(&finished.value, (uint64_t)size - 1);
    if (atomic_load(&failures.value) > 0)
        status = STATUS_NO_MEMORY;
    atomic_store_explicit(&held.value, false, memory_order_release);
    return status;
}

bool claim_task(Claims *claims) {
    const Worker worker = claims->worker;
    if (worker.size == 1)
        return ++claims->task < claims->count && !interrupted();
    if (interrupted())
        return false;
    /* The first task of a share is its owner's, so that one task each needs no counter. */
    if (claims->task < 0) {
        Range own = share_of(claims->count, 1, worker.rank, worker.size);
        claims->task = own.begin;
        if (own.begin < own.end)
            return true;
    }
    if (claims->count <= worker.size)
        return false;
    for (; claims->helped <= min_size(NEIGHBOURS, worker.size - 1); claims->helped++) {
        int owner = (worker.rank + claims->helped) % worker.size;
        Range share = share_of(claims->count, 1, owner, worker.size);
        claims->task = share.begin + 1 +
                       (ptrdiff_t)atomic_fetch_add_explicit(&claimed_tasks[owner].value, 1,
                                                            memory_order_relaxed);
        if (claims->task < share.end) {
            if (claims->helped > 0)
                count_event(COUNT_HELPED_TASKS);
            return true;
        }
    }
    return false;
}

typedef struct {
    RangeJob job;
    const void *context;
    ptrdiff_t count, longest;
} Loop;

static Status run_ranges(const void *context, Worker worker) {
    const Loop *loop = context;
    const ptrdiff_t share = divide_up(loop->count, worker.size);
    const ptrdiff_t length = even_block(share, loop->longest), each = divide_up(share, length);
    for (Claims claims = claims_of(worker, each * worker.size); claim_task(&claims);) {
        Range own = share_of(loop->count, 1, claims.task / each, worker.size);
        ptrdiff_t begin = own.begin + claims.task % each * length;
        if (begin < own.end)
            loop->job(loop->context, begin, min_size(begin + length, own.end));
    }
    return STATUS_OK;
}

void parallel_for(ptrdiff_t count, ptrdiff_t grain, RangeJob job, const void *context) {
    if (count <= 0)
        return;
    grain = max_size(grain, 1);
    if (count / 2 < grain) {
        job(context, 0, count);
        return;
    }
    /* Ranges of many grains make claiming cheap. But where few items make a grain, one item may be
     * any number of them. */
    const ptrdiff_t longest = grain * min_size(grain, 16);
    pool_run(threads_for((double)count, (double)grain), run_ranges,
             &(Loop){job, context, count, longest});
}

bool barrier_wait(Barrier *barrier, int size) {
    if (size == 1)
        return interrupted();
    /* The news is dated by its meeting, since a thread may still be leaving the one before. */
    uint64_t none = 0;
    if (interrupted())
        atomic_compare_exchange_strong(&barrier->interrupted_at, &none,
                                       atomic_load(&barrier->arrivals) / (uint64_t)size + 1);
    const uint64_t earlier = atomic_fetch_add(&barrier->arrivals, 1);
    const uint64_t meeting = earlier / (uint64_t)size + 1;
    if (earlier + 1 == meeting * (uint64_t)size)
        wake_waiters();
    else
        wait_until(&barrier->arrivals, meeting * (uint64_t)size);
    const uint64_t since = atomic_load(&barrier->interrupted_at);
    return (since != 0 && since <= meeting) || team_is_lost();
}
