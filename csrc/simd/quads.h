/* Vectors whose lanes each hold four 8-bit weights, and their exact products.
 *
 * As in pairs.h they have the type `vec`, sums are 32-bit integers that wrap around, and only
 * float32 variants make use of them. runtime/byte_dot.h says when `quads_accumulate` may run. */
#pragma once

#include "runtime/byte_dot.h"
#include "simd/convert.h"
#include "simd/pairs.h"

#if defined(__aarch64__) || VEC_BITS == 512 || (VEC_BITS == 256 && BUILDS_AVX_VNNI)
#define HAS_QUAD_PRODUCT 1
#else
#define HAS_QUAD_PRODUCT 0
#endif

typedef int16_t short_vec __attribute__((vector_size(VEC_BITS / 8)));
typedef uint16_t ushort_vec __attribute__((vector_size(VEC_BITS / 8)));

/* Adds the four products of each lane's signed bytes in `a` and `weights`, which on x86 are
 * unsigned. */
INLINE vec quads_accumulate(vec sum, vec a, vec weights) {
#if defined(__aarch64__)
    __asm__ volatile(".arch armv8.2-a+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
                     : "+w"(sum)
                     : "w"(weights), "w"(a));
#elif VEC_BITS == 512
    __asm__ volatile("vpdpbusd %1, %2, %0" : "+v"(sum) : "v"(a), "v"(weights));
#elif HAS_QUAD_PRODUCT
    __asm__ volatile("%{vex%} vpdpbusd %1, %2, %0" : "+x"(sum) : "x"(a), "x"(weights));
#else
    (void)a, (void)weights;
#endif
    return sum;
}

/* The even or the odd bytes as pairs of 16-bit numbers, in which no product can saturate. */
INLINE vec widen_quads(vec weights, bool odd) {
#if defined(__x86_64__)
    /* A constant would be kept in a register, which the sums need. */
    static const volatile uvec even_bytes = {EACH_LANE(LANE_SAME, 0x00ff00ff)};
    return odd ? (vec)((ushort_vec)weights >> 8) : (vec)((uvec)weights & even_bytes);
#else
    return (vec)((odd ? (short_vec)weights : (short_vec)((ushort_vec)weights << 8)) >> 8);
#endif
}

/* `pairs_accumulate_row` for integers, with no instruction beyond the variant's own. */
INLINE void words_accumulate_row(vec *sums, vec a, const vec *b, int count) {
    if (PAIRS_ON_AVX2) {
        pairs_accumulate_row(NARROW_INT16, sums, a, b, count);
        return;
    }
    UNROLLED for (int v = 0; v < count; v++) {
#if VEC_BITS == 512
        vec product = (vec)_mm512_madd_epi16((__m512i)a, (__m512i)b[v]);
        __asm__ volatile("vpaddd %1, %0, %0" : "+v"(sums[v]) : "v"(product));
#elif defined(__x86_64__) && VEC_BITS == 128
        sums[v] = (vec)((uvec)sums[v] + (uvec)_mm_madd_epi16((__m128i)a, (__m128i)b[v]));
#elif defined(__aarch64__)
        const int16x8_t x = (int16x8_t)a, y = (int16x8_t)b[v];
        sums[v] =
            (vec)((uvec)sums[v] + (uvec)vpaddq_s32(vmull_s16(vget_low_s16(x), vget_low_s16(y)),
                                                   vmull_high_s16(x, y)));
#else
        sums[v] = (vec)((uvec)sums[v] + (uvec)pairs_accumulate(NARROW_INT16, vec_zero(), a, b[v]));
#endif
    }
}

/* `x` as it stands, so that a product is rounded before the next sum with or without FMA. */
INLINE vec vec_unfused(vec x) {
#if defined(__x86_64__)
    __asm__("" : "+v"(x));
#elif defined(__aarch64__)
    __asm__("" : "+w"(x));
#else
    __asm__("" : "+m"(x));
#endif
    return x;
}

/* The nearest integers, ties to even, to numbers below 2^22. */
INLINE ivec nearest_integers(vec x) {
    const vec rounder = vec_splat(0x1.8p23f);
    return (ivec)(vec_unfused(x) + rounder) - (ivec)rounder;
}

/* Stores numbers that fit 16 bits. */
INLINE void store_words(int16_t *to, ivec x) {
#if PAIRS_ON_AVX2
    const __m256i all = (__m256i)x;
    _mm_storeu_si128((__m128i *)to, _mm_packs_epi32(_mm256_castsi256_si128(all),
                                                    _mm256_extracti128_si256(all, 1)));
#else
    *(half_lanes *)to = __builtin_convertvector(x, half_lanes);
#endif
}

/* Stores the lowest byte of each number. */
INLINE void store_low_bytes(int8_t *to, ivec x) {
#if PAIRS_ON_AVX2
    _Alignas(16) int16_t words[LANES];
    store_words(words, x & 0xff);
    const __m128i all = _mm_load_si128((const __m128i *)words);
    _mm_storel_epi64((__m128i *)to, _mm_packus_epi16(all, all));
#else
    *(byte_lanes *)to = __builtin_convertvector(x, byte_lanes);
#endif
}

INLINE vec widen_bfloat16(const half_lanes *from) {
#if PAIRS_ON_AVX512
    return (vec)((uvec)_mm512_cvtepu16_epi32((__m256i)*from) << 16);
#elif PAIRS_ON_AVX2
    return (vec)((uvec)_mm256_cvtepu16_epi32((__m128i)*from) << 16);
#else
    return (vec)(__builtin_convertvector(*from, uvec) << 16);
#endif
}
