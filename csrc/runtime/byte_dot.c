#include "runtime/byte_dot.h"

#include "runtime/x86.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

bool has_byte_dot(Isa isa) {
#if defined(__ARM_FEATURE_DOTPROD)
    return isa == ISA_BASELINE;
#elif defined(__aarch64__) && defined(__linux__)
    return isa == ISA_BASELINE && (getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
    return isa == ISA_AVX512 ? x86()->avx512_vnni
                             : isa == ISA_AVX2 && BUILDS_AVX_VNNI && x86()->avx_vnni;
#endif
}
