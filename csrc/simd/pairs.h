/* Vectors whose lanes each hold two 16-bit numbers, the first in the low half.
 *
 * They have the type `vec` and lie in memory as `real`s, so that they are loaded, broadcast and
 * transposed like any other. Only float32 variants make use of them.
 *
 * The instructions that plain AVX-512 lacks are written as assembly, so that they need no variant
 * of their own. runtime/narrow_format.h says when they may run. */
#pragma once

#include "runtime/narrow_format.h"
#include "simd/vec.h"

#define PAIRS_ON_AVX512 (VEC_BITS == 512 && REAL_BITS == 32)
#define PAIRS_ON_AVX2 (VEC_BITS == 256 && REAL_BITS == 32)

/* A macro, so that float64 variants drop what it guards at any level of optimization. */
#define IS_NARROW(format) (REAL_BITS == 32 && (format) != NARROW_NONE)

/* The format that this variant's products may use now. A kernel asks once. */
INLINE NarrowFormat narrow_format(void) {
    Isa isa = VEC_BITS == 512 ? ISA_AVX512 : VEC_BITS == 256 ? ISA_AVX2 : ISA_BASELINE;
    return REAL_BITS == 32 ? narrow_format_on(isa) : NARROW_NONE;
}

#define LANE_EVEN_OR_ODD(lane, odd) (2 * (lane) + (odd))

/* Rounds to the nearest bfloat16, ties to even, and leaves it in the high half. NaN stays NaN. */
INLINE uvec rounded_to_bfloat16(vec x) {
    uvec bits = (uvec)x, nearest = bits + 0x7fff + (bits >> 16 & 1);
    return (uvec)vec_select(x != x, (vec)(bits | 0x400000), (vec)nearest);
}

/* Rounds to the nearest whole number, and leaves it in the low half. */
INLINE uvec rounded_to_int16(vec x) {
    return (uvec)(x + (real)0x1.8p23);
}

#if PAIRS_ON_AVX512
INLINE vec bfloat16_run(vec first, vec second) {
    vec run;
    __asm__ volatile("vcvtne2ps2bf16 %1, %2, %0" : "=v"(run) : "v"(first), "v"(second));
    return run;
}
#endif

/* Pairs each lane of `first` with that of `second`. Integers must be within 16 bits. */
INLINE vec pair_lanes(NarrowFormat format, vec first, vec second) {
    if (format == NARROW_INT16)
        return (vec)((rounded_to_int16(first) & 0xffff) | rounded_to_int16(second) << 16);
#if PAIRS_ON_AVX512
    ivec places = lane_numbers() | (lane_numbers() + LANES) << 16;
    return (vec)_mm512_permutexvar_epi16((__m512i)places, (__m512i)bfloat16_run(first, second));
#else
    return (vec)(rounded_to_bfloat16(first) >> 16 | (rounded_to_bfloat16(second) & 0xffff0000));
#endif
}

/* Pairs the neighbours in a run of two vectors. */
INLINE vec pair_neighbours(NarrowFormat format, vec first, vec second) {
#if PAIRS_ON_AVX512
    if (format == NARROW_BFLOAT16)
        return bfloat16_run(first, second);
#elif PAIRS_ON_AVX2
    if (format == NARROW_INT16)
        return (vec)_mm256_permute4x64_epi64(
            _mm256_packs_epi32(_mm256_cvtps_epi32(first), _mm256_cvtps_epi32(second)), 0xd8);
#endif
    return pair_lanes(format, VEC_SHUFFLE(first, second, LANE_EVEN_OR_ODD, 0),
                      VEC_SHUFFLE(first, second, LANE_EVEN_OR_ODD, 1));
}

/* Adds both products of each lane's pairs to `sum`, which for integers holds 32-bit integers. */
INLINE vec pairs_accumulate(NarrowFormat format, vec sum, vec a, vec b) {
#if PAIRS_ON_AVX512
    if (format == NARROW_BFLOAT16)
        __asm__ volatile("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    else
        __asm__ volatile("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
    return sum;
#else
    const uvec x = (uvec)a, y = (uvec)b;
    if (format == NARROW_BFLOAT16)
        return sum + (vec)(x & 0xffff0000) * (vec)(y & 0xffff0000) +
               (vec)(x << 16) * (vec)(y << 16);
    ivec firsts = ((ivec)(x << 16) >> 16) * ((ivec)(y << 16) >> 16);
    return (vec)((ivec)sum + firsts + ((ivec)x >> 16) * ((ivec)y >> 16));
#endif
}

/* The same for `count` neighbouring sums that share `a`. */
INLINE void pairs_accumulate_row(NarrowFormat format, vec *sums, vec a, const vec *b, int count) {
#if PAIRS_ON_AVX2
    /* The second product overwrites `a`, since a full tile leaves just one register spare. Both
     * products come before both sums, which is 8% faster on Zen 3. */
    if (format == NARROW_INT16) {
        vec product;
        if (count == 2)
            __asm__ volatile("vpmaddwd %4, %2, %3\n\tvpmaddwd %5, %2, %2\n\t"
                             "vpaddd %3, %0, %0\n\tvpaddd %2, %1, %1"
                             : "+x"(sums[0]), "+x"(sums[1]), "+x"(a), "=&x"(product)
                             : "x"(b[0]), "x"(b[1]));
        else
            sums[0] = (vec)((ivec)sums[0] + (ivec)_mm256_madd_epi16((__m256i)a, (__m256i)b[0]));
        return;
    }
#endif
    UNROLLED for (int v = 0; v < count; v++) {
        sums[v] = pairs_accumulate(format, sums[v], a, b[v]);
    }
}

INLINE vec integer_sums_as_reals(vec sums) {
    return __builtin_convertvector((ivec)sums, vec);
}
