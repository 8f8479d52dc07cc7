/* All that lucid asks of the operating system. Each has a file, system_NAME.c, and Linux and macOS
 * share system_posix.c. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The tests define SYSTEM_MACOS on Linux, with stand-ins for Apple's calls. */
#if defined(SYSTEM_MACOS) || defined(__APPLE__)
#define SYSTEM_MACOS 1
#elif defined(_WIN32)
#define SYSTEM_WINDOWS 1
#elif defined(__linux__)
#define SYSTEM_LINUX 1
#else
#error "lucid builds for Linux, macOS and Windows"
#endif

#if defined(SYSTEM_WINDOWS)
/* The layouts of SRWLOCK and CONDITION_VARIABLE, which spares everyone else <windows.h>. */
typedef struct {
    void *state;
} Lock, Condition;
#define LOCK_INITIALIZER {NULL}
#define CONDITION_INITIALIZER {NULL}
#define EXPORTED __declspec(dllexport)
#else
#include <pthread.h>
typedef pthread_mutex_t Lock;
typedef pthread_cond_t Condition;
#define LOCK_INITIALIZER PTHREAD_MUTEX_INITIALIZER
#define CONDITION_INITIALIZER PTHREAD_COND_INITIALIZER
#define EXPORTED __attribute__((visibility("default")))
#endif

/* Monotonic time, in nanoseconds. The coarse one is up to 16 ms behind, and quicker to read. */
#define MICROSECOND INT64_C(1000)
#define MILLISECOND INT64_C(1000000)
#define SECOND INT64_C(1000000000)
int64_t exact_time(void);
int64_t coarse_time(void);

void lock_acquire(Lock *lock);
void lock_release(Lock *lock);

/* The caller holds the lock. Either may return early. */
void condition_wait(Condition *condition, Lock *lock);
void condition_wait_for(Condition *condition, Lock *lock, int64_t nanoseconds);
void condition_wake_all(Condition *condition);

/* Starts a thread that never ends and takes no Ctrl-C. `start` must stay valid. macOS would give it
 * a stack of only 512 KiB. */
enum { THREAD_STACK_BYTES = 8 << 20 };
typedef struct {
    void (*run)(int);
    int argument;
} ThreadStart;
bool thread_start(ThreadStart *start);
void thread_yield(void);
bool thread_is_main(void);

/* A number for the calling thread, and the nanoseconds that it has been ready to run without
 * running. Both are 0 where the system does not tell the latter. */
int64_t thread_id(void);
int64_t thread_queued_time(int64_t id);

int64_t process_id(void);
/* Any of the three may be NULL. Windows never calls them. */
void around_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));

/* The fast cores that this process may use, and one core's share of the second-level cache. Both
 * are 0 or less if unknown. */
int system_cores(void);
ptrdiff_t system_l2_bytes(void);

/* In bytes; 0 or less if unknown. */
int64_t memory_installed(void);

/* NULL if there is no room. `alignment` is a power of two. */
void *memory_allocate(size_t alignment, size_t bytes);
void memory_free(void *memory);
/* Hints: to back a large block with huge pages, and to hand freed ones back to the system. */
void memory_prefer_huge_pages(void *memory, size_t bytes);
void memory_trim(void);
