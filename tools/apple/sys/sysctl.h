/* Stands in for Apple's calls on Linux, as on a chip with 4 performance cores and 4 others. */
#pragma once

#include <stdint.h>
#include <string.h>

int getpid(void), gettid(void);

static inline int pthread_main_np(void) {
    return gettid() == getpid();
}

static inline int sysctlbyname(const char *name, void *value, size_t *size, void *new, size_t n) {
    static const struct {
        const char *name;
        int32_t value;
    } known[] = {{"hw.activecpu", 8},
                 {"hw.perflevel0.logicalcpu", 4},
                 {"hw.perflevel0.cpusperl2", 4},
                 {"hw.perflevel0.l2cachesize", 12 << 20}};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(name, known[i].name) == 0 && *size >= sizeof(int32_t) && !new && !n) {
            memcpy(value, &known[i].value, *size = sizeof(int32_t));
            return 0;
        }
    return -1;
}
