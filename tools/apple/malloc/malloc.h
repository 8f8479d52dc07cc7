/* Stands in for Apple's header on Linux. */
#pragma once

#include <malloc.h>

static inline size_t malloc_zone_pressure_relief(void *zone, size_t goal) {
    return zone ? 0 : (size_t)malloc_trim(goal);
}
