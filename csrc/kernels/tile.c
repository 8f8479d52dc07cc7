#include "kernels/tile.h"

/* `rows` and `vecs` are constants in each use, so the sums live in registers. */
INLINE void multiply(const Tile *tile, int rows, int vecs) {
    vec sums[TILE_ROWS][TILE_VECS];
    UNROLLED for (int i = 0; i < rows; i++) {
        UNROLLED for (int v = 0; v < vecs; v++) {
            sums[i][v] = vec_zero();
            if (v * sizeof(vec) % CACHE_LINE == 0)
                prefetch_near(tile->c[i] + v * LANES);
        }
    }

    const real *b = tile->b;
    const ptrdiff_t a_step = tile->a_step, b_step = tile->b_step, end = tile->depth * a_step;
    uintptr_t upcoming = (uintptr_t)(tile->upcoming ? tile->upcoming : tile);
    const uintptr_t upcoming_step = tile->upcoming ? CACHE_LINE : 0;
    for (ptrdiff_t segment = 0; segment < tile->segments; segment++) {
        const real *a[TILE_ROWS];
        UNROLLED for (int i = 0; i < rows; i++) {
            a[i] = tile->a[segment * TILE_ROWS + i];
        }
        for (ptrdiff_t k = 0; k != end; k += a_step, b += b_step, upcoming += upcoming_step) {
            vec b_row[TILE_VECS];
            UNROLLED for (int v = 0; v < vecs; v++) {
                b_row[v] = vec_load(b + v * LANES);
            }
            prefetch_far((const void *)upcoming);
            UNROLLED for (int i = 0; i < rows; i++) {
                vec factor = vec_splat(a[i][k]);
                UNROLLED for (int v = 0; v < vecs; v++) {
                    sums[i][v] += factor * b_row[v];
                }
            }
        }
    }

    const real *bias = tile->bias;
    const bool accumulate = tile->accumulate, relu = tile->relu;
    const ptrdiff_t last_count = tile->cols - (vecs - 1) * LANES;
    UNROLLED for (int i = 0; i < rows; i++) {
        real *c = tile->c[i];
        UNROLLED for (int v = 0; v < vecs; v++) {
            ptrdiff_t count = v + 1 < vecs ? LANES : last_count;
            vec sum = sums[i][v];
            if (accumulate)
                sum += vec_load_part(c + v * LANES, count);
            if (bias)
                sum += vec_load_part(bias + v * LANES, count);
            if (relu)
                sum = vec_max(vec_zero(), sum);
            vec_store_part(c + v * LANES, sum, count);
        }
    }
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
