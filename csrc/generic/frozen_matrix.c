#include "generic/frozen_matrix.h"

#include <string.h>

/* Weights that are worth a thread. */
enum { THREAD_GRAIN = 1 << 14 };

static inline void move_term(char *packed, char *plain, size_t size, bool packs) {
    memcpy(packs ? packed : plain, packs ? plain : packed, size);
}

static inline __attribute__((always_inline)) void move_row(FrozenMatrix matrix, ptrdiff_t output,
                                                           char *plain, bool packs) {
    const ptrdiff_t terms = term_count(&matrix), size = term_bytes(matrix.format);
    const ptrdiff_t col = output % FROZEN_STRIP, in_panel = col % matrix.panel_cols;
    const ptrdiff_t left_over = matrix.format == WEIGHTS_INT8 ? matrix.inputs % 4 : 0;
    char *strip = (char *)matrix.panels + output / FROZEN_STRIP * strip_bytes(&matrix);
    for (ptrdiff_t first = 0, depth; first < terms; first += depth) {
        depth = min_size(block_terms(&matrix), terms - first);
        char *packed = strip + (first * FROZEN_STRIP + (col - in_panel) * depth + in_panel) * size;
        for (ptrdiff_t k = left_over > 0; k < depth; k++) {
            if (size == 2)
                move_term(packed, plain, 2, packs);
            else
                move_term(packed, plain, 4, packs);
            packed += matrix.panel_cols * size;
            plain += size;
        }
        if (left_over)
            move_term(packed, plain, (size_t)left_over, packs);
    }
}

static char *plain_row(const FrozenRows *rows, ptrdiff_t row) {
    const WeightFormat format = rows->matrix->format;
    return (char *)rows->values +
           row * rows->matrix->inputs * (format == WEIGHTS_INT8 ? 1 : term_bytes(format));
}

static void pack_strips(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const FrozenRows *rows = context;
    const FrozenMatrix *matrix = rows->matrix;
    for (ptrdiff_t row = begin * FROZEN_STRIP; row < min_size(end * FROZEN_STRIP, rows->count);
         row++) {
        move_row(*matrix, row, plain_row(rows, row), true);
        if (matrix->format != WEIGHTS_INT8)
            continue;
        const int8_t *values = (const int8_t *)plain_row(rows, row);
        uint32_t total = 0;
        for (ptrdiff_t k = 0; k < matrix->inputs; k++)
            total += (uint32_t)values[k];
        matrix->totals[row] = (int32_t)total;
    }
}

static void unpack_rows(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const FrozenRows *rows = context;
    for (ptrdiff_t row = begin; row < end; row++)
        move_row(*rows->matrix, rows->outputs[row], plain_row(rows, row), false);
}

bool are_int8_rows_bounded(const FrozenRows *rows) {
    const ptrdiff_t inputs = rows->matrix->inputs;
    bool exceeds = false;
    for (ptrdiff_t row = 0; row < rows->count; row++) {
        const int8_t *values = (const int8_t *)plain_row(rows, row);
        for (ptrdiff_t k = 0; k + 1 < inputs; k += 2)
            exceeds |= (unsigned)(values[k] + values[k + 1] + 128) > 256;
        exceeds |= memchr(values, 0x80, (size_t)inputs) != NULL;
    }
    return !exceeds;
}

Status pack_frozen_rows(const void *arguments) {
    const FrozenRows *rows = arguments;
    parallel_for(divide_up(rows->count, FROZEN_STRIP), THREAD_GRAIN / strip_bytes(rows->matrix),
                 pack_strips, rows);
    return STATUS_OK;
}

Status unpack_frozen_rows(const void *arguments) {
    const FrozenRows *rows = arguments;
    parallel_for(rows->count, THREAD_GRAIN / rows->matrix->inputs, unpack_rows, rows);
    return STATUS_OK;
}
