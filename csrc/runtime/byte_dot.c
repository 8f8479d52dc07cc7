#include "runtime/byte_dot.h"

#if defined(X86_VARIANTS)
#include <cpuid.h>

bool has_byte_dot(Isa isa) {
    if (isa == ISA_AVX512)
        return __builtin_cpu_supports("avx512vnni");
    enum { AVX_VNNI = 1 << 4 };
    unsigned a, b, c, d;
    return BUILDS_AVX_VNNI && isa == ISA_AVX2 && __get_cpuid_count(7, 1, &a, &b, &c, &d) &&
           (a & AVX_VNNI);
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>

bool has_byte_dot(__attribute__((unused)) Isa isa) {
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP;
}
#else
bool has_byte_dot(__attribute__((unused)) Isa isa) {
#if defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    return true;
#else
    return false;
#endif
}
#endif
