/* What the processor offers: instruction sets, cores, cache and floating-point modes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef enum { ISA_BASELINE, ISA_AVX2, ISA_AVX512, ISA_COUNT } Isa;

enum { CACHE_LINE = 64 };

const char *isa_name(Isa isa);
bool isa_supported(Isa isa);

/* The instruction set that kernels run on. `isa_select` takes a supported one. */
Isa isa_active(void);
void isa_select(Isa isa);

/* The least of this process's affinity mask and its cgroup quota; at least 1. */
int usable_cores(void);

/* One core's second-level cache. It steers blocking, but never the order of a sum. */
ptrdiff_t l2_cache_bytes(void);

/* The calling thread's floating-point control register. */
typedef uint64_t FloatMode;
FloatMode float_mode_get(void);
void float_mode_set(FloatMode mode);

/* Treats subnormal numbers, which are slow, as zero. Returns the mode to restore. */
FloatMode flush_subnormals(void);
