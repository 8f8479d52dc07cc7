/* Random numbers as a hash of their position, so that any thread can make any of them, in any
 * order and again later. They are the same on every instruction set and in both precisions. */
#pragma once

#include "simd/vec.h"

typedef uint32_t words __attribute__((vector_size(LANES * sizeof(uint32_t))));

/* One of the 2^64 streams of a key. Each holds 2^32 words. */
typedef struct {
    uint32_t offset, salt;
} RandomStream;

/* The mixing function is SplitMix64's. */
INLINE RandomStream random_stream(uint64_t key, uint64_t number) {
    uint64_t bits = key + number * 0x9e3779b97f4a7c15u;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9u;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebu;
    bits ^= bits >> 31;
    return (RandomStream){(uint32_t)bits, (uint32_t)(bits >> 32)};
}

/* LANES words of a stream, from `position` on. The salt enters between the two rounds, so streams
 * whose offsets happen to be close are not shifted copies of each other. */
INLINE words random_words(RandomStream stream, ptrdiff_t position) {
    words bits = (words){EACH_LANE(LANE_PLUS, 0u)} + (stream.offset + (uint32_t)position);
    bits = (bits ^ bits >> 16) * 0x21f0aaadu + stream.salt;
    bits = (bits ^ bits >> 15) * 0x735a2d97u;
    return bits ^ bits >> 15;
}

/* The bound below which a word falls with the given probability, from 0 to 1. */
INLINE uint32_t word_bound(double probability) {
    return probability < 1 ? (uint32_t)(probability * 0x1p32) : UINT32_MAX;
}

/* A mask for vec_select: the lanes whose word is below the bound. */
INLINE ivec random_hits(RandomStream stream, ptrdiff_t position, uint32_t bound) {
    return __builtin_convertvector(random_words(stream, position) < bound, ivec);
}
