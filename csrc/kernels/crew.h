/* Threads of one job that do a piece of it together, and the scratch memory of such a job. */
#pragma once

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/vec.h"

/* A crew of one needs no barrier. */
typedef struct {
    int rank, size;
    Barrier *barrier;
} Crew;

static inline Range crew_share(Crew crew, ptrdiff_t size, ptrdiff_t unit) {
    return share_of(size, unit, crew.rank, crew.size);
}

/* Returns whether to give up, as `barrier_wait` does. */
static inline bool crew_meet(Crew crew) {
    return barrier_wait(crew.barrier, crew.size);
}

/* The state that all threads of a job have in common. It starts zeroed. */
typedef struct {
    Barrier everyone;
    _Atomic bool out_of_memory;
} Team;

static inline Crew whole_team(Team *team, Worker worker) {
    return (Crew){worker.rank, worker.size, &team->everyone};
}

/* Whether every worker got its scratch. One that went on alone would wait for ever. */
static inline bool team_is_ready(Team *team, Worker worker, bool has_scratch) {
    if (!has_scratch)
        atomic_store(&team->out_of_memory, true);
    crew_meet(whole_team(team, worker));
    return !atomic_load(&team->out_of_memory);
}

/* Aligned pieces of one buffer. The code that cuts them runs twice: on a zeroed arena, which only
 * counts, and again after `arena_open`. The buffer goes back with `buffer_give(arena.memory)`. */
typedef struct {
    real *memory;
    ptrdiff_t used;
} Arena;

static inline real *arena_cut(Arena *arena, ptrdiff_t values) {
    real *piece = arena->memory ? arena->memory + arena->used : NULL;
    arena->used += round_up(values, CACHE_LINE / sizeof(real));
    return piece;
}

static inline bool arena_open(Arena *arena) {
    *arena = (Arena){buffer_take((size_t)max_size(arena->used, 1) * sizeof(real)), 0};
    return arena->memory != NULL;
}

static inline ptrdiff_t length_of(Range range) {
    return range.end - range.begin;
}
