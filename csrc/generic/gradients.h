/* Norms, clipping and optimizer steps over a whole list of arrays of either precision. */
#pragma once

#include <stdint.h>

#include "generic/spans.h"
#include "kernels/update.h"

/* The p-norm of each unit, of each span and of the list; see `p_norm`. Unless `outside` is NULL,
 * it tells for each span whether a value lies outside [low, high]. */
typedef struct {
    const SpanList *list;
    double p, low, high;
    double *unit_norms, *span_norms, *total;
    bool *outside;
} ListNorms;
Status list_norms(const void *arguments);

/* Multiplies each unit by its factor, unless `factors` is NULL, and clamps to [low, high]. */
typedef struct {
    const double *factors;
    double low, high;
} UnitClips;

/* Clips in place. `factors` has one entry for each unit of the list. */
typedef struct {
    const SpanList *list;
    UnitClips clips;
} ListClip;
Status list_clip(const void *arguments);

/* What goes with one span of weights. The arrays are laid out like it, and `factors` has one entry
 * for each of its units.
 *
 * With `rows`, the span counts the values of `grads` alone. Those are rows of `width` values, and
 * row i belongs to row `rows[i]` of the weights and the buffers. No row comes twice. */
typedef struct {
    UpdateFormula formula;
    const void *grads;
    void *buffers[UPDATE_BUFFERS];
    UnitClips clips;
    const int64_t *rows;
    ptrdiff_t width;
} SpanUpdate;

/* Clips the gradients as it reads them, and updates the weights in `list` and their buffers.
 * Subnormal numbers count as zero. With `in_turn`, spans may overlap: one thread takes them in
 * order. */
typedef struct {
    const SpanList *list;
    const SpanUpdate *updates;
    bool in_turn;
} ListUpdate;
Status list_update(const void *arguments);
