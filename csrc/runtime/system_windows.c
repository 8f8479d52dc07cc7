#include "runtime/system.h"

#if defined(SYSTEM_WINDOWS)
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <tlhelp32.h>

_Static_assert(sizeof(Lock) == sizeof(SRWLOCK) && sizeof(Condition) == sizeof(CONDITION_VARIABLE),
               "system.h has their layouts");

int64_t exact_time(void) {
    LARGE_INTEGER ticks, rate;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&rate);
    return ticks.QuadPart / rate.QuadPart * SECOND +
           ticks.QuadPart % rate.QuadPart * SECOND / rate.QuadPart;
}

int64_t coarse_time(void) {
    return (int64_t)GetTickCount64() * MILLISECOND;
}

void lock_acquire(Lock *lock) {
    AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void lock_release(Lock *lock) {
    ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void condition_wait(Condition *condition, Lock *lock) {
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)lock, INFINITE, 0);
}

void condition_wait_for(Condition *condition, Lock *lock, int64_t nanoseconds) {
    const DWORD milliseconds = (DWORD)(nanoseconds / MILLISECOND);
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)lock, milliseconds, 0);
}

void condition_wake_all(Condition *condition) {
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

static DWORD WINAPI run_thread(void *argument) {
    const ThreadStart *start = argument;
    start->run(start->argument);
    return 0;
}

bool thread_start(ThreadStart *start) {
    HANDLE thread = CreateThread(NULL, THREAD_STACK_BYTES, run_thread, start,
                                 STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    if (thread)
        CloseHandle(thread);
    return thread != NULL;
}

void thread_yield(void) {
    SwitchToThread();
}

/* Windows names no main thread, but lists a process's threads from the oldest on. */
static DWORD oldest_thread(void) {
    HANDLE threads = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    if (threads == INVALID_HANDLE_VALUE)
        return 0;
    THREADENTRY32 entry = {.dwSize = sizeof entry};
    BOOL is_listed = Thread32First(threads, &entry);
    while (is_listed && entry.th32OwnerProcessID != GetCurrentProcessId())
        is_listed = Thread32Next(threads, &entry);
    CloseHandle(threads);
    return is_listed ? entry.th32ThreadID : 0;
}

bool thread_is_main(void) {
    static _Atomic DWORD main_id;
    if (atomic_load(&main_id) == 0)
        atomic_store(&main_id, oldest_thread());
    return GetCurrentThreadId() == atomic_load(&main_id);
}

int64_t thread_id(void) {
    return 0;
}

int64_t thread_queued_time(int64_t id) {
    (void)id;
    return 0;
}

int64_t process_id(void) {
    return GetCurrentProcessId();
}

void around_forks(void (*before)(void), void (*in_parent)(void), void (*in_child)(void)) {
    (void)before, (void)in_parent, (void)in_child;
}

/* A mask covers one group of up to 64 processors, and is empty for a process that spans several. */
int system_cores(void) {
    DWORD_PTR own, all;
    if (GetProcessAffinityMask(GetCurrentProcess(), &own, &all) && own != 0)
        return __builtin_popcountll(own);
    return (int)GetActiveProcessorCount(ALL_PROCESSOR_GROUPS);
}

ptrdiff_t system_l2_bytes(void) {
    DWORD size = 0;
    GetLogicalProcessorInformation(NULL, &size);
    SYSTEM_LOGICAL_PROCESSOR_INFORMATION *parts = malloc(size);
    ptrdiff_t bytes = 0;
    if (parts && GetLogicalProcessorInformation(parts, &size))
        for (size_t i = 0; i < size / sizeof *parts && bytes == 0; i++)
            if (parts[i].Relationship == RelationCache && parts[i].Cache.Level == 2)
                bytes = parts[i].Cache.Size;
    free(parts);
    return bytes;
}

int64_t memory_installed(void) {
    MEMORYSTATUSEX status = {.dwLength = sizeof status};
    return GlobalMemoryStatusEx(&status) ? (int64_t)status.ullTotalPhys : 0;
}

void *memory_allocate(size_t alignment, size_t bytes) {
    return _aligned_malloc(bytes, alignment);
}

void memory_free(void *memory) {
    _aligned_free(memory);
}

/* Large pages need a privilege. */
void memory_prefer_huge_pages(void *memory, size_t bytes) {
    (void)memory, (void)bytes;
}

/* The heap gives large blocks back by itself. */
void memory_trim(void) {
}
#endif
