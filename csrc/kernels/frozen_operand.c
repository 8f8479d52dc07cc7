/* Rounds rows to integers for an int8 product.
 *
 * A row's 256 steps span its range, but no more than a multiple of its mean size. So the few huge
 * values that language models have do not coarsen the rest. They take 16 bits instead, and the dot
 * product goes over their terms a second time. Every instruction set finds the same integers. */
#include "kernels/frozen_operand.h"

#if REAL_BITS == 32
#include <float.h>
#include <string.h>

#include "simd/quads.h"
#include "simd/trig.h"

enum {
    /* Sums of floats have this many partial sums, whatever a vector holds. */
    SUM_LANES = 16,
    SUM_VECS = SUM_LANES / LANES,
    /* Normal values span about 8 mean sizes. */
    WIDEST_SPAN = 10,
    LARGEST_INTEGER = 32000,
    /* Twice this, which rounding can reach, times a weight still fits 32 bits. */
    LARGEST_TOTAL = 8000000,
};

INLINE real total_of(vec parts[SUM_VECS]) {
    UNROLLED for (int half = SUM_VECS / 2; half > 0; half /= 2) {
        UNROLLED for (int i = 0; i < half; i++) {
            parts[i] += parts[i + half];
        }
    }
    return vec_sum(parts[0]);
}

typedef struct {
    real low, high, size, shift; /* The range includes zero; `size` sums the absolute values. */
} Survey;

typedef struct {
    vec low, high, sizes[SUM_VECS], shifts[SUM_VECS];
} Tally;

INLINE void tally_values(Tally *tally, const FrozenMatrix *matrix, const real *x, real *scaled,
                         ptrdiff_t first, ptrdiff_t left, bool is_centered) {
    UNROLLED for (int v = 0; v < SUM_VECS; v++) {
        const ptrdiff_t k = first + v * LANES, count = max_size(left - v * LANES, 0);
        vec values = vec_load_part(x + k, count);
        if (is_centered) {
            tally->shifts[v] += vec_unfused(values * vec_load_part(matrix->centers + k, count));
            values = vec_unfused(values * vec_load_part(matrix->input_scales + k, count));
        }
        vec_store(scaled + k, values);
        tally->low = vec_min(tally->low, values);
        tally->high = vec_max(tally->high, values);
        tally->sizes[v] += vec_abs(values);
    }
}

/* Copies the row to `scaled`, times the inputs' scales and filled up with zeros. Another core may
 * have written the `next` row, so it is fetched meanwhile. */
INLINE Survey survey(FrozenMatrix matrix, const real *x, const real *next, real *scaled,
                     bool is_centered) {
    Tally tally = {0};
    ptrdiff_t k = 0;
    for (; k + SUM_LANES <= matrix.inputs; k += SUM_LANES) {
        prefetch_near(next + k);
        tally_values(&tally, &matrix, x, scaled, k, SUM_LANES, is_centered);
    }
    if (k < matrix.inputs)
        tally_values(&tally, &matrix, x, scaled, k, matrix.inputs - k, is_centered);
    return (Survey){-vec_largest(-tally.low), vec_largest(tally.high), total_of(tally.sizes),
                    total_of(tally.shifts)};
}

INLINE real larger(real a, real b) {
    return a > b ? a : b;
}

/* Also tells whether some integers will need more than a byte. */
static RowCode choose_code(Survey row, ptrdiff_t inputs, bool *has_outliers) {
    const real span = -larger(row.low - row.high, row.size * (-WIDEST_SPAN / (real)inputs));
    const real step = larger(larger(span / 254, row.size / LARGEST_TOTAL),
                             larger(row.high, -row.low) / LARGEST_INTEGER);
    *has_outliers = false;
    if (!(row.size <= FLT_MAX) || !(step >= FLT_MIN))
        return (RowCode){.step = row.size <= FLT_MAX ? 0 : NAN, .shift = row.shift};
    const ivec ends = nearest_integers((vec){row.low, row.high} * (1 / step));
    const int32_t low = ends[0], high = ends[1];
    *has_outliers = high - low > 255;
    /* The bytes cover what lies nearest to zero. */
    const int32_t first = (int32_t)max_size(low, min_size(-128, high - 255));
    return (RowCode){.step = step, .offset = first + 128 - FACTOR_BIAS, .shift = row.shift};
}

INLINE void store_integers(int8_t *to, ptrdiff_t high_gap, const real *scaled, ptrdiff_t count,
                           RowCode code, bool with_high) {
    /* A row with a NaN or an infinity gets its NaN from the step, whatever the integers are. */
    const real inverse = code.step > 0 ? 1 / code.step : 0;
    for (ptrdiff_t k = 0; k < count; k += SUM_LANES) {
        uvec low[SUM_VECS], high[SUM_VECS];
        UNROLLED for (int v = 0; v < SUM_VECS; v++) {
            low[v] = (uvec)nearest_integers(vec_load(scaled + k + v * LANES) * inverse) -
                     (uint32_t)code.offset;
            high[v] = ((low[v] + 128 - FACTOR_BIAS) >> 8) + FACTOR_BIAS;
        }
        store_low_bytes(to + k, low);
        if (with_high)
            store_low_bytes(to + 4 * high_gap + k, high);
    }
}

/* Lists the terms in which any of a tile's rows has a high byte. */
static ptrdiff_t list_outliers(int32_t *list, const real *const *rows, int count, ptrdiff_t gap,
                               ptrdiff_t terms) {
    ptrdiff_t found = 0;
    for (ptrdiff_t k = 0; k < terms; k += LANES) {
        uvec any = {0};
        for (int i = 0; i < count; i++)
            any |= (uvec)vec_load(rows[i] + gap + k) ^ FACTOR_BIAS * 0x01010101u;
        if (!any_lane((ivec)(any != 0)))
            continue;
        for (int lane = 0; lane < min_size(LANES, terms - k); lane++) {
            list[found] = (int32_t)(k + lane);
            found += any[lane] != 0;
        }
    }
    return found;
}

/* The values of `real` that a row's low or high bytes take. */
static ptrdiff_t half_row(const FrozenMatrix *matrix) {
    return scratch_stride(round_up(matrix->inputs, SUM_LANES) / 4);
}

/* An odd number of cache lines again. */
static ptrdiff_t row_stride(const FrozenMatrix *matrix) {
    return scratch_stride(2 * half_row(matrix));
}

ptrdiff_t operand_room(const FrozenMatrix *matrix, ptrdiff_t rows) {
    if (matrix->format != WEIGHTS_INT8)
        return 0;
    return rows * row_stride(matrix) + (4 + divide_up(rows, TILE_ROWS)) * half_row(matrix);
}

void encode_operand(Operand *operand, const FrozenMatrix *matrix, real *room) {
    if (matrix->format != WEIGHTS_INT8)
        return;
    const ptrdiff_t gap = half_row(matrix), terms = term_count(matrix), stride = row_stride(matrix);
    const ptrdiff_t padded = round_up(matrix->inputs, SUM_LANES);
    real *scaled = room, *integers = room + 4 * gap, *lists = integers + operand->count * stride;
    operand->high_gap = gap;
    for (ptrdiff_t first = 0, tile = 0, height; first < operand->count; first += height, tile++) {
        height = next_tile_rows(operand->count - first);
        bool has_high[TILE_ROWS], any_high = false;
        for (ptrdiff_t i = 0; i < height; i++) {
            real *to = integers + (first + i) * stride;
            const real *x = operand->rows[first + i];
            const real *next = operand->rows[min_size(first + i + 1, operand->count - 1)];
            const Survey row = matrix->centers ? survey(*matrix, x, next, scaled, true)
                                               : survey(*matrix, x, next, scaled, false);
            const RowCode code = choose_code(row, matrix->inputs, has_high + i);
            if (has_high[i])
                store_integers((int8_t *)to, gap, scaled, padded, code, true);
            else
                store_integers((int8_t *)to, gap, scaled, padded, code, false);
            any_high |= has_high[i];
            operand->rows[first + i] = to;
            operand->codes[first + i] = code;
        }
        for (ptrdiff_t i = 0; any_high && i < height; i++)
            if (!has_high[i])
                memset(integers + (first + i) * stride + gap, FACTOR_BIAS, (size_t)padded);
        int32_t *list = (int32_t *)(lists + tile * gap);
        operand->outliers[tile] = list;
        operand->outlier_counts[tile] =
            any_high ? list_outliers(list, operand->rows + first, (int)height, gap, terms) : 0;
    }
}
#endif
