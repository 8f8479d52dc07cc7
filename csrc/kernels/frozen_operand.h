/* A block of rows, in the form in which it meets a frozen matrix. */
#pragma once

#include "generic/frozen_matrix.h"
#include "kernels/crew.h"
#include "kernels/tile.h"

enum { OPERAND_TILES = 16, OPERAND_ROWS = OPERAND_TILES * TILE_ROWS };

/* For int8, a row is `step` times (its stored integers + `offset`). */
typedef struct {
    float step;
    int32_t offset;
    float shift; /* The row's product with the matrix's centers. */
} RowCode;

/* For int8, `rows` point to the low bytes of integers. Their high bytes lie `high_gap` terms
 * further on, and each tile lists the terms that have any. Both have simd/quads.h's FACTOR_BIAS. */
typedef struct {
    ptrdiff_t count;
    const real *rows[OPERAND_ROWS];
    RowCode codes[OPERAND_ROWS];
    ptrdiff_t high_gap;
    const int32_t *outliers[OPERAND_TILES];
    ptrdiff_t outlier_counts[OPERAND_TILES];
} Operand;

/* The scratch memory that `encode_operand` needs for so many rows. */
#define operand_room KERNEL(operand_room)
ptrdiff_t operand_room(const FrozenMatrix *matrix, ptrdiff_t rows);

/* Takes `count` and `rows` of floats. Does nothing unless the matrix is int8. */
#define encode_operand KERNEL(encode_operand)
void encode_operand(Operand *operand, const FrozenMatrix *matrix, real *room);
