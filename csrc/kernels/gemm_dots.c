/* Products with very few rows, where packing b would cost more than multiplying by it. */
#include "kernels/gemm.h"
#include "simd/vec.h"

enum {
    DOT_ROWS = VEC_REGISTERS / 8,
    DOT_COLS = 4,
    /* The most terms in one running sum of each lane, whose rounding errors pile up. */
    PIECE = 512 * LANES,
};

INLINE void add_terms(vec sums[DOT_ROWS][DOT_COLS], const real *const *a, const real *const *b,
                      int rows, ptrdiff_t k, ptrdiff_t count) {
    UNROLLED for (int j = 0; j < DOT_COLS; j++) {
        vec column = vec_load_part(b[j] + k, count);
        UNROLLED for (int i = 0; i < rows; i++) {
            sums[i][j] += vec_load_part(a[i] + k, count) * column;
        }
    }
}

INLINE void dot_rows(const Gemm *product, ptrdiff_t first_row, int rows, Range cols) {
    const real *a[DOT_ROWS], *b[DOT_COLS], *bias = product->bias;
    vec sums[DOT_ROWS][DOT_COLS];
    UNROLLED for (int j = 0; j < DOT_COLS; j++) {
        ptrdiff_t col = min_size(cols.begin + j, cols.end - 1);
        b[j] = (const real *)product->b.data + col * product->b.col_stride;
        UNROLLED for (int i = 0; i < rows; i++) {
            a[i] = (const real *)product->a.data + (first_row + i) * product->a.row_stride;
            sums[i][j] = vec_zero();
        }
    }
    ptrdiff_t k = 0;
    for (; k + LANES <= product->k; k += LANES)
        add_terms(sums, a, b, rows, k, LANES);
    if (k < product->k)
        add_terms(sums, a, b, rows, k, product->k - k);

    UNROLLED for (int i = 0; i < rows; i++) {
        real *c = (real *)product->c + (first_row + i) * product->c_stride;
        UNROLLED for (int j = 0; j < DOT_COLS; j++) {
            ptrdiff_t col = cols.begin + j;
            if (col < cols.end)
                c[col] = vec_sum(sums[i][j]) + (product->accumulate ? c[col] : 0) +
                         (bias ? bias[col] : 0);
        }
    }
}

static void short_dots(const Gemm *product, Range cols) {
    for (; cols.begin < cols.end; cols.begin += DOT_COLS) {
        ptrdiff_t row = 0;
        for (; row + DOT_ROWS <= product->m; row += DOT_ROWS)
            dot_rows(product, row, DOT_ROWS, cols);
        for (; row < product->m; row++)
            dot_rows(product, row, 1, cols);
    }
}

void gemm_by_dots(const Gemm *product, Range cols) {
    if (product->k <= PIECE) {
        short_dots(product, cols);
        return;
    }
    /* A few columns at a time, so that b is still read from front to back. */
    for (; cols.begin < cols.end; cols.begin += DOT_COLS) {
        Gemm piece = *product;
        for (ptrdiff_t k = 0; k < product->k; k += PIECE) {
            piece.k = min_size(PIECE, product->k - k);
            piece.a.data = (const real *)product->a.data + k;
            piece.b.data = (const real *)product->b.data + k;
            short_dots(&piece, (Range){cols.begin, min_size(cols.begin + DOT_COLS, cols.end)});
            piece.accumulate = true;
            piece.bias = NULL;
        }
    }
}
