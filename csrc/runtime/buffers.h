/* A capped cache of 64-byte-aligned buffers, for results and scratch memory.
 *
 * Writing to fresh pages is several times slower than writing to used ones, and a training loop
 * asks for the same sizes at every step. All functions are thread-safe. */
#pragma once

#include <stddef.h>

/* Returns uninitialised memory, or NULL if there is none even after emptying the cache. */
void *buffer_take(size_t bytes);

/* Hands back a buffer from `buffer_take`. NULL is ignored. */
void buffer_give(void *buffer);

size_t buffer_capacity(const void *buffer);

/* The bytes held for reuse, and the most that may be held. Lowering the limit frees the excess. */
size_t buffer_cache_bytes(void);
size_t buffer_cache_limit(void);
void buffer_cache_set_limit(size_t bytes);
