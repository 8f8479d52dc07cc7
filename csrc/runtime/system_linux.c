#define _GNU_SOURCE
#include "runtime/system.h"

#if defined(SYSTEM_LINUX)
#include <inttypes.h>
#include <malloc.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/quota.h"
#include "runtime/sizes.h"

int64_t thread_id(void) {
    return syscall(SYS_gettid);
}

bool thread_is_main(void) {
    return thread_id() == getpid();
}

int64_t thread_queued_time(int64_t id) {
    char path[64];
    int64_t queued;
    snprintf(path, sizeof path, "/proc/self/task/%" PRId64 "/schedstat", id);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    if (fscanf(file, "%*s %" SCNd64, &queued) != 1)
        queued = 0;
    fclose(file);
    return queued;
}

int system_cores(void) {
    cpu_set_t mask;
    const bool has_mask = sched_getaffinity(getpid(), sizeof mask, &mask) == 0;
    const ptrdiff_t cores = has_mask ? CPU_COUNT(&mask) : sysconf(_SC_NPROCESSORS_ONLN);
    return (int)min_size(cores, quota_cores(""));
}

ptrdiff_t system_l2_bytes(void) {
#if defined(_SC_LEVEL2_CACHE_SIZE)
    return sysconf(_SC_LEVEL2_CACHE_SIZE);
#else
    return 0;
#endif
}

void memory_prefer_huge_pages(void *memory, size_t bytes) {
    /* On Arm, pages may have 16 or 64 KiB. */
    const size_t page = (size_t)sysconf(_SC_PAGESIZE), to_page = page - (uintptr_t)memory % page;
    madvise((char *)memory + to_page, bytes - to_page, MADV_HUGEPAGE);
}

/* glibc keeps freed blocks of up to 32 MiB unless it is told not to. */
void memory_trim(void) {
#if defined(__GLIBC__)
    malloc_trim(0);
#endif
}
#endif
