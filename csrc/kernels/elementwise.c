#include "kernels/elementwise.h"

#include "generic/gamma_series.h"
#include "simd/bessel.h"
#include "simd/erf.h"
#include "simd/gamma.h"
#include "simd/log.h"
#include "simd/normal.h"
#include "simd/trig.h"

/* The additions for which a second thread starts to pay. */
enum { GRAIN = 32768 };

/* Like vec_max and vec_min, but a NaN on either side gives NaN. */
INLINE vec larger(vec a, vec b) {
    return vec_select(a != a, a, vec_max(a, b));
}

INLINE vec smaller(vec a, vec b) {
    return vec_select(a != a, a, vec_min(a, b));
}

INLINE vec sign_of(vec x) {
    return vec_select(x > (real)0, vec_splat(1),
                      vec_select(x < (real)0, vec_splat(-1), vec_abs(x)));
}

INLINE vec each_lane(double (*function)(double, double), vec a, vec b) {
    for (int i = 0; i < LANES; i++)
        a[i] = (real)function(a[i], b[i]);
    return a;
}

typedef struct {
    const real *values;
    bool varies;
} Row;

INLINE Row row_of(const Block *block, int array, ptrdiff_t i) {
    const char *start = block->data[array] + i * block->row_stride[array];
    return (Row){(const real *)start, block->col_stride[array] != 0};
}

INLINE vec lanes_at(Row row, ptrdiff_t j, ptrdiff_t left) {
    return row.varies ? vec_load_part(row.values + j, left) : vec_splat(*row.values);
}

INLINE void map_block(const Block *block, int operands, vec (*formula)(vec, vec, vec)) {
    ptrdiff_t rows = block->rows, cols = block->cols;
    for (ptrdiff_t i = 0; i < rows; i++) {
        real *out = (real *)(block->data[0] + i * block->row_stride[0]);
        Row a = row_of(block, 1, i), b = operands > 1 ? row_of(block, 2, i) : a;
        Row c = operands > 2 ? row_of(block, 3, i) : a;
        for (ptrdiff_t j = 0, left = cols; left > 0; j += LANES, left -= LANES) {
            vec y = formula(lanes_at(a, j, left), lanes_at(b, j, left), lanes_at(c, j, left));
            vec_store_part(out + j, y, left);
        }
    }
}

#define DEFINE(name, operands, cost, formula)                                                      \
    static inline vec name##_formula(vec a, vec b, vec c) {                                        \
        (void)b, (void)c;                                                                          \
        return formula;                                                                            \
    }                                                                                              \
    __attribute__((flatten)) static void name##_block(const Block *block) {                        \
        map_block(block, operands, name##_formula);                                                \
    }
EACH_ELEMENTWISE(DEFINE)

Status KERNEL(elementwise)(const void *arguments) {
#define LIST(name, operands, cost, formula) name##_block,
    static const BlockJob jobs[] = {EACH_ELEMENTWISE(LIST)};
    const ElementwiseCall *call = arguments;
    walk_blocks(&call->walk, GRAIN / elementwise_op(call->op).cost, jobs[call->op], NULL);
    return STATUS_OK;
}
