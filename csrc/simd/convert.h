/* Vectors of `real` from and to narrower types in memory. Counts are as in `vec_load_part`. */
#pragma once

#include <string.h>

#include "generic/stored.h"
#include "simd/vec.h"

#define STORED_REAL BY_PRECISION(STORED_FLOAT, STORED_DOUBLE)

#define LANES_OF(type) __attribute__((vector_size(LANES * sizeof(type)), aligned(1), may_alias))
typedef uint8_t byte_lanes LANES_OF(uint8_t);
typedef uint16_t half_lanes LANES_OF(uint16_t);
typedef float float_lanes LANES_OF(float);
typedef int32_t word_lanes LANES_OF(int32_t);
typedef int64_t long_lanes LANES_OF(int64_t);

#if defined(__AVX2__)
/* F16C, in assembly because the intrinsics would need a flag for every file. */
INLINE float_lanes widen_halves(const half_lanes *from) {
    float_lanes x;
    __asm__("vcvtph2ps %1, %0" : "=v"(x) : "m"(*from));
    return x;
}

INLINE void narrow_to_halves(half_lanes *to, float_lanes x) {
    __asm__("vcvtps2ph $0, %1, %0" : "=m"(*to) : "v"(x));
}
#else
enum { HALF_REBIAS = (127 - 15) << 23 };

INLINE word_lanes pick_words(word_lanes mask, word_lanes yes, word_lanes no) {
    return (mask & yes) | (~mask & no);
}

INLINE float_lanes widen_halves(const half_lanes *from) {
    word_lanes bits = __builtin_convertvector(*from, word_lanes), size = bits & 0x7fff;
    word_lanes normal = (size << 13) + HALF_REBIAS + ((size >= 0x7c00) & HALF_REBIAS);
    float_lanes subnormal = __builtin_convertvector(size, float_lanes) * 0x1p-24f;
    word_lanes sign = (bits != size) & INT32_MIN;
    return (float_lanes)(sign | pick_words(size < 0x0400, (word_lanes)subnormal, normal));
}

/* To the nearest, with ties to even. */
INLINE void narrow_to_halves(half_lanes *to, float_lanes x) {
    word_lanes size = (word_lanes)x & INT32_MAX;
    word_lanes normal = (size - HALF_REBIAS + 0x0fff + (size >> 13 & 1)) >> 13;
    /* Beside one half, a float's last place is that of a subnormal float16. */
    word_lanes subnormal = (word_lanes)((float_lanes)size + 0.5f) - 0x3f000000;
    word_lanes special = 0x7c00 | ((size > 0x7f800000) & 0x0200);
    word_lanes bits = pick_words(size < 0x38800000, subnormal, normal);
    bits = pick_words(size >= 0x47800000, special, bits) | ((word_lanes)x >> 16 & 0x8000);
    *to = __builtin_convertvector(bits, half_lanes);
}
#endif

/* Copies fewer than LANES items of at most 4 bytes, without a call. */
INLINE void copy_few(void *to, const void *from, ptrdiff_t count, Storage storage) {
    size_t bytes = (size_t)(count * stored_size(storage)) % sizeof(float_lanes);
    UNROLLED for (size_t piece = sizeof(float_lanes) / 2; piece > 0; piece /= 2) {
        size_t done = bytes & ~(2 * piece - 1);
        if (bytes & piece)
            memcpy((char *)to + done, (const char *)from + done, piece);
    }
}

INLINE vec vec_load_bools(const byte_lanes *from) {
#if defined(__AVX512F__) && REAL_BITS == 32
    __m128i bytes = _mm_loadu_si128((const __m128i *)from);
    return _mm512_maskz_mov_ps(_mm_test_epi8_mask(bytes, bytes), vec_splat(1));
#elif defined(__AVX2__) && !defined(__AVX512F__) && REAL_BITS == 32
    ivec truth = (ivec)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i *)from)) != 0;
    return (vec)(truth & (ivec)vec_splat(1));
#else
    half_lanes truth = __builtin_convertvector((byte_lanes)(*from != 0) & 1, half_lanes);
    return __builtin_convertvector(__builtin_convertvector(truth, word_lanes), vec);
#endif
}

/* From element `at` on, of booleans or of floats that are no wider than `real`. */
INLINE vec vec_load_stored(Stored array, ptrdiff_t at, ptrdiff_t count) {
    if (array.storage == STORED_REAL)
        return vec_load_part((const real *)array.data + at, count);
    const void *from = (const char *)array.data + at * stored_size(array.storage);
    float_lanes part;
    if (__builtin_expect(count < LANES, 0)) {
        part = (float_lanes){0};
        copy_few(&part, from, count, array.storage);
        from = &part;
    }
    if (array.storage == STORED_BOOL)
        return vec_load_bools(from);
    if (array.storage == STORED_HALF)
        return __builtin_convertvector(widen_halves(from), vec);
    return __builtin_convertvector(*(const float_lanes *)from, vec);
}

/* To floats that are no wider than `real`, or whole numbers to int64. */
INLINE void vec_store_stored(Stored array, ptrdiff_t at, vec x, ptrdiff_t count) {
    if (array.storage == STORED_REAL) {
        vec_store_part((real *)array.data + at, x, count);
    } else if (array.storage == STORED_INT64 && count >= LANES) {
        *(long_lanes *)((int64_t *)array.data + at) = __builtin_convertvector(x, long_lanes);
    } else if (array.storage == STORED_INT64) {
        for (int i = 0; i < count; i++)
            ((int64_t *)array.data)[at + i] = (int64_t)x[i];
    } else {
        float_lanes narrow = __builtin_convertvector(x, float_lanes), part;
        void *to = (char *)array.data + at * stored_size(array.storage);
        void *whole = count < LANES ? &part : to;
        if (array.storage == STORED_HALF)
            narrow_to_halves(whole, narrow);
        else
            *(float_lanes *)whole = narrow;
        if (__builtin_expect(count < LANES, 0))
            copy_few(to, &part, count, array.storage);
    }
}
