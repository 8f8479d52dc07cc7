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
