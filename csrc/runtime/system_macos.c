/* macOS has no affinity, no quotas and no huge pages on Arm, and does not tell how long a thread
 * has queued. */
#include "runtime/system.h"

#if defined(SYSTEM_MACOS)
#include <malloc/malloc.h>
#include <sys/sysctl.h>

/* An integer of 32 or 64 bits, or 0 if the system has no such name. The low bytes come first. */
static int64_t number_named(const char *name) {
    int64_t number = 0;
    size_t size = sizeof number;
    return sysctlbyname(name, &number, &size, NULL, 0) == 0 ? number : 0;
}

bool thread_is_main(void) {
    return pthread_main_np() != 0;
}

int64_t thread_id(void) {
    return 0;
}

int64_t thread_queued_time(int64_t id) {
    (void)id;
    return 0;
}

/* Level 0 has the performance cores. A team with equal shares would wait for the others. */
int system_cores(void) {
    const int64_t fast = number_named("hw.perflevel0.logicalcpu");
    return (int)(fast > 0 ? fast : number_named("hw.activecpu"));
}

ptrdiff_t system_l2_bytes(void) {
    const int64_t sharers = number_named("hw.perflevel0.cpusperl2");
    return sharers > 0 ? number_named("hw.perflevel0.l2cachesize") / sharers
                       : number_named("hw.l2cachesize");
}

void memory_prefer_huge_pages(void *memory, size_t bytes) {
    (void)memory, (void)bytes;
}

void memory_trim(void) {
    malloc_zone_pressure_relief(NULL, 0);
}
#endif
