#undef COMPACT
#include "kernels/tile.h"

#include "simd/lanes.h"

enum { WIDEST_VECS = 8 };

typedef vec Sums[TILE_ROWS][WIDEST_VECS];

/* Where the loop over terms has got to. */
typedef struct {
    NarrowFormat format; /* A constant. */
    const real *a[TILE_ROWS], *b;
    ptrdiff_t k;
    uintptr_t upcoming, upcoming_step, upcoming_spread;
} Cursor;

INLINE void add_term(Sums sums, int rows, int vecs, Cursor *at, ptrdiff_t ahead_a,
                     ptrdiff_t ahead_b) {
    vec b_row[TILE_VECS];
    UNROLLED for (int v = 0; v < vecs; v++) {
        b_row[v] = vec_load(at->b + ahead_b + v * LANES);
    }
    UNROLLED for (int i = 0; i < rows; i++) {
        vec factor = vec_splat(at->a[i][at->k + ahead_a]);
        if (at->format != NARROW_NONE) {
            pairs_accumulate_row(at->format, sums[i], factor, b_row, vecs);
            continue;
        }
        UNROLLED for (int v = 0; v < vecs; v++) {
            sums[i][v] = vec_accumulate(sums[i][v], factor, b_row[v]);
        }
    }
}

/* Adds LANES neighbouring terms, with one load for each row of a. That takes all 32 registers: 24
 * for sums, 6 for a and 2 for b. */
INLINE void add_terms_by_lane(Sums sums, int rows, int vecs, Cursor *at, ptrdiff_t b_step) {
    vec factors[TILE_ROWS];
    UNROLLED for (int i = 0; i < rows; i++) {
        factors[i] = vec_load(at->a[i] + at->k);
    }
    UNROLLED for (int term = 0; term < LANES; term++) {
        UNROLLED for (int v = 0; v < vecs; v++) {
            const vec b_part = vec_load(at->b + term * b_step + v * LANES);
            UNROLLED for (int i = 0; i < rows; i++) {
                sums[i][v] = vec_accumulate_lane(sums[i][v], factors[i], term, b_part);
            }
        }
    }
}

/* Adds terms `group` at a time while that many are left before `end`. */
INLINE void add_terms(Sums sums, int rows, int vecs, Cursor *at, ptrdiff_t end, int group,
                      ptrdiff_t a_step, ptrdiff_t b_step, bool fetch) {
    const bool by_lane =
        MULTIPLIES_BY_LANE && group == LANES && a_step == 1 && at->format == NARROW_NONE;
    for (ptrdiff_t last = end - group * a_step; at->k <= last; at->k += group * a_step) {
        if (by_lane)
            add_terms_by_lane(sums, rows, vecs, at, b_step);
        UNROLLED for (int term = 0; term < group; term++) {
            if (!by_lane)
                add_term(sums, rows, vecs, at, term * a_step, term * b_step);
            if (fetch)
                prefetch_far_nth(at->upcoming, at->upcoming_spread, term);
        }
        at->b += group * b_step;
        at->upcoming += group * at->upcoming_step;
    }
}

#define FOR_EACH_SUM(statement)                                                                    \
    UNROLLED for (int i = 0; i < rows; i++) {                                                      \
        UNROLLED for (int v = 0; v < vecs; v++) {                                                  \
            statement;                                                                             \
        }                                                                                          \
    }

INLINE void start(const Tile *tile, Sums sums, int rows, int vecs, ptrdiff_t col) {
    FOR_EACH_SUM(sums[i][v] = vec_zero())
    FOR_EACH_SUM(if (v * sizeof(vec) % CACHE_LINE == 0) prefetch_near(tile->c[i] + col + v * LANES))
}

/* Completes the sums and stores them from column `col` on. The last vector of each row has
 * `last_count` lanes. */
INLINE void finish(const Tile *tile, Sums sums, int rows, int vecs, ptrdiff_t col,
                   ptrdiff_t last_count) {
#define COUNT (v + 1 < vecs ? LANES : last_count)
    real *c[TILE_ROWS];
    FOR_EACH_SUM(c[i] = tile->c[i] + col)
    if (tile->accumulate)
        FOR_EACH_SUM(sums[i][v] += vec_load_part(c[i] + v * LANES, COUNT))
    if (tile->bias)
        FOR_EACH_SUM(sums[i][v] += vec_load_part(tile->bias + col + v * LANES, COUNT))
    if (tile->relu) {
        /* A constant would be kept in a register, which the sums need. */
        static const volatile real zero = 0;
        const vec floor = vec_splat(zero);
        FOR_EACH_SUM(sums[i][v] = vec_max(floor, sums[i][v]))
    }
    FOR_EACH_SUM(vec_store_part(c[i] + v * LANES, sums[i][v], COUNT))
#undef COUNT
}

/* Unrolling is not worth its code for a portable form, or for few rows of pairs. */
INLINE bool is_worth_unrolling(NarrowFormat format, int rows) {
    return format == NARROW_NONE ||
           (rows > 3 && (PAIRS_ON_AVX512 || (PAIRS_ON_AVX2 && format == NARROW_INT16)));
}

/* The panel at column `col`. The last three are constants, so the sums live in registers. */
INLINE void multiply(const Tile *tile, ptrdiff_t col, NarrowFormat format, int rows, int vecs) {
    Sums sums;
    start(tile, sums, rows, vecs, col);
    const ptrdiff_t panel = (size_t)col / TILE_COLS;
    const ptrdiff_t b_step = format == NARROW_NONE ? tile->b_step : TILE_COLS;
    Cursor at = {format, .b = tile->b + panel * tile->panel_step, .upcoming = (uintptr_t)tile};
    if (tile->upcoming) {
        at.upcoming_step = tile->upcoming_step ? (uintptr_t)tile->upcoming_step : sizeof(vec);
        at.upcoming_spread = at.upcoming_step + (uintptr_t)tile->upcoming_gap;
        at.upcoming =
            (uintptr_t)tile->upcoming + panel * tile->segments * tile->depth * at.upcoming_step;
    }
    const ptrdiff_t end = tile->depth * tile->a_step;
    for (ptrdiff_t segment = 0; segment < tile->segments; segment++) {
        at.k = 0;
        UNROLLED for (int i = 0; i < rows; i++) {
            at.a[i] = tile->a[segment * TILE_ROWS + i];
        }
        /* Constant steps let the loop be unrolled. That counts when two threads share a core,
         * because issuing instructions is then the limit. */
        if (2 * vecs > TILE_VECS && b_step == TILE_COLS && is_worth_unrolling(format, rows)) {
            if (tile->a_step == 1 && format != NARROW_NONE && TILE_VECS == 2 && !tile->upcoming)
                add_terms(sums, rows, vecs, &at, end, TILE_STREAMS, 1, TILE_COLS, false);
            else if (tile->a_step == 1)
                add_terms(sums, rows, vecs, &at, end, TILE_STREAMS, 1, TILE_COLS, true);
            else if (rows == TILE_ROWS && tile->a_step == TILE_ROWS && format == NARROW_NONE)
                add_terms(sums, rows, vecs, &at, end, TILE_STREAMS, TILE_ROWS, TILE_COLS, true);
        }
        add_terms(sums, rows, vecs, &at, end, 1, tile->a_step, b_step, true);
    }

    if (format == NARROW_INT16)
        FOR_EACH_SUM(sums[i][v] = integer_sums_as_reals(sums[i][v]) *
                                  vec_load(tile->col_scales + col + v * LANES) *
                                  tile->row_scales[i])
    if (tile->cols - col >= vecs * LANES)
        finish(tile, sums, rows, vecs, col, LANES);
    else
        finish(tile, sums, rows, vecs, col, (size_t)tile->cols % LANES);
}

/* Few rows have too few sums to hide the latency of a multiply-add, so they take this many panels
 * at once. */
INLINE int panels_at_once(int rows) {
    return rows * TILE_VECS >= 8 ? 1 : rows * TILE_VECS > 2 ? 2 : 4;
}

INLINE void add_terms_of_panels(Sums sums, int rows, int vecs, Cursor *at, ptrdiff_t depth,
                                ptrdiff_t panel_step) {
    for (; at->k < depth; at->k++, at->b += TILE_COLS) {
        vec factors[TILE_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) {
            factors[i] = vec_splat(at->a[i][at->k]);
        }
        UNROLLED for (int v = 0; v < vecs; v++) {
            vec b_part = vec_load(at->b + v / TILE_VECS * panel_step + v % TILE_VECS * LANES);
            UNROLLED for (int i = 0; i < rows; i++) {
                sums[i][v] = vec_accumulate(sums[i][v], factors[i], b_part);
            }
        }
    }
}

/* The usual case has one segment, the steps of packed operands and nothing to fetch, which leaves
 * little to do between two panels. Takes whole panels, and returns the column after them. */
INLINE ptrdiff_t multiply_plain(const Tile *tile, int rows) {
    const int vecs = panels_at_once(rows) * TILE_VECS;
    Cursor at = {0};
    UNROLLED for (int i = 0; i < rows; i++) {
        at.a[i] = tile->a[i];
    }
    ptrdiff_t col = 0;
    for (; col + vecs * LANES <= tile->cols; col += vecs * LANES) {
        Sums sums;
        start(tile, sums, rows, vecs, col);
        at.k = 0;
        at.b = tile->b + (size_t)col / TILE_COLS * tile->panel_step;
        if (vecs > TILE_VECS) {
            add_terms_of_panels(sums, rows, vecs, &at, tile->depth, tile->panel_step);
        } else {
            add_terms(sums, rows, vecs, &at, tile->depth, TILE_STREAMS, 1, TILE_COLS, false);
            add_terms(sums, rows, vecs, &at, tile->depth, 1, 1, TILE_COLS, false);
        }
        finish(tile, sums, rows, vecs, col, LANES);
    }
    return col;
}

#define EACH_HEIGHT(f, vecs) f(1, vecs) f(2, vecs) f(3, vecs) f(4, vecs) f(5, vecs) f(6, vecs)
#if VEC_REGISTERS == 32
#define EACH_SHAPE(f) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2) EACH_HEIGHT(f, 3) EACH_HEIGHT(f, 4)
#else
#define EACH_SHAPE(f) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2)
#endif

#define DEFINE(name, format, rows, vecs)                                                           \
    static void name##_##rows##x##vecs(const Tile *tile, ptrdiff_t col) {                          \
        multiply(tile, col, format, rows, vecs);                                                   \
    }
#if REAL_BITS == 32
#define DEFINE_SHAPE(rows, vecs)                                                                   \
    DEFINE(multiply, NARROW_NONE, rows, vecs)                                                      \
    DEFINE(multiply_bfloat16, NARROW_BFLOAT16, rows, vecs)                                         \
    DEFINE(multiply_int16, NARROW_INT16, rows, vecs)
#define NAME_SHAPE(rows, vecs)                                                                     \
    {multiply_##rows##x##vecs, multiply_bfloat16_##rows##x##vecs, multiply_int16_##rows##x##vecs},
#else
#define DEFINE_SHAPE(rows, vecs) DEFINE(multiply, NARROW_NONE, rows, vecs)
#define NAME_SHAPE(rows, vecs) {multiply_##rows##x##vecs},
#endif
EACH_SHAPE(DEFINE_SHAPE)

#define DEFINE_PLAIN(rows, unused)                                                                 \
    static ptrdiff_t multiply_plain_##rows(const Tile *tile) {                                     \
        return multiply_plain(tile, rows);                                                         \
    }
EACH_HEIGHT(DEFINE_PLAIN, )

#define NAME_PLAIN(rows, unused) multiply_plain_##rows,

void tile_multiply(const Tile *tile) {
    static void (*const shapes[][BY_PRECISION(3, 1)])(const Tile *,
                                                      ptrdiff_t) = {EACH_SHAPE(NAME_SHAPE)};
    static ptrdiff_t (*const plain[])(const Tile *) = {EACH_HEIGHT(NAME_PLAIN, )};
    ptrdiff_t col = 0;
    if (tile->format == NARROW_NONE && !tile->upcoming && tile->segments == 1 &&
        tile->a_step == 1 && tile->b_step == TILE_COLS)
        col = plain[tile->rows - 1](tile);
    for (; col < tile->cols; col += TILE_COLS) {
        size_t width = (size_t)min_size(tile->cols - col, TILE_COLS);
        shapes[(width - 1) / LANES * TILE_ROWS + tile->rows - 1][tile->format](tile, col);
    }
}
