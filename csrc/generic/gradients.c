#include "generic/gradients.h"

#include <math.h>
#include <string.h>

#include "kernels/p_norm.h"
#include "runtime/buffers.h"

/* Values per thread. Each is some microseconds of work, several times the cost of a hand-over. */
enum { SCAN_GRAIN = 32768, UPDATE_GRAIN = 12288 };

typedef struct {
    double *norms;
    bool *outside;
    const ListNorms *request;
    FloatMode exact_mode;
} PieceResults;

static void measure_piece(const void *context, Piece piece) {
    const PieceResults *results = context;
    const ListNorms *request = results->request;
    const void *values = piece_within(piece.span->data, piece);
    Precision precision = piece.span->precision;
    p_norm_kernel(precision)(&(PNorm){values, piece.size, request->p, results->exact_mode,
                                      &results->norms[piece.number]});
    if (request->outside)
        find_outside_kernel(precision)(&(FindOutside){
            values, piece.size, request->low, request->high, &results->outside[piece.number]});
}

Status list_norms(const void *arguments) {
    const ListNorms *request = arguments;
    const SpanList *list = request->list;
    double *piece_norms = buffer_take((size_t)(list->pieces + 1) * (sizeof(double) + sizeof(bool)));
    if (!piece_norms)
        return STATUS_NO_MEMORY;
    PieceResults results = {piece_norms, (bool *)(piece_norms + list->pieces), request,
                            flush_subnormals()};
    for_each_piece(list, SCAN_GRAIN, FIRST_TO_LAST, measure_piece, &results);
    float_mode_set(results.exact_mode);

    for (ptrdiff_t i = 0; i < list->count; i++) {
        const Span *span = &list->spans[i];
        ptrdiff_t pieces = pieces_per_unit(span);
        double *unit_norms = request->unit_norms + span->first_unit;
        for (ptrdiff_t unit = 0; unit < span->units; unit++)
            unit_norms[unit] =
                combine_norms(piece_norms + span->first_piece + unit * pieces, pieces, request->p);
        request->span_norms[i] = combine_norms(unit_norms, span->units, request->p);
        if (request->outside)
            request->outside[i] =
                memchr(results.outside + span->first_piece, true, (size_t)(span->units * pieces));
    }
    *request->total = combine_norms(request->span_norms, list->count, request->p);
    buffer_give(piece_norms);
    return STATUS_OK;
}

static Clip clip_of_unit(UnitClips clips, ptrdiff_t unit) {
    return (Clip){clips.factors ? clips.factors[unit] : 1, clips.low, clips.high};
}

static void clip_piece(const void *context, Piece piece) {
    const ListClip *request = context;
    Clip clip = clip_of_unit(request->clips, piece.span->first_unit + piece.unit);
    if (clip.factor != 1 || clip.low > -INFINITY || clip.high < INFINITY)
        clip_run_kernel(piece.span->precision)(
            &(ClipRun){piece_within(piece.span->data, piece), piece.size, clip});
}

Status list_clip(const void *arguments) {
    const ListClip *request = arguments;
    for_each_piece(request->list, SCAN_GRAIN, LAST_TO_FIRST, clip_piece, request);
    return STATUS_OK;
}

/* Updates the weights at `target` from the gradients at `piece`. */
static void update_at(const SpanUpdate *update, Piece piece, Piece target, const int64_t *rows,
                      ptrdiff_t row_count) {
    UpdateRun run = {.formula = &update->formula,
                     .weights = piece_within(piece.span->data, target),
                     .grads = piece_within(update->grads, piece),
                     .rows = rows,
                     .count = piece.size,
                     .row_count = row_count,
                     .width = rows ? update->width : 0,
                     .clip = clip_of_unit(update->clips, piece.unit)};
    for (int j = 0; j < UPDATE_BUFFERS; j++)
        run.buffers[j] = piece_within(update->buffers[j], target);
    update_run_kernel(piece.span->precision)(&run);
}

/* A piece is the end of a row, whole rows, and the start of another. */
static void update_rows(const SpanUpdate *update, Piece piece) {
    const ptrdiff_t width = update->width, end = piece.offset + piece.size;
    while (piece.offset < end) {
        Piece target = piece;
        target.offset = piece.offset % width;
        piece.size = min_size(width - target.offset, end - piece.offset);
        ptrdiff_t row_count = piece.size == width ? (end - piece.offset) / width : 1;
        update_at(update, piece, target, update->rows + piece.offset / width, row_count);
        piece.offset += row_count * piece.size;
    }
}

static void update_piece(const void *context, Piece piece) {
    const ListUpdate *request = context;
    const SpanUpdate *update = &request->updates[piece.span - request->list->spans];
    if (update->rows)
        update_rows(update, piece);
    else
        update_at(update, piece, piece, NULL, 0);
}

Status list_update(const void *arguments) {
    const ListUpdate *request = arguments;
    FloatMode mode = flush_subnormals();
    if (request->in_turn)
        for_each_piece(request->list, PTRDIFF_MAX, FIRST_TO_LAST, update_piece, request);
    else
        for_each_piece(request->list, UPDATE_GRAIN, LAST_TO_FIRST, update_piece, request);
    float_mode_set(mode);
    return STATUS_OK;
}
