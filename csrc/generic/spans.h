/* A list of arrays that one job works through, as if they were one.
 *
 * An array is cut into equal units, such as its rows, and a unit into pieces. Where pieces begin
 * depends on the sizes alone, so the thread count cannot change a sum over pieces. */
#pragma once

#include "runtime/kernel.h"
#include "runtime/sizes.h"

/* 64 kB of float32: long enough to hide a call, short enough to be read twice from the cache. */
enum { PIECE_VALUES = 16384 };

/* `units * unit_size` contiguous values, and how much of the list comes before them. */
typedef struct {
    void *data;
    Precision precision;
    ptrdiff_t units, unit_size;
    ptrdiff_t first_value, first_unit, first_piece;
} Span;

/* Starts with zero counts, and with room in `spans` for all that will be appended. */
typedef struct {
    Span *spans;
    ptrdiff_t count, values, units, pieces;
} SpanList;

void spans_append(SpanList *list, void *data, Precision precision, ptrdiff_t units,
                  ptrdiff_t unit_size);

static inline ptrdiff_t pieces_per_unit(const Span *span) {
    return divide_up(span->unit_size, PIECE_VALUES);
}

typedef struct {
    const Span *span;
    ptrdiff_t number;       /* within the list */
    ptrdiff_t unit, offset; /* within the span */
    ptrdiff_t size;         /* at least 1 */
} Piece;

/* Where the piece lies in `data`, which is laid out like its span. NULL stays NULL. */
static inline void *piece_within(const void *data, Piece piece) {
    size_t value_bytes = piece.span->precision == FLOAT32 ? sizeof(float) : sizeof(double);
    return data ? (char *)data + (size_t)piece.offset * value_bytes : NULL;
}

/* A pass that goes backward after one that went forward starts on what is still in the cache. */
typedef enum { FIRST_TO_LAST, LAST_TO_FIRST } PieceOrder;

typedef void (*PieceJob)(const void *context, Piece piece);

/* Runs `job` once on each piece. Each thread gets a stretch of about `grain` values or more. */
void for_each_piece(const SpanList *list, ptrdiff_t grain, PieceOrder order, PieceJob job,
                    const void *context);
