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

static void walk_stretch(const Walk *walk, ptrdiff_t begin, ptrdiff_t end) {
    bool forward = walk->order == FIRST_TO_LAST;
    for (ptrdiff_t i = 0; i < walk->list->count; i++) {
        const Span *span = &walk->list->spans[forward ? i : walk->list->count - 1 - i];
        ptrdiff_t first = pieces_before(span, begin), count = pieces_before(span, end) - first;
        for (ptrdiff_t j = 0; j < count; j++)
            walk->job(walk->context, piece_of(span, first + (forward ? j : count - 1 - j)));
    }
}

static Status walk_stretches(const void *context, Worker worker) {
    /* Few to a thread, since each looks at every span. */
    enum { MOST_STRETCHES = 8, LEAST_VALUES = 1 << 17 };
    const Walk *walk = context;
    const ptrdiff_t values = walk->list->values;
    const ptrdiff_t each = min_size(values / worker.size / LEAST_VALUES + 1, MOST_STRETCHES);
    for (Claims claims = claims_of(worker, each * worker.size); claim_task(&claims);) {
        ptrdiff_t part = claims.task;
        if (walk->order == LAST_TO_FIRST)
            part += each - 1 - 2 * (part % each);
        Range stretch = share_of(values, 1, part, each * worker.size);
        if (stretch.begin < stretch.end)
            walk_stretch(walk, stretch.begin, stretch.end);
    }
    return STATUS_OK;
}

void for_each_piece(const SpanList *list, ptrdiff_t grain, PieceOrder order, PieceJob job,
                    const void *context) {
    pool_run(threads_for((double)list->values, (double)grain), walk_stretches,
             &(Walk){list, order, job, context});
}
