/* What Linux and macOS have in common. */
#define _GNU_SOURCE
#include "runtime/system.h"

#if !defined(SYSTEM_WINDOWS)
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static int64_t read_clock(clockid_t which) {
    struct timespec now;
    clock_gettime(which, &now);
    return now.tv_sec * SECOND + now.tv_nsec;
}

int64_t exact_time(void) {
    return read_clock(CLOCK_MONOTONIC);
}

int64_t coarse_time(void) {
#if defined(SYSTEM_LINUX)
    return read_clock(CLOCK_MONOTONIC_COARSE);
#else
    return exact_time();
#endif
}

void lock_acquire(Lock *lock) {
    pthread_mutex_lock(lock);
}

void lock_release(Lock *lock) {
    pthread_mutex_unlock(lock);
}

void condition_wait(Condition *condition, Lock *lock) {
    pthread_cond_wait(condition, lock);
}

void condition_wait_for(Condition *condition, Lock *lock, int64_t nanoseconds) {
    /* On macOS a condition cannot follow the monotonic clock. */
    const int64_t end = read_clock(CLOCK_REALTIME) + nanoseconds;
    pthread_cond_timedwait(condition, lock, &(struct timespec){end / SECOND, end % SECOND});
}

void condition_wake_all(Condition *condition) {
    pthread_cond_broadcast(condition);
}

static void *run_thread(void *argument) {
    const ThreadStart *start = argument;
    start->run(start->argument);
    return NULL;
}

bool thread_start(ThreadStart *start) {
    /* The thread blocks signals, so that Ctrl-C reaches one of Python's. But a fault whose signal
     * is blocked ends the process without running any handler. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS, SIGABRT};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, THREAD_STACK_BYTES);
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    pthread_t thread;
    const bool is_running = pthread_create(&thread, &attributes, run_thread, start) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    return is_running;
}

void thread_yield(void) {
    sched_yield();
}

int64_t process_id(void) {
    return getpid();
}

void around_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    pthread_atfork(before, in_parent, in_child);
}

int64_t memory_installed(void) {
    return (int64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
}

void *memory_allocate(size_t alignment, size_t bytes) {
    void *memory;
    return posix_memalign(&memory, alignment, bytes) == 0 ? memory : NULL;
}

void memory_free(void *memory) {
    free(memory);
}
#endif
