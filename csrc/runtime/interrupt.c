#include "runtime/interrupt.h"

#include "runtime/pool.h"
#include "runtime/system.h"

/* A check takes the GIL, which a busy Python thread gives up only after 5 ms. */
#define CHECK_INTERVAL (100 * MILLISECOND)

struct Watch {
    _Alignas(CACHE_LINE) _Atomic bool stopped; /* Workers read nothing else. */
    _Alignas(CACHE_LINE) int (*should_stop)(void);
    int64_t next_check; /* 0 until the first question, so that short kernels read no clock. */
    FloatMode float_mode;
    bool forked;
};

static _Thread_local struct {
    Watch *watch;
    bool is_worker;
} own;

static bool check(Watch *watch) {
    if (!thread_is_main()) {
        watch->next_check = INT64_MAX;
        return false;
    }
    const int64_t process = process_id();
    const FloatMode kernel_mode = float_mode_get();
    float_mode_set(watch->float_mode);
    own.watch = NULL;
    bool stop = watch->should_stop();
    own.watch = watch;
    float_mode_set(kernel_mode);
    watch->forked = process_id() != process;
    watch->next_check = coarse_time() + CHECK_INTERVAL;
    atomic_store(&watch->stopped, stop || watch->forked);
    return stop || watch->forked;
}

bool interrupted(void) {
    Watch *watch = own.watch;
    const bool is_worker = own.is_worker;
    if (!watch)
        return false;
    if (atomic_load_explicit(&watch->stopped, memory_order_relaxed))
        return true;
    if (is_worker)
        return false;
    const int64_t now = coarse_time();
    if (watch->next_check == 0)
        watch->next_check = now + CHECK_INTERVAL;
    return now >= watch->next_check && check(watch);
}

Status run_interruptibly(Kernel kernel, const void *arguments, int (*should_stop)(void),
                         int *stopped) {
    Watch watch = {.should_stop = should_stop, .float_mode = float_mode_get()};
    own.watch = &watch;
    Status status = kernel(arguments);
    own.watch = NULL;
    *stopped = atomic_load_explicit(&watch.stopped, memory_order_relaxed);
    return status;
}

Watch *watch_current(void) {
    return own.watch;
}

void watch_join(Watch *watch) {
    own.watch = watch;
    own.is_worker = true;
}

bool team_is_lost(void) {
    return own.watch && !own.is_worker && own.watch->forked;
}
