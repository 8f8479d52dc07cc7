#include "runtime/narrow_format.h"

#include <stdatomic.h>

#include "runtime/x86.h"

static _Atomic NarrowFormat requested = NARROW_NONE;

void narrow_request(NarrowFormat format) {
    atomic_store(&requested, format);
}

static bool runs_on_avx512(NarrowFormat format) {
    return format == NARROW_BFLOAT16 ? x86()->avx512_bf16 : x86()->avx512_vnni;
}

/* A table and not a trial run, so that one machine always gives the same numbers. */
static NarrowFormat fastest_on(Isa isa) {
    /* Intel's cores issue the bfloat16 instruction at most half as often as a multiply-add. */
    if (isa == ISA_AVX512)
        return runs_on_avx512(NARROW_BFLOAT16) && x86()->is_amd ? NARROW_BFLOAT16
               : runs_on_avx512(NARROW_INT16)                   ? NARROW_INT16
                                                                : NARROW_NONE;
    /* In older cores, one unit multiplies integers where two multiply floats. */
    return isa == ISA_AVX2 && x86()->is_since_skylake_or_zen3 ? NARROW_INT16 : NARROW_NONE;
}

NarrowFormat narrow_format_on(Isa isa) {
    NarrowFormat format = atomic_load_explicit(&requested, memory_order_relaxed);
    if (format == NARROW_FASTEST)
        return fastest_on(isa);
    return isa != ISA_AVX512 || runs_on_avx512(format) ? format : NARROW_NONE;
}
