/* What an x86-64 processor offers, of those features whose registers the system saves. The
 * compilers' own tests need a library that Windows lacks. */
#pragma once

#include <stdbool.h>

typedef struct {
    bool avx2;   /* With FMA and F16C. */
    bool avx512; /* F, DQ, BW and VL. */
    bool avx_vnni, avx512_vnni, avx512_bf16;
    bool is_amd;
    bool is_since_skylake_or_zen3;
} X86;

/* All false on other processors. */
const X86 *x86(void);
