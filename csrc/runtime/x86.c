#include "runtime/x86.h"

static X86 found;

const X86 *x86(void) {
    return &found;
}

#if defined(__x86_64__)
#include <cpuid.h>

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, ZEN3_FAMILY = 0x19, AVX_VNNI = 1 << 4 };

typedef struct {
    unsigned a, b, c, d;
} Leaf;

/* Zeros for a leaf that the processor lacks. */
static Leaf leaf(unsigned number, unsigned part) {
    Leaf answer = {0};
    __get_cpuid_count(number, part, &answer.a, &answer.b, &answer.c, &answer.d);
    return answer;
}

static bool has_all(unsigned bits, unsigned wanted) {
    return (bits & wanted) == wanted;
}

/* Once, since each question costs a trap to the hypervisor on a virtual machine. */
__attribute__((constructor)) static void ask_processor(void) {
    const Leaf maker = leaf(0, 0), basic = leaf(1, 0), extended = leaf(7, 0);
    unsigned saved = 0;
    if (basic.c & bit_OSXSAVE)
        __asm__("xgetbv" : "=a"(saved) : "c"(0) : "edx");
    found.avx2 = has_all(saved, SAVES_YMM) && has_all(basic.c, bit_AVX | bit_FMA | bit_F16C) &&
                 (extended.b & bit_AVX2);
    found.avx512 = found.avx2 && has_all(saved, SAVES_ZMM) &&
                   has_all(extended.b, bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL);
    found.avx_vnni = found.avx2 && extended.a >= 1 && (leaf(7, 1).a & AVX_VNNI);
    found.avx512_vnni = found.avx512 && (extended.c & bit_AVX512VNNI);
    found.avx512_bf16 = found.avx512 && extended.a >= 1 && (leaf(7, 1).a & bit_AVX512BF16);
    found.is_amd = maker.b == signature_AMD_ebx;
    const unsigned family = (basic.a >> 8 & 0xf) + (basic.a >> 20 & 0xff);
    /* Of Intel's cores, Skylake was the first with this instruction. */
    found.is_since_skylake_or_zen3 =
        found.is_amd ? family >= ZEN3_FAMILY
                     : maker.b == signature_INTEL_ebx && (extended.b & bit_CLFLUSHOPT);
}
#endif
