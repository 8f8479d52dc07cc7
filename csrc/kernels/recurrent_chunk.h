/* Turns the gate gradients of a chunk of steps into gradients of the input and the weights. */
#pragma once

#include "kernels/recurrent_plan.h"
#include "kernels/step_product.h"

/* What the team shares during one backward call. Each buffer has a row for each row of a chunk. */
typedef struct {
    const RecurrentBackward *call;
    ptrdiff_t capacity, gate_stride, h_stride;
    real *d_from_x, *d_from_h; /* The gradients of the two products; one buffer except in a GRU. */
    real *d_projected;         /* The gradient of h, with a projection. */
    real *x, *h_before, *unprojected; /* The products' inputs, in panels as deep as the chunk. */
    real *weight_ih;                  /* In panels, if the input needs a gradient. */
    _Alignas(CACHE_LINE) _Atomic ptrdiff_t next_task;
} ChunkBuffers;

typedef struct {
    Range turns, rows;
    bool is_first; /* It sets the weight gradients, and later chunks add to them. */
} Chunk;

/* Copies columns `cols` of a row into row `k` of packed panels. `cols` starts at a whole vector,
 * and `values` at `cols.begin`. */
static inline void pack_row(real *panels, ptrdiff_t depth, ptrdiff_t k, const real *values,
                            Range cols) {
    for (ptrdiff_t j = cols.begin; j < cols.end; j += LANES, values += LANES)
        vec_store(panels + (j / TILE_COLS * depth + k) * TILE_COLS + j % TILE_COLS,
                  vec_load_part(values, cols.end - j));
}

/* Gate columns that are transposed together, to be the rows of a weight gradient. */
enum { STRIP_COLS = 8 * TILE_ROWS };

/* Packs this worker's share of `x` and `h_before`, and for the first chunk of `weight_ih`. */
#define chunk_prepare KERNEL(chunk_prepare)
void chunk_prepare(ChunkBuffers *buffers, const Chunk *chunk, Worker worker);

/* Does parts of the products until none is left. All workers must have finished the chunk's steps.
 * `strip` is the worker's own, of STRIP_COLS * scratch_stride(capacity) values. */
#define chunk_multiply KERNEL(chunk_multiply)
void chunk_multiply(ChunkBuffers *buffers, const Chunk *chunk, real *strip);
