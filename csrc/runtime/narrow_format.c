#include "runtime/narrow_format.h"

#include <stdatomic.h>

static _Atomic NarrowFormat requested = NARROW_NONE;

void narrow_request(NarrowFormat format) {
    atomic_store(&requested, format);
}

#if defined(X86_VARIANTS)
static bool runs_on_avx512(NarrowFormat format) {
    return format == NARROW_BFLOAT16 ? __builtin_cpu_supports("avx512bf16")
                                     : __builtin_cpu_supports("avx512vnni");
}

/* A table and not a trial run, so that one machine always gives the same numbers. */
static NarrowFormat fastest_on(Isa isa) {
    /* Intel's cores issue the bfloat16 instruction at most half as often as a multiply-add. */
    if (isa == ISA_AVX512)
        return runs_on_avx512(NARROW_BFLOAT16) && __builtin_cpu_is("amd") ? NARROW_BFLOAT16
               : runs_on_avx512(NARROW_INT16)                             ? NARROW_INT16
                                                                          : NARROW_NONE;
    /* Before Skylake and Zen 3, one unit multiplies integers where two multiply floats. */
    bool one_unit = __builtin_cpu_is("haswell") || __builtin_cpu_is("broadwell") ||
                    __builtin_cpu_is("amdfam15h") || __builtin_cpu_is("amdfam17h");
    bool known = __builtin_cpu_is("intel") || __builtin_cpu_is("amd");
    return isa == ISA_AVX2 && known && !one_unit ? NARROW_INT16 : NARROW_NONE;
}
#else
static bool runs_on_avx512(__attribute__((unused)) NarrowFormat format) {
    return false;
}

static NarrowFormat fastest_on(__attribute__((unused)) Isa isa) {
    return NARROW_NONE;
}
#endif

NarrowFormat narrow_format_on(Isa isa) {
    NarrowFormat format = atomic_load_explicit(&requested, memory_order_relaxed);
    if (format == NARROW_FASTEST)
        return fastest_on(isa);
    return isa != ISA_AVX512 || runs_on_avx512(format) ? format : NARROW_NONE;
}
