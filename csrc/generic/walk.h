/* A threaded walk over arrays of one shape and any strides, a block of rows at a time. */
#pragma once

#include "runtime/pool.h"

enum { WALK_AXES = 64, WALK_ARRAYS = 4 };

/* Axis 0 is the innermost. Strides are in bytes, and zero where an array is broadcast. */
typedef struct {
    int axes, arrays;
    ptrdiff_t shape[WALK_AXES];
    ptrdiff_t strides[WALK_AXES][WALK_ARRAYS];
    char *data[WALK_ARRAYS];
} Walk;

/* Element (i, j) of array k is at data[k] + i * row_stride[k] + j * col_stride[k]. */
typedef struct {
    ptrdiff_t rows, cols;
    char *data[WALK_ARRAYS];
    const ptrdiff_t *row_stride, *col_stride;
    const void *context;
} Block;

typedef void (*BlockJob)(const Block *block);

/* Drops axes of size one, merges those that every array steps through evenly, and leaves at
 * least two. The order of the elements stays the same. */
void walk_simplify(Walk *walk);

/* Covers a simplified walk with blocks, on as many threads as get `grain` elements each. */
void walk_blocks(const Walk *walk, ptrdiff_t grain, BlockJob job, const void *context);
