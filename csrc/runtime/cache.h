/* The upkeep of the buffer cache, for the pool and the binding. Kernels need only buffers.h. */
#pragma once

#include <stddef.h>

/* Lets a worker keep its scratch buffers where it needs no lock to find them. */
void cache_open_shelf(int rank);

/* Frees the buffers that have stayed idle. It is due after every so many kernels. */
enum { KERNELS_PER_SWEEP = 256 };
void cache_sweep(void);

/* Gives all idle buffers back to the system. */
void cache_empty(void);

/* In bytes. What workers keep counts as cached, also while a kernel works in it. */
typedef struct {
    size_t used, peak_used, cached, limit;
} CacheSizes;
CacheSizes cache_sizes(void);

/* Lowering the limit frees the excess. */
void cache_set_limit(size_t bytes);
