/* What the forward and backward step loops share: where rows lie, and who computes what. */
#pragma once

#include "kernels/recurrent.h"
#include "kernels/tile.h"
#include "runtime/buffers.h"
#include "runtime/pool.h"

/* Rows of a step that go through the product and the gates together, while they are in cache. */
enum { BLOCK_ROWS = 16 * TILE_ROWS };

static inline ptrdiff_t first_row(const Recurrence *layer, ptrdiff_t step) {
    return layer->offsets ? layer->offsets[step] : step * layer->batch;
}

static inline ptrdiff_t total_rows(const Recurrence *layer) {
    return first_row(layer, layer->steps);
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

/* The team forms `groups` of `members`. A group takes every `groups`-th sequence, which balances
 * their lengths, and never waits for another group. Its members share out the hidden units, and
 * meet at every step. */
typedef struct {
    int group, groups, members;
    Range units, outputs; /* This worker's hidden units, and its part of h. */
    Barrier *step_barrier;
} Share;

/* The state that a team has in common. */
typedef struct {
    Barrier everyone, groups[MAX_THREADS / 2];
    _Atomic bool out_of_memory;
} Team;

#define recurrent_threads KERNEL(recurrent_threads)
#define recurrent_share KERNEL(recurrent_share)
int recurrent_threads(const Recurrence *layer);
Share recurrent_share(const Recurrence *layer, Team *team, Worker worker);

/* How many of the first `count` sequences are this worker's. Its i-th is `sequence_at(i)`. */
static inline ptrdiff_t own_count(const Share *share, ptrdiff_t count) {
    return (count + share->groups - 1 - share->group) / share->groups;
}

static inline ptrdiff_t sequence_at(const Share *share, ptrdiff_t i) {
    return share->group + i * share->groups;
}

static inline ptrdiff_t length_of(Range range) {
    return range.end - range.begin;
}

/* The buffers that one thread has taken, so that they are checked and given back together. */
typedef struct {
    void *buffers[10];
    int count;
    bool failed;
} Scratch;

static inline real *scratch_take(Scratch *scratch, ptrdiff_t values) {
    real *buffer = buffer_take((size_t)values * sizeof(real));
    scratch->buffers[scratch->count++] = buffer;
    scratch->failed |= !buffer;
    return buffer;
}

static inline void scratch_give(Scratch *scratch) {
    while (scratch->count > 0)
        buffer_give(scratch->buffers[--scratch->count]);
}

/* Whether every worker got its scratch. One that went on alone would wait for ever. */
static inline bool team_is_ready(Team *team, Worker worker, const Scratch *scratch) {
    if (scratch->failed)
        atomic_store(&team->out_of_memory, true);
    barrier_wait(&team->everyone, worker.size);
    return !atomic_load(&team->out_of_memory);
}
