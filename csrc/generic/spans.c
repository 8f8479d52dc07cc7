#include "generic/spans.h"

#include "runtime/pool.h"

void spans_append(SpanList *list, void *data, Precision precision, ptrdiff_t units,
                  ptrdiff_t unit_size) {
    Span *span = &list->spans[list->count++];
    *span = (Span){data, precision, units, unit_size, list->values, list->units, list->pieces};
    list->values += units * unit_size;
    list->units += units;
    list->pieces += units * pieces_per_unit(span);
}

typedef struct {
    const SpanList *list;
    PieceOrder order;
    PieceJob job;
    const void *context;
} Walk;

/* How many pieces of the span come before a cut near value number `value` of the list. */
static ptrdiff_t pieces_before(const Span *span, ptrdiff_t value) {
    ptrdiff_t within = value - span->first_value;
    if (within <= 0)
        return 0;
    if (within >= span->units * span->unit_size)
        return span->units * pieces_per_unit(span);
    return within / span->unit_size * pieces_per_unit(span) +
           (within % span->unit_size + PIECE_VALUES / 2) / PIECE_VALUES;
}

static Piece piece_of(const Span *span, ptrdiff_t index) {
    ptrdiff_t unit = index / pieces_per_unit(span);
    ptrdiff_t start = index % pieces_per_unit(span) * PIECE_VALUES;
    return (Piece){span, span->first_piece + index, unit, unit * span->unit_size + start,
                   min_size(PIECE_VALUES, span->unit_size - start)};
}

static void walk_stretch(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Walk *walk = context;
    bool forward = walk->order == FIRST_TO_LAST;
    for (ptrdiff_t i = 0; i < walk->list->count; i++) {
        const Span *span = &walk->list->spans[forward ? i : walk->list->count - 1 - i];
        ptrdiff_t first = pieces_before(span, begin), count = pieces_before(span, end) - first;
        for (ptrdiff_t j = 0; j < count; j++)
            walk->job(walk->context, piece_of(span, first + (forward ? j : count - 1 - j)));
    }
}

void for_each_piece(const SpanList *list, ptrdiff_t grain, PieceOrder order, PieceJob job,
                    const void *context) {
    parallel_for(list->values, grain, walk_stretch, &(Walk){list, order, job, context});
}
