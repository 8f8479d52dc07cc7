#include "runtime/cpu.h"

#include <stdatomic.h>

#include "runtime/sizes.h"
#include "runtime/system.h"
#include "runtime/x86.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static _Atomic Isa active = ISA_BASELINE;

const char *isa_name(Isa isa) {
    static const char *const names[ISA_COUNT] = {"baseline", "avx2", "avx512"};
    return names[isa];
}

bool isa_supported(Isa isa) {
#if defined(X86_VARIANTS)
    if (isa != ISA_BASELINE)
        return isa == ISA_AVX2 ? x86()->avx2 : x86()->avx512;
#endif
    return isa == ISA_BASELINE;
}

Isa isa_active(void) {
    return atomic_load_explicit(&active, memory_order_relaxed);
}

void isa_select(Isa isa) {
    atomic_store(&active, isa);
}

int usable_cores(void) {
    return (int)max_size(system_cores(), 1);
}

ptrdiff_t l2_cache_bytes(void) {
    /* Asking costs a trap to the hypervisor on virtual machines, so ask once. */
    static _Atomic ptrdiff_t known;
    ptrdiff_t bytes = atomic_load_explicit(&known, memory_order_relaxed);
    if (bytes == 0) {
        bytes = system_l2_bytes();
        if (bytes < (256 << 10) || bytes > (4 << 20))
            bytes = 1 << 20;
        atomic_store_explicit(&known, bytes, memory_order_relaxed);
    }
    return bytes;
}

#if defined(__x86_64__)
enum { FLUSH_BITS = 0x8040 }; /* Flush to zero; denormals are zero. */

FloatMode float_mode_get(void) {
    return _mm_getcsr();
}

void float_mode_set(FloatMode mode) {
    _mm_setcsr((unsigned)mode);
}
#elif defined(__aarch64__)
enum { FLUSH_BITS = 1 << 24 };

FloatMode float_mode_get(void) {
    FloatMode mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

void float_mode_set(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}
#else
enum { FLUSH_BITS = 0 };

FloatMode float_mode_get(void) {
    return 0;
}

void float_mode_set(FloatMode mode) {
    (void)mode;
}
#endif

FloatMode flush_subnormals(void) {
    FloatMode previous = float_mode_get();
    float_mode_set(previous | FLUSH_BITS);
    return previous;
}
