#include "kernels/tile.h"

enum { WIDEST_VECS = 8 };

typedef vec Sums[TILE_ROWS][WIDEST_VECS];

/* Where the loop over terms has got to. */
typedef struct {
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
        UNROLLED for (int v = 0; v < vecs; v++) {
            sums[i][v] = vec_accumulate(sums[i][v], factor, b_row[v]);
        }
    }
}

/* Adds terms `group` at a time while that many are left before `end`. */
INLINE void add_terms(Sums sums, int rows, int vecs, Cursor *at, ptrdiff_t end, int group,
                      ptrdiff_t a_step, ptrdiff_t b_step) {
    for (ptrdiff_t last = end - group * a_step; at->k <= last; at->k += group * a_step) {
        UNROLLED for (int term = 0; term < group; term++) {
            add_term(sums, rows, vecs, at, term * a_step, term * b_step);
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

/* Completes the sums and stores them. The last vector of each row has `last_count` lanes. */
INLINE void finish(const Tile *tile, Sums sums, int rows, int vecs, ptrdiff_t last_count) {
#define COUNT (v + 1 < vecs ? LANES : last_count)
    real *c[TILE_ROWS];
    FOR_EACH_SUM(c[i] = tile->c[i])
    if (tile->accumulate)
        FOR_EACH_SUM(sums[i][v] += vec_load_part(c[i] + v * LANES, COUNT))
    if (tile->bias)
        FOR_EACH_SUM(sums[i][v] += vec_load_part(tile->bias + v * LANES, COUNT))
    if (tile->relu)
        FOR_EACH_SUM(sums[i][v] = vec_max(vec_zero(), sums[i][v]))
    FOR_EACH_SUM(vec_store_part(c[i] + v * LANES, sums[i][v], COUNT))
#undef COUNT
}

/* `rows` and `vecs` are constants in each use, so the sums live in registers. */
INLINE void multiply(const Tile *tile, int rows, int vecs) {
    Sums sums;
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vecs; v++) {
            sums[i][v] = vec_zero();
            if (v * sizeof(vec) % CACHE_LINE == 0)
                prefetch_near(tile->c[i] + v * LANES);
        }
    }

    Cursor at = {.b = tile->b, .upcoming = (uintptr_t)tile};
    if (tile->upcoming) {
        at.upcoming = (uintptr_t)tile->upcoming;
        at.upcoming_step = tile->upcoming_step ? (uintptr_t)tile->upcoming_step : sizeof(vec);
        at.upcoming_spread = at.upcoming_step + (uintptr_t)tile->upcoming_gap;
    }
    const ptrdiff_t end = tile->depth * tile->a_step;
    for (ptrdiff_t segment = 0; segment < tile->segments; segment++) {
        at.k = 0;
        UNROLLED for (int i = 0; i < rows; i++) {
            at.a[i] = tile->a[segment * TILE_ROWS + i];
        }
        /* Constant steps let the loop be unrolled. That counts when two threads share a core,
         * because issuing instructions is then the limit. */
        if (2 * vecs > TILE_VECS && tile->b_step == TILE_COLS) {
            if (tile->a_step == 1)
                add_terms(sums, rows, vecs, &at, end, TILE_STREAMS, 1, TILE_COLS);
            else if (rows == TILE_ROWS && tile->a_step == TILE_ROWS)
                add_terms(sums, rows, vecs, &at, end, TILE_STREAMS, TILE_ROWS, TILE_COLS);
        }
        add_terms(sums, rows, vecs, &at, end, 1, tile->a_step, tile->b_step);
    }

    if (tile->cols == vecs * LANES)
        finish(tile, sums, rows, vecs, LANES);
    else
        finish(tile, sums, rows, vecs, tile->cols % LANES);
}

#define EACH_HEIGHT(f, vecs) f(1, vecs) f(2, vecs) f(3, vecs) f(4, vecs) f(5, vecs) f(6, vecs)
#if VEC_REGISTERS == 32
#define EACH_SHAPE(f) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2) EACH_HEIGHT(f, 3) EACH_HEIGHT(f, 4)
#else
#define EACH_SHAPE(f) EACH_HEIGHT(f, 1) EACH_HEIGHT(f, 2)
#endif

#define DEFINE_SHAPE(rows, vecs)                                                                   \
    static void multiply_##rows##x##vecs(const Tile *tile) {                                       \
        multiply(tile, rows, vecs);                                                                \
    }
EACH_SHAPE(DEFINE_SHAPE)

#define NAME_SHAPE(rows, vecs) multiply_##rows##x##vecs,

void tile_multiply(const Tile *tile) {
    static void (*const shapes[TILE_VECS * TILE_ROWS])(const Tile *) = {EACH_SHAPE(NAME_SHAPE)};
    shapes[(tile->cols - 1) / LANES * TILE_ROWS + tile->rows - 1](tile);
}

INLINE void multiply_wide(const Tile *tile, ptrdiff_t panel_step, int rows) {
    const int vecs = wide_tile_panels(rows) * TILE_VECS;
    Sums sums;
    FOR_EACH_SUM(sums[i][v] = vec_zero())
    const real *b = tile->b;
    for (ptrdiff_t k = 0; k < tile->depth; k++, b += TILE_COLS) {
        vec factors[TILE_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) {
            factors[i] = vec_splat(tile->a[i][k]);
        }
        UNROLLED for (int v = 0; v < vecs; v++) {
            vec b_part = vec_load(b + v / TILE_VECS * panel_step + v % TILE_VECS * LANES);
            UNROLLED for (int i = 0; i < rows; i++) {
                sums[i][v] = vec_accumulate(sums[i][v], factors[i], b_part);
            }
        }
    }
    finish(tile, sums, rows, vecs, LANES);
}

void wide_tile_multiply(const Tile *tile, ptrdiff_t panel_step) {
    if (tile->rows == 1 || wide_tile_panels(2) == 1)
        multiply_wide(tile, panel_step, 1);
    else if (tile->rows == 2)
        multiply_wide(tile, panel_step, 2);
    else
        multiply_wide(tile, panel_step, 3);
}
