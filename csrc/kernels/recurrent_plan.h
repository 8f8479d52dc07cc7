/* What the forward and backward step loops share: where rows lie, and who computes what. */
#pragma once

#include "kernels/recurrent.h"
#include "kernels/step_product.h"

static inline ptrdiff_t first_row(const Recurrence *layer, ptrdiff_t step) {
    return layer->offsets ? layer->offsets[step] : step * layer->batch;
}

static inline ptrdiff_t total_rows(const Recurrence *layer) {
    return first_row(layer, layer->steps);
}

static inline double weight_bytes(const Recurrence *layer) {
    return (double)gate_count(layer->cell) * layer->hidden * (layer->inputs + layer->outputs) *
           sizeof(real);
}

/* The rows of one step. Sequence b has row `first + b` if b < `count`. */
typedef struct {
    ptrdiff_t first, count;
} Step;

/* The step that runs in the given turn, which has no rows before the first or after the last. */
static inline Step step_at(const Recurrence *layer, ptrdiff_t turn) {
    if (turn < 0 || turn >= layer->steps)
        return (Step){0, 0};
    ptrdiff_t step = layer->reverse ? layer->steps - 1 - turn : turn;
    return (Step){first_row(layer, step), first_row(layer, step + 1) - first_row(layer, step)};
}

/* The h that sequence b has after `step`; its initial one if it has no row there. */
static inline const real *h_after(const Recurrence *layer, Step step, ptrdiff_t b) {
    return b < step.count ? (const real *)layer->y + (step.first + b) * layer->y_stride
                          : (const real *)layer->h0 + b * layer->outputs;
}

/* Those of some sequences that have a row in `step`. */
static inline Range running_in(Step step, Range sequences) {
    return (Range){sequences.begin, max_size(sequences.begin, min_size(sequences.end, step.count))};
}

#define rows_of_sequences KERNEL(rows_of_sequences)
ptrdiff_t rows_of_sequences(const Recurrence *layer, Range sequences);

/* Piece `part` of some sequences, cut into `parts` with about as many rows each. Neighbours stay
 * together: if threads took turns, each would fetch the other's rows ahead along with its own. */
#define share_of_sequences KERNEL(share_of_sequences)
Range share_of_sequences(const Recurrence *layer, Range sequences, int part, int parts);

#define recurrent_threads KERNEL(recurrent_threads)
int recurrent_threads(const Recurrence *layer);

/* Threads form groups. A group takes some of the sequences, and never waits for another group. Its
 * members share out the hidden units, and meet at every step.
 *
 * This is the fastest size of a group, up to `most`, when `threads` share one of `parts` of the
 * batch. It divides `threads`. */
#define members_per_group KERNEL(members_per_group)
int members_per_group(const Recurrence *layer, int parts, int threads, int most);

typedef struct {
    Team team;
    Barrier groups[MAX_THREADS / 2];
} Meetings;

/* A worker's place. Those with the same rank in their groups use the same packed weights, and pack
 * them together as `packers`. Groups that outnumber the sequences have a rank past its size. */
typedef struct {
    Crew group, packers;
    Range units, outputs; /* Its hidden units, and its part of h. */
} Share;

static inline Share share_in_group(const Recurrence *layer, Meetings *meetings, Worker worker,
                                   int members) {
    const int number = worker.rank / members;
    const Crew group = {worker.rank % members, members,
                        members > 1 ? &meetings->groups[number] : NULL};
    return (Share){group,
                   {number, (int)min_size(worker.size / members, max_size(layer->batch, 1)), NULL},
                   crew_share(group, layer->hidden, LANES),
                   crew_share(group, layer->outputs, LANES)};
}

/* Each member's columns of packed weights start a panel, for which this many are kept spare. */
static inline ptrdiff_t spare_cols(int members) {
    return (members - 1) * TILE_COLS;
}

static inline ptrdiff_t first_packed_col(const Share *share, ptrdiff_t cols_before) {
    return cols_before / TILE_COLS * TILE_COLS + share->group.rank * TILE_COLS;
}
