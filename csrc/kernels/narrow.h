/* Rounds the operands of a product to 16 bits, two neighbouring terms to a lane.
 *
 * A line is a row of a or a column of b. A line of an odd length gets a last term of zero.
 *
 * bfloat16 has the range of float32, so its lines are rounded as they are. Integers need scales:
 *
 * - Term k of b is divided by the norm of b's row k, and term k of a multiplied by it. The product
 *   stays the same, but a small term of a can no longer matter by meeting a large one of b.
 * - Each line is then scaled to a norm just within 16 bits. By the Cauchy-Schwarz inequality, no
 *   sum can then leave 32 bits. Rounding adds about sqrt(depth) / 80,000 of the result's norm. */
#pragma once

#include "kernels/crew.h"
#include "kernels/tile.h"

/* The longest line of integers, for which rounding adds 0.25%. */
enum { MOST_INTEGER_TERMS = 1 << 15 };

static inline ptrdiff_t pair_count(ptrdiff_t terms) {
    return divide_up(terms, 2);
}

/* `format`, if it saves more on an (m, k) by (k, n) product than rounding the operands costs. */
static inline NarrowFormat format_if_faster(NarrowFormat format, ptrdiff_t m, ptrdiff_t n,
                                            ptrdiff_t k) {
    if (!IS_NARROW(format) || m == 0 || n == 0 || k == 0)
        return NARROW_NONE;
    /* The cost of a value of b, of a and of c, in the multiply-adds that it takes to save as much.
     * For bfloat16, and integers with and without VNNI. Fitted to timings of sizes from 32 to 2048
     * on Zen 4. */
    static const float costs[][3] = {{36, 20, 20}, {48, 28, 28}, {80, 48, 40}};
    const float *cost = costs[format == NARROW_BFLOAT16 ? 0 : PAIRS_ON_AVX512 ? 1 : 2];
    return cost[0] / m + cost[1] / n + cost[2] / k < 1 ? format : NARROW_NONE;
}

/* What the terms of a's and of b's lines are multiplied by. Either has a value for each term. */
typedef struct {
    real *of_a, *of_b;
} TermWeights;

static inline TermWeights cut_weights(Arena *arena, ptrdiff_t terms) {
    real *of_a = arena_cut(arena, terms);
    return (TermWeights){of_a, arena_cut(arena, terms)};
}

/* Sets the weights of `terms` from the matrix b[k * depth_stride + j * col_stride], in which one
 * stride is 1. A row that is not finite gets NaN, so that no line of a is held. */
#define weigh_terms KERNEL(weigh_terms)
void weigh_terms(TermWeights weights, const real *b, Range terms, ptrdiff_t cols,
                 ptrdiff_t depth_stride, ptrdiff_t col_stride);

/* How to round some lines, each of `depth` terms. bfloat16 needs neither `weights` nor `scales`. */
typedef struct {
    NarrowFormat format;
    ptrdiff_t depth;
    const real *weights;
    real *scales; /* out: for each line, what its integers must be multiplied by */
} Narrowing;

/* Both functions return the sum of the squares of the weighted terms, or 0 without weights. It is
 * NaN if integers do not hold a line: one that is not finite, or too small to have a scale. */

/* One line whose terms are contiguous. `pairs` must have room for a whole number of vectors, and
 * may be `line`. */
#define narrow_line KERNEL(narrow_line)
double narrow_line(const Narrowing *how, real *pairs, const real *line);

/* Where a matrix has element (k, j): at k * row_step + j / TILE_COLS * panel_step + j % TILE_COLS.
 * With a `panel_step` of TILE_COLS, its rows are contiguous. */
typedef struct {
    ptrdiff_t row_step, panel_step;
} Layout;

static inline Layout packed_layout(ptrdiff_t depth) {
    return (Layout){TILE_COLS, depth * TILE_COLS};
}

/* The columns of a matrix. Zeros fill `pairs` and the scales up to a whole vector of columns.
 * `pairs` may be `matrix`, in the same layout. */
#define narrow_columns KERNEL(narrow_columns)
double narrow_columns(const Narrowing *how, real *pairs, Layout to, const real *matrix, Layout from,
                      ptrdiff_t cols);

/* Rounds each of a packed matrix's panels to bfloat16, into the first half of its own memory. */
#define narrow_in_place KERNEL(narrow_in_place)
void narrow_in_place(real *panels, ptrdiff_t panel_step, ptrdiff_t depth, ptrdiff_t cols);

/* For a kernel that has no use for integers, whose scales would cost it more than they save. */
static inline NarrowFormat bfloat16_if_faster(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k) {
    return narrow_format() == NARROW_BFLOAT16 ? format_if_faster(NARROW_BFLOAT16, m, n, k)
                                              : NARROW_NONE;
}

/* The sum of squares of `count` values, in double precision throughout. */
#define sum_of_squares KERNEL(sum_of_squares)
double sum_of_squares(const real *values, ptrdiff_t count);
