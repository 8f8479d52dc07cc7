/* Turns the gate gradients of a chunk of steps into gradients of the input and the weights. */
#pragma once

#include "kernels/recurrent_plan.h"

/* What a crew shares while it runs a part of the batch. Each has a row for each row of a chunk. */
typedef struct {
    ptrdiff_t capacity, gate_stride, h_stride;
    real *d_from_x, *d_from_h; /* The gradients of the two products; one buffer except in a GRU. */
    real *d_projected;         /* The gradient of h, with a projection. */
    Packed x, h_before, unprojected; /* The products' inputs. A chunk makes them less deep. */
    _Alignas(CACHE_LINE) _Atomic ptrdiff_t next_task;
} ChunkBuffers;

enum { D_WEIGHT_IH, D_WEIGHT_HH, D_WEIGHT_HR, D_BIAS_IH, D_BIAS_HH, WEIGHT_GRADS };

/* One worker's view of a chunk. Its rows are those of `sequences`, turn after turn. */
typedef struct {
    const RecurrentBackward *call;
    ChunkBuffers *buffers;
    Crew crew;
    Range sequences, turns;
    ptrdiff_t rows;
    real *const *grads; /* The WEIGHT_GRADS of these sequences. Each may be NULL. */
    bool is_first;      /* It sets those gradients, and later chunks add to them. */
    Packed weight_ih;   /* If the input needs a gradient. */
    /* The worker's own. */
    ptrdiff_t *places; /* (capacity): where each row of the chunk lies in the batch. */
    real *strip;       /* STRIP_ROWS * scratch_stride(capacity) values */
    real *room;        /* For step_product. */
} Chunk;

static inline Packed as_deep_as(const Chunk *chunk, Packed inputs) {
    inputs.depth = chunk->rows;
    return inputs;
}

/* Packs this worker's share of `x` and `h_before`. */
#define chunk_prepare KERNEL(chunk_prepare)
void chunk_prepare(const Chunk *chunk);

/* Does parts of the products until none is left. The crew must have finished the chunk's steps. */
#define chunk_multiply KERNEL(chunk_multiply)
void chunk_multiply(const Chunk *chunk);
