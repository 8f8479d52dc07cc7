#include "kernels/narrow.h"

#include <float.h>

enum {
    /* The norm of a line of integers. What is left to 2^15 takes up the rounding. */
    INTEGER_NORM = 32000,
    /* A matrix is read this many rows and columns at a time, which suits panels and rows alike. */
    GROUP_ROWS = 8,
    SPAN_COLS = 512,
};

/* Within these bounds, a sum of squares in single precision has lost nothing to its range. */
static bool is_moderate(real squares) {
    return squares > (real)1e-28 && squares < (real)1e37;
}

static double careful_squares(const real *line, ptrdiff_t step, const real *weights,
                              ptrdiff_t count) {
    double squares = 0;
    for (ptrdiff_t k = 0; k < count; k++) {
        double term = line[k * step] * (weights ? weights[k] : 1);
        squares += term * term;
    }
    return squares;
}

typedef double wide_vec __attribute__((vector_size(VEC_BITS / 8)));
typedef real half_vec __attribute__((vector_size(LANES * sizeof(real) / 2 * (REAL_BITS / 32))));

INLINE double wide_squares(const real *line, const real *weights, ptrdiff_t count) {
    enum { PARTS = sizeof(vec) / sizeof(half_vec), WIDE_LANES = LANES / PARTS };
    wide_vec sums[2][PARTS] = {0};
    for (ptrdiff_t first = 0; first < count; first += 2 * LANES) {
        UNROLLED for (int i = 0; i < 2; i++) {
            const ptrdiff_t k = first + i * LANES, left = max_size(count - k, 0);
            union {
                vec whole;
                half_vec parts[PARTS];
            } terms = {vec_load_part(line + k, left)};
            if (weights)
                terms.whole *= vec_load_part(weights + k, left);
            UNROLLED for (int part = 0; part < PARTS; part++) {
                wide_vec wide = __builtin_convertvector(terms.parts[part], wide_vec);
                sums[i][part] += wide * wide;
            }
        }
    }
    double squares = 0;
    for (int part = 0; part < PARTS; part++)
        for (int lane = 0; lane < WIDE_LANES; lane++)
            squares += sums[0][part][lane] + sums[1][part][lane];
    return squares;
}

double sum_of_squares(const real *values, ptrdiff_t count) {
    return wide_squares(values, NULL, count);
}

INLINE vec weighted(const real *line, const real *weights, ptrdiff_t k, ptrdiff_t count) {
    vec terms = vec_load_part(line + k, count);
    return weights ? terms * vec_load_part(weights + k, count) : terms;
}

INLINE double line_squares(const real *line, const real *weights, ptrdiff_t count) {
    vec sums[4] = {0};
    ptrdiff_t k = 0;
    for (; k + 4 * LANES <= count; k += 4 * LANES) {
        UNROLLED for (int i = 0; i < 4; i++) {
            vec terms = weighted(line, weights, k + i * LANES, LANES);
            sums[i] += terms * terms;
        }
    }
    for (; k < count; k += LANES) {
        vec terms = weighted(line, weights, k, count - k);
        sums[0] += terms * terms;
    }
    real squares = vec_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    return is_moderate(squares) ? squares : wide_squares(line, weights, count);
}

INLINE ptrdiff_t place(Layout layout, ptrdiff_t k, size_t j) {
    return k * layout.row_step + (ptrdiff_t)(j / TILE_COLS) * layout.panel_step +
           (ptrdiff_t)(j % TILE_COLS);
}

/* The sums of squares of at most SPAN_COLS columns. */
static void column_squares(double *squares, const real *matrix, Layout from, const real *weights,
                           ptrdiff_t depth, ptrdiff_t cols) {
    vec sums[SPAN_COLS / LANES];
    ivec bits[SPAN_COLS / LANES];
    for (ptrdiff_t v = 0; v * LANES < cols; v++)
        sums[v] = vec_zero(), bits[v] = (ivec){0};
    for (ptrdiff_t first = 0; first < depth; first += GROUP_ROWS) {
        const ptrdiff_t end = min_size(first + GROUP_ROWS, depth);
        for (ptrdiff_t v = 0; v * LANES < cols; v++) {
            const real *at = matrix + place(from, first, v * LANES);
            vec sum = sums[v];
            ivec seen = bits[v];
            for (ptrdiff_t k = first; k < end; k++, at += from.row_step) {
                vec terms = vec_load_part(at, cols - v * LANES) * (weights ? weights[k] : 1);
                sum += terms * terms;
                seen |= (ivec)terms;
            }
            sums[v] = sum, bits[v] = seen;
        }
    }
    for (size_t j = 0; j < (size_t)cols; j++) {
        squares[j] = sums[j / LANES][j % LANES];
        bool all_zero = (lane_uint)bits[j / LANES][j % LANES] << 1 == 0;
        if (!is_moderate((real)squares[j]) && !all_zero)
            squares[j] = careful_squares(matrix + place(from, 0, j), from.row_step, weights, depth);
    }
}

static void set_weights(TermWeights weights, ptrdiff_t k, double squares) {
    const double norm = sqrt(squares);
    weights.of_a[k] = norm < 0.1 * FLT_MAX ? (real)norm : NAN;
    weights.of_b[k] = weights.of_a[k] > 0 ? 1 / weights.of_a[k] : 0;
}

void weigh_terms(TermWeights weights, const real *b, Range terms, ptrdiff_t cols,
                 ptrdiff_t depth_stride, ptrdiff_t col_stride) {
    if (col_stride == 1) {
        for (ptrdiff_t k = terms.begin; k < terms.end; k++)
            set_weights(weights, k, line_squares(b + k * depth_stride, NULL, cols));
        return;
    }
    double squares[SPAN_COLS];
    for (ptrdiff_t first = terms.begin; first < terms.end; first += SPAN_COLS) {
        const ptrdiff_t count = min_size(SPAN_COLS, terms.end - first);
        column_squares(squares, b + first, (Layout){col_stride, TILE_COLS}, NULL, cols, count);
        for (ptrdiff_t k = 0; k < count; k++)
            set_weights(weights, first + k, squares[k]);
    }
}

/* Sets the scale of a line and the factor that makes it integers. Returns `squares` or NaN. */
INLINE double scale_line(double squares, real *scale, real *factor) {
    const double unit = sqrt(squares) * (1.0 / INTEGER_NORM);
    const bool has_scale = unit > 8.0 * FLT_MIN && unit < FLT_MAX / INTEGER_NORM;
    *scale = has_scale ? (real)unit : 0;
    *factor = has_scale ? 1 / (real)unit : 0;
    return has_scale || squares == 0 ? squares : NAN;
}

INLINE void round_line(NarrowFormat format, real *pairs, const real *line, const real *weights,
                       real factor, ptrdiff_t depth) {
    ptrdiff_t k = 0;
    for (; k + 2 * LANES <= depth; k += 2 * LANES, pairs += LANES)
        vec_store(pairs, pair_neighbours(format, weighted(line, weights, k, LANES) * factor,
                                         weighted(line, weights, k + LANES, LANES) * factor));
    if (k < depth) {
        vec second = weighted(line, weights, k + LANES, max_size(depth - k - LANES, 0));
        vec_store(pairs, pair_neighbours(format, weighted(line, weights, k, depth - k) * factor,
                                         second * factor));
    }
}

double narrow_line(const Narrowing *how, real *pairs, const real *line) {
    const real *weights = how->weights;
    double squares = weights ? line_squares(line, weights, how->depth) : 0;
    if (how->format == NARROW_BFLOAT16) {
        round_line(NARROW_BFLOAT16, pairs, line, NULL, 1, how->depth);
    } else if (weights) {
        real factor;
        squares = scale_line(squares, how->scales, &factor);
        round_line(NARROW_INT16, pairs, line, weights, factor, how->depth);
    }
    return squares;
}

INLINE void round_columns(NarrowFormat format, real *pairs, Layout to, const real *matrix,
                          Layout from, const real *weights, const real *factors, ptrdiff_t depth,
                          ptrdiff_t cols) {
    for (ptrdiff_t first = 0; first < depth; first += GROUP_ROWS) {
        const ptrdiff_t end = min_size(first + GROUP_ROWS, depth);
        for (ptrdiff_t j = 0; j < cols; j += LANES) {
            const real *at = matrix + place(from, first, j);
            real *out = pairs + place(to, first / 2, j);
            const vec factor = factors ? vec_load(factors + j) : vec_zero();
            for (ptrdiff_t k = first; k < end; k += 2, at += 2 * from.row_step) {
                const bool paired = k + 1 < end;
                vec even = vec_load_part(at, cols - j);
                vec odd = paired ? vec_load_part(at + from.row_step, cols - j) : vec_zero();
                if (factors) {
                    even = even * weights[k] * factor;
                    odd = odd * weights[k + paired] * factor;
                }
                vec_store(out, pair_lanes(format, even, odd));
                out += to.row_step;
            }
        }
    }
}

double narrow_columns(const Narrowing *how, real *pairs, Layout to, const real *matrix, Layout from,
                      ptrdiff_t cols) {
    double total = 0, squares[SPAN_COLS];
    real factors[SPAN_COLS];
    for (ptrdiff_t first = 0; first < cols; first += SPAN_COLS) {
        const ptrdiff_t width = min_size(SPAN_COLS, cols - first);
        const real *span = matrix + place(from, 0, first);
        real *out = pairs + place(to, 0, first);
        if (how->weights)
            column_squares(squares, span, from, how->weights, how->depth, width);
        if (how->format == NARROW_BFLOAT16) {
            for (ptrdiff_t j = 0; how->weights && j < width; j++)
                total += squares[j];
            round_columns(NARROW_BFLOAT16, out, to, span, from, NULL, NULL, how->depth, width);
            continue;
        }
        for (ptrdiff_t j = 0; j < round_up(width, LANES); j++)
            total += scale_line(j < width ? squares[j] : 0, how->scales + first + j, factors + j);
        round_columns(NARROW_INT16, out, to, span, from, how->weights, factors, how->depth, width);
    }
    return total;
}

void narrow_in_place(real *panels, ptrdiff_t panel_step, ptrdiff_t depth, ptrdiff_t cols) {
    for (ptrdiff_t col = 0; col < cols; col += TILE_COLS, panels += panel_step)
        round_columns(NARROW_BFLOAT16, panels, packed_layout(0), panels, packed_layout(0), NULL,
                      NULL, depth, min_size(TILE_COLS, cols - col));
}
