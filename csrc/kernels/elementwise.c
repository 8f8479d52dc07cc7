#include "kernels/elementwise.h"

#include "generic/gamma_series.h"
#include "simd/arctan.h"
#include "simd/bessel.h"
#include "simd/convert.h"
#include "simd/erf.h"
#include "simd/gamma.h"
#include "simd/log.h"
#include "simd/modulo.h"
#include "simd/normal.h"
#include "simd/trig.h"

/* The additions for which a second thread starts to pay. */
enum { GRAIN = 32768 };
/* NumPy's loops serve the rarer functions and the integers, which cost about four additions. */
enum { COST_INSTEAD = 4 };
/* The values of each array that are converted at a time. */
enum { PIECE = 1024 };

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

INLINE ivec is_infinite(vec x) {
    return (ivec)(vec_abs(x) == (real)INFINITY);
}

/* a - b, which is zero for equal infinities. */
INLINE vec gap_of(vec a, vec b) {
    return vec_select(a == b, vec_zero(), a - b);
}

/* The derivatives by the first operand. */
INLINE vec logaddexp_slope(vec a, vec b) {
    return vec_select(a == -(real)INFINITY, vec_zero(), vec_sigmoid(gap_of(a, b)));
}

INLINE vec atan2_slope(vec y, vec x) {
    vec unit = larger(vec_abs(x), vec_abs(y));
    x /= unit, y /= unit;
    ivec is_flat = (ivec)(unit == (real)0) | is_infinite(unit);
    return vec_select(is_flat, vec_zero(), x / (x * x + y * y) / unit);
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

INLINE void map_block(const Block *block, int operands, bool is_cheap,
                      vec (*formula)(vec, vec, vec)) {
    ptrdiff_t rows = block->rows, cols = block->cols;
    for (ptrdiff_t i = 0; i < rows; i++) {
        real *out = (real *)(block->data[0] + i * block->row_stride[0]);
        Row a = row_of(block, 1, i), b = operands > 1 ? row_of(block, 2, i) : a;
        Row c = operands > 2 ? row_of(block, 3, i) : a;
        ptrdiff_t j = 0;
        /* In cache, a cheap formula takes less time than the tests of the general loop. */
        if (is_cheap && a.varies && b.varies && c.varies) {
            for (; j + LANES <= cols; j += LANES)
                vec_store(out + j, formula(vec_load(a.values + j), vec_load(b.values + j),
                                           vec_load(c.values + j)));
        }
        for (ptrdiff_t left = cols - j; left > 0; j += LANES, left -= LANES) {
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
        map_block(block, operands, cost <= 1, name##_formula);                                     \
    }
EACH_ELEMENTWISE(DEFINE)

BlockJob elementwise_job(int op) {
#define LIST(name, operands, cost, formula) name##_block,
    static const BlockJob jobs[] = {EACH_ELEMENTWISE(LIST)};
    return jobs[op];
}

static BlockJob job_of(const ElementwiseCall *call) {
    return call->instead ? call->instead : elementwise_job(call->op);
}

INLINE void widen_row(real *to, Stored from, ptrdiff_t count) {
    for (ptrdiff_t j = 0; j < count; j += LANES)
        vec_store(to + j, vec_load_stored(from, j, count - j));
}

/* Rows that follow each other without a gap are converted as one. */
static void widen(real *to, Stored from, ptrdiff_t row_stride, ptrdiff_t rows, ptrdiff_t cols) {
    if (row_stride == cols * stored_size(from.storage))
        cols *= rows, rows = 1;
    for (ptrdiff_t i = 0; i < rows; i++) {
        void *row = (char *)from.data + i * row_stride;
        if (from.storage == STORED_HALF)
            widen_row(to + i * cols, (Stored){row, STORED_HALF}, cols);
        else
            widen_row(to + i * cols, (Stored){row, STORED_BOOL}, cols);
    }
}

static void narrow(char *to, const real *from, ptrdiff_t row_stride, ptrdiff_t rows,
                   ptrdiff_t cols) {
    if (row_stride == cols * stored_size(STORED_HALF))
        cols *= rows, rows = 1;
    for (ptrdiff_t i = 0; i < rows; i++) {
        Stored row = {to + i * row_stride, STORED_HALF};
        for (ptrdiff_t j = 0; j < cols; j += LANES)
            vec_store_stored(row, j, vec_load_part(from + i * cols + j, cols - j), cols - j);
    }
}

static void map_piece(const Block *block, ptrdiff_t top, ptrdiff_t left, ptrdiff_t rows,
                      ptrdiff_t cols) {
    const ElementwiseCall *call = block->context;
    _Alignas(CACHE_LINE) real buffers[WALK_ARRAYS][PIECE + LANES];
    ptrdiff_t row_stride[WALK_ARRAYS], col_stride[WALK_ARRAYS];
    Block piece = {rows, cols, {NULL}, row_stride, col_stride, call};
    for (int k = 0; k < call->walk.arrays; k++) {
        ptrdiff_t down = block->row_stride[k], across = block->col_stride[k];
        piece.data[k] = block->data[k] + top * down + left * across;
        row_stride[k] = down, col_stride[k] = across;
        if (!call->is_narrow[k])
            continue;
        ptrdiff_t width = across ? cols : 1;
        if (k > 0)
            widen(buffers[k], (Stored){piece.data[k], call->storage[k]}, down, down ? rows : 1,
                  width);
        piece.data[k] = (char *)buffers[k];
        row_stride[k] = down ? width * (ptrdiff_t)sizeof(real) : 0;
        col_stride[k] = across ? (ptrdiff_t)sizeof(real) : 0;
    }
    job_of(call)(&piece);
    if (call->is_narrow[0])
        narrow(block->data[0] + top * block->row_stride[0] + left * block->col_stride[0],
               buffers[0], block->row_stride[0], rows, cols);
}

static void map_in_pieces(const Block *block) {
    ptrdiff_t rows = max_size(PIECE / block->cols, 1);
    for (ptrdiff_t top = 0; top < block->rows; top += rows) {
        for (ptrdiff_t left = 0; left < block->cols; left += PIECE)
            map_piece(block, top, left, min_size(rows, block->rows - top),
                      min_size(PIECE, block->cols - left));
    }
}

Status KERNEL(elementwise)(const void *arguments) {
    const ElementwiseCall *call = arguments;
    bool converts = false;
    for (int k = 0; k < call->walk.arrays; k++)
        converts |= call->is_narrow[k];
    int cost = call->instead ? COST_INSTEAD : elementwise_op(call->op).cost;
    walk_blocks(&call->walk, GRAIN / cost, converts ? map_in_pieces : job_of(call), call);
    return STATUS_OK;
}
