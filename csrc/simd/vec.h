/* The vector type of the variant being compiled.
 *
 * `real` is float or double; `vec` holds LANES of them. C's operators work on vectors, also with
 * a `real` on one side, and comparisons give an `ivec` of 0 or -1. Pointers need no vector
 * alignment. Intrinsics appear in simd/ and nowhere else. */
#pragma once

#include <math.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__x86_64__)
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#if REAL_BITS == 32
typedef float real;
typedef int32_t lane_int;
typedef uint32_t lane_uint;
#define BY_PRECISION(single, twice) single
#else
typedef double real;
typedef int64_t lane_int;
typedef uint64_t lane_uint;
#define BY_PRECISION(single, twice) twice
#endif

#if defined(__AVX512F__)
#define VEC_BITS 512
#define VEC_REGISTERS 32
#define X86(name) BY_PRECISION(_mm512_##name##_ps, _mm512_##name##_pd)
#elif defined(__AVX2__)
#define VEC_BITS 256
#define VEC_REGISTERS 16
#define X86(name) BY_PRECISION(_mm256_##name##_ps, _mm256_##name##_pd)
#elif defined(__x86_64__)
#define VEC_BITS 128
#define VEC_REGISTERS 16
#define X86(name) BY_PRECISION(_mm_##name##_ps, _mm_##name##_pd)
#else
#define VEC_BITS 128
#define VEC_REGISTERS 32
#endif

#define LANES (VEC_BITS / REAL_BITS)

typedef real vec __attribute__((vector_size(VEC_BITS / 8)));
typedef lane_int ivec __attribute__((vector_size(VEC_BITS / 8)));
typedef lane_uint uvec __attribute__((vector_size(VEC_BITS / 8)));
typedef real loose_vec __attribute__((vector_size(VEC_BITS / 8), aligned(sizeof(real)), may_alias));

/* A COMPACT variant leaves inlining and unrolling to the compiler, but for the register tile. */
#if defined(COMPACT)
#define INLINE static inline
#else
#define INLINE static inline __attribute__((always_inline))
#endif

/* Before a loop with a constant count, so that arrays of vectors stay in registers. Clang's
 * plain `unroll` acts before inlining has made the count constant, which leaves them in memory. */
#if defined(COMPACT)
#define UNROLLED
#elif defined(__clang__)
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 32")
#endif

/* f(lane, x) for every lane, separated by commas. */
#define LANES_2(f, x) f(0, x), f(1, x)
#define LANES_4(f, x) LANES_2(f, x), f(2, x), f(3, x)
#define LANES_8(f, x) LANES_4(f, x), f(4, x), f(5, x), f(6, x), f(7, x)
#define LANES_16(f, x)                                                                             \
    LANES_8(f, x), f(8, x), f(9, x), f(10, x), f(11, x), f(12, x), f(13, x), f(14, x), f(15, x)
#if LANES == 16
#define EACH_LANE LANES_16
#elif LANES == 8
#define EACH_LANE LANES_8
#elif LANES == 4
#define EACH_LANE LANES_4
#else
#define EACH_LANE LANES_2
#endif

#define LANE_SAME(lane, x) (x)
#define LANE_PLUS(lane, x) ((lane) + (x))

INLINE vec vec_zero(void) {
    return (vec){0};
}

INLINE vec vec_splat(real x) {
    return (vec){EACH_LANE(LANE_SAME, x)};
}

/* 0, 1, 2 and so on. */
INLINE ivec lane_numbers(void) {
    return (ivec){EACH_LANE(LANE_PLUS, 0)};
}

INLINE vec vec_load(const real *from) {
    return *(const loose_vec *)from;
}

INLINE void vec_store(real *to, vec x) {
    *(loose_vec *)to = x;
}

/* Loads min(count, LANES) values and zeroes the other lanes; touches nothing beyond. count >= 0. */
INLINE vec vec_load_part(const real *from, ptrdiff_t count) {
    if (__builtin_expect(count >= LANES, 1))
        return vec_load(from);
#if defined(__AVX512F__)
    return X86(maskz_loadu)((1u << count) - 1, from);
#elif defined(__AVX2__)
    return X86(maskload)(from, (__m256i)(lane_numbers() < (lane_int)count));
#else
    vec x = vec_zero();
    UNROLLED for (int i = 0; i < LANES - 1; i++) {
        if (i < count)
            x[i] = from[i];
    }
    return x;
#endif
}

/* Stores the first min(count, LANES) lanes. count >= 0. */
INLINE void vec_store_part(real *to, vec x, ptrdiff_t count) {
    if (__builtin_expect(count >= LANES, 1)) {
        vec_store(to, x);
        return;
    }
#if defined(__AVX512F__)
    X86(mask_storeu)(to, (1u << count) - 1, x);
#elif defined(__AVX2__)
    /* In pieces, because AMD's cores take over ten cycles for a masked store. */
    const size_t bytes = (size_t)count * sizeof(real);
    char *at = (char *)to;
    __m128i rest = _mm256_castsi256_si128((__m256i)x);
    if (bytes & 16) {
        _mm_storeu_si128((__m128i *)at, rest);
        rest = _mm256_extracti128_si256((__m256i)x, 1);
    }
    if (bytes & 8) {
        _mm_storel_epi64((__m128i *)(at + (bytes & 16)), rest);
        rest = _mm_unpackhi_epi64(rest, rest);
    }
    if (bytes & 4)
        to[count - 1] = ((vec)_mm256_castsi128_si256(rest))[0];
#else
    UNROLLED for (int i = 0; i < LANES - 1; i++) {
        if (i < count)
            to[i] = x[i];
    }
#endif
}

/* sum + a * b, left in the register of `sum`. In an unrolled loop, GCC on x86 and Clang on Arm
 * would otherwise move sums from register to register, at an instruction each. */
INLINE vec vec_accumulate(vec sum, vec a, vec b) {
#if defined(__FMA__) && !defined(__clang__)
    __asm__ volatile("vfmadd231p" BY_PRECISION("s", "d") " %2, %1, %0"
                     : "+v"(sum)
                     : "v"(a), "v"(b));
    return sum;
#elif defined(__aarch64__) && defined(__clang__)
    __asm__ volatile(BY_PRECISION("fmla %0.4s, %1.4s, %2.4s", "fmla %0.2d, %1.2d, %2.2d")
                     : "+w"(sum)
                     : "w"(a), "w"(b));
    return sum;
#else
    return sum + a * b;
#endif
}

/* mask ? yes : no, lane by lane, where `mask` comes from a comparison. */
#define vec_select(mask, yes, no) select_bits((ivec)(mask), yes, no)
INLINE vec select_bits(ivec mask, vec yes, vec no) {
    return (vec)((mask & (ivec)yes) | (~mask & (ivec)no));
}

/* a > b ? a : b. A NaN on either side gives b, so vec_max(bound, x) keeps a NaN in x. */
INLINE vec vec_max(vec a, vec b) {
#if defined(X86)
    return X86(max)(a, b);
#else
    return vec_select(a > b, a, b);
#endif
}

/* a < b ? a : b, with NaN as in vec_max. */
INLINE vec vec_min(vec a, vec b) {
#if defined(X86)
    return X86(min)(a, b);
#else
    return vec_select(a < b, a, b);
#endif
}

INLINE ivec sign_bits(vec x) {
    return (ivec)x & (ivec)vec_splat((real)-0.0);
}

INLINE vec vec_abs(vec x) {
    return (vec)((ivec)x & ~(ivec)vec_splat((real)-0.0));
}

INLINE vec vec_sqrt(vec x) {
#if defined(X86)
    return X86(sqrt)(x);
#elif defined(__aarch64__)
    return BY_PRECISION((vec)vsqrtq_f32((float32x4_t)x), (vec)vsqrtq_f64((float64x2_t)x));
#else
    for (int i = 0; i < LANES; i++)
        x[i] = BY_PRECISION(sqrtf, sqrt)(x[i]);
    return x;
#endif
}

/* Lane i of the result is lane pick(i, x) of a followed by b. */
#if defined(__clang__)
#define VEC_SHUFFLE(a, b, pick, x) __builtin_shufflevector(a, b, EACH_LANE(pick, x))
#else
#define VEC_SHUFFLE(a, b, pick, x) __builtin_shuffle(a, b, (ivec){EACH_LANE(pick, x)})
#endif

/* step(span) for span = LANES / 2, LANES / 4, ... 1. */
#if LANES == 16
#define EACH_SPAN(step) step(8) step(4) step(2) step(1)
#elif LANES == 8
#define EACH_SPAN(step) step(4) step(2) step(1)
#elif LANES == 4
#define EACH_SPAN(step) step(2) step(1)
#else
#define EACH_SPAN(step) step(1)
#endif

#define LANE_PARTNER(lane, span) ((lane) ^ (span))
#define LANE_LOW(lane, span) ((lane) & (span) ? (lane) - (span) + LANES : (lane))
#define LANE_HIGH(lane, span) ((lane) & (span) ? (lane) + LANES : (lane) + (span))

INLINE real vec_sum(vec x) {
#define FOLD(span) x += VEC_SHUFFLE(x, x, LANE_PARTNER, span);
    EACH_SPAN(FOLD)
#undef FOLD
    return x[0];
}

/* The largest lane. A NaN may be lost. */
INLINE real vec_largest(vec x) {
#define FOLD(span) x = vec_max(x, VEC_SHUFFLE(x, x, LANE_PARTNER, span));
    EACH_SPAN(FOLD)
#undef FOLD
    return x[0];
}

/* Transposes a square of LANES vectors, by swapping ever smaller off-diagonal blocks. */
INLINE void vec_transpose(vec rows[LANES]) {
#define SWAP_BLOCKS(span)                                                                          \
    UNROLLED for (int pair = 0; pair < LANES / 2; pair++) {                                        \
        int top = pair / span * 2 * span + pair % span;                                            \
        vec a = rows[top], b = rows[top + span];                                                   \
        rows[top] = VEC_SHUFFLE(a, b, LANE_LOW, span);                                             \
        rows[top + span] = VEC_SHUFFLE(a, b, LANE_HIGH, span);                                     \
    }
    EACH_SPAN(SWAP_BLOCKS)
#undef SWAP_BLOCKS
}

/* Starts loading a cache line into the first or the second cache level. Any address is safe. */
INLINE void prefetch_near(const void *address) {
    __builtin_prefetch(address, 0, 3);
}

INLINE void prefetch_far(const void *address) {
    __builtin_prefetch(address, 0, 2);
}

/* prefetch_far of base + n * step, for a constant n. Left to itself, GCC computes such addresses
 * with extra instructions. */
INLINE void prefetch_far_nth(uintptr_t base, uintptr_t step, int n) {
#if defined(__x86_64__)
    if (n == 0)
        __asm__ volatile("prefetcht1 (%0)" : : "r"(base));
    else if (n == 2)
        __asm__ volatile("prefetcht1 (%0,%1,2)" : : "r"(base), "r"(step));
    else
        __asm__ volatile("prefetcht1 (%0,%1)" : : "r"(base), "r"((uintptr_t)n * step));
#else
    prefetch_far((const void *)(base + (uintptr_t)n * step));
#endif
}
