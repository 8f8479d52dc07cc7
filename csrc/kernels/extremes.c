#include "kernels/extremes.h"

#include "runtime/buffers.h"
#include "simd/convert.h"
#include "simd/trig.h"

enum {
    GRAIN = 32768,
    /* A task covers at most this many vectors of neighbouring lines, ... */
    STRIP = 64,
    /* ... and at least this many steps and values, so that few partial results go to memory. */
    CHUNK_STEPS = 256,
    CHUNK_VALUES = 32768,
};

/* Lines are cut into chunks. `found` has the results of each, as (outer, chunks, inner). */
typedef struct {
    const Extremes *job;
    Extremes found;
    ptrdiff_t chunk_steps, chunks, strips;
} Plan;

/* The best of each lane so far. Values are negated in the search for the smallest. */
typedef struct {
    vec value;
    ivec place, ties;
} Best;

INLINE Best no_best(void) {
    return (Best){vec_splat(-INFINITY), {0}, {0}};
}

INLINE void consider(Best *best, vec x, ivec place) {
    ivec wins = ~(ivec)(x <= best->value) & (ivec)(best->value == best->value);
    best->ties = (best->ties & ~wins) - (wins | (ivec)(x == best->value));
    best->place = (place & wins) | (best->place & ~wins);
    best->value = vec_select(wins, x, best->value);
}

INLINE vec oriented(vec x, real sign) {
    return (vec)((ivec)x ^ sign_bits(vec_splat(sign)));
}

/* One pass finds a run's largest value. Only a run that is at least the best so far is read again,
 * from the cache, for its places. */
INLINE void search_line(const Plan *plan, Stored x, ptrdiff_t start, ptrdiff_t steps, ptrdiff_t top,
                        ptrdiff_t result) {
    enum { RUN = 16 * LANES };
    real sign = plan->job->largest ? 1 : -1, best = -INFINITY;
    ptrdiff_t first_run = 0, last_run = 0;
    for (ptrdiff_t run = 0; run < steps; run += RUN) {
        ptrdiff_t end = min_size(steps, run + RUN), i = run;
        vec peak = vec_splat(-INFINITY);
        ivec nans = {0};
        for (; i + 2 * LANES <= end; i += 2 * LANES) {
            vec a = oriented(vec_load_stored(x, start + i, LANES), sign);
            vec b = oriented(vec_load_stored(x, start + i + LANES, LANES), sign);
            peak = vec_max(peak, vec_max(a, b));
            nans |= (ivec)(a != a) | (ivec)(b != b);
        }
        for (; i < end; i += LANES) {
            vec a = oriented(vec_load_stored(x, start + i, end - i), sign);
            peak = vec_select(lane_numbers() < (lane_int)(end - i), vec_max(peak, a), peak);
            nans |= (ivec)(a != a);
        }
        if (any_lane(nans)) {
            best = NAN;
            first_run = last_run = run;
            break;
        }
        if (any_lane((ivec)(peak >= best))) {
            real largest = vec_largest(peak);
            first_run = largest > best ? run : first_run;
            best = largest, last_run = run;
        }
    }
    /* Places and counts within a chunk are exact as floats. */
    vec earliest = vec_splat(-INFINITY), ties = vec_zero();
    for (ptrdiff_t i = first_run; i < min_size(steps, last_run + RUN); i += LANES) {
        vec a = oriented(vec_load_stored(x, start + i, steps - i), sign);
        ivec place = lane_numbers() + (lane_int)i;
        ivec hits = ((ivec)(a == best) | (ivec)(a != a)) & (place < (lane_int)steps);
        vec early = -__builtin_convertvector(place, vec);
        earliest = vec_select(hits, vec_max(earliest, early), earliest);
        ties += vec_select(hits, vec_splat(1), vec_zero());
    }
    ((real *)plan->found.values)[result] = best * sign;
    plan->found.places[result] = top - (int64_t)vec_largest(earliest);
    plan->found.ties[result] = (int64_t)vec_sum(ties);
}

INLINE void search_strip(const Plan *plan, Stored x, ptrdiff_t start, ptrdiff_t steps,
                         ptrdiff_t top, ptrdiff_t result, ptrdiff_t width) {
    real sign = plan->job->largest ? 1 : -1;
    ptrdiff_t inner = plan->job->lines.inner;
    Best bests[STRIP];
    for (ptrdiff_t j = 0; j < width; j += LANES)
        bests[j / LANES] = no_best();
    /* A few steps at a time, for which the best stays in registers. */
    for (ptrdiff_t first = 0; first < steps; first += 8) {
        for (ptrdiff_t j = 0; j < width; j += LANES) {
            Best best = bests[j / LANES];
            for (ptrdiff_t t = first; t < min_size(steps, first + 8); t++) {
                vec value = vec_load_stored(x, start + t * inner + j, width - j);
                consider(&best, oriented(value, sign), (ivec){0} + (lane_int)t);
            }
            bests[j / LANES] = best;
        }
    }
    for (ptrdiff_t j = 0; j < width; j++) {
        const Best *best = &bests[j / LANES];
        ((real *)plan->found.values)[result + j] = best->value[j % LANES] * sign;
        plan->found.places[result + j] = top + best->place[j % LANES];
        plan->found.ties[result + j] = best->ties[j % LANES];
    }
}

INLINE void search_tasks(const Plan *plan, Stored x, ptrdiff_t begin, ptrdiff_t end) {
    Lines lines = plan->job->lines;
    if (lines.inner == 1 && plan->chunks == 1) {
        for (ptrdiff_t line = begin; line < end; line++)
            search_line(plan, x, line * lines.count, lines.count, 0, line);
        return;
    }
    for (ptrdiff_t task = begin; task < end; task++) {
        ptrdiff_t chunk = task / plan->strips, left = task % plan->strips * STRIP * LANES;
        ptrdiff_t top = chunk % plan->chunks * plan->chunk_steps;
        ptrdiff_t steps = min_size(plan->chunk_steps, lines.count - top);
        ptrdiff_t start = (chunk / plan->chunks * lines.count + top) * lines.inner + left;
        if (lines.inner == 1)
            search_line(plan, x, start, steps, top, chunk);
        else
            search_strip(plan, x, start, steps, top, chunk * lines.inner + left,
                         min_size(STRIP * LANES, lines.inner - left));
    }
}

static void search(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Plan *plan = context;
    Stored x = plan->job->x;
    if (x.storage == STORED_HALF)
        search_tasks(plan, (Stored){x.data, STORED_HALF}, begin, end);
    else
        search_tasks(plan, (Stored){x.data, STORED_REAL}, begin, end);
}

static void combine_chunks(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const Plan *plan = context;
    const Extremes *job = plan->job, *found = &plan->found;
    const real *values = found->values;
    ptrdiff_t inner = job->lines.inner;
    for (ptrdiff_t result = begin; result < end; result++) {
        ptrdiff_t at = result / inner * plan->chunks * inner + result % inner, best = at;
        int64_t ties = 0;
        for (ptrdiff_t chunk = 0; chunk < plan->chunks && !isnan(values[best]); chunk++) {
            if (!(job->largest ? values[at] <= values[best] : values[at] >= values[best]))
                best = at, ties = 0;
            ties += values[at] == values[best] ? found->ties[at] : 0;
            at += inner;
        }
        ((real *)job->values)[result] = values[best];
        job->places[result] = found->places[best];
        job->ties[result] = ties;
    }
}

Status KERNEL(extremes)(const void *arguments) {
    const Extremes *job = arguments;
    Lines lines = job->lines;
    Plan plan = {.job = job, .found = *job, .strips = divide_up(lines.inner, STRIP * LANES)};
    plan.chunk_steps = even_block(lines.count, max_size(CHUNK_STEPS, CHUNK_VALUES / lines.inner));
    plan.chunks = divide_up(lines.count, plan.chunk_steps);
    ptrdiff_t results = lines.outer * lines.inner, partials = results * plan.chunks;
    int64_t *scratch = NULL;
    if (plan.chunks > 1) {
        if (!(scratch = buffer_take(3 * (size_t)partials * sizeof(int64_t))))
            return STATUS_NO_MEMORY;
        plan.found.places = scratch;
        plan.found.ties = scratch + partials;
        plan.found.values = scratch + 2 * partials;
    }
    ptrdiff_t task_values = plan.chunk_steps * min_size(lines.inner, STRIP * LANES) + 4 * LANES;
    parallel_for(lines.outer * plan.chunks * plan.strips, divide_up(GRAIN, task_values), search,
                 &plan);
    if (scratch)
        parallel_for(results, divide_up(GRAIN / 8, plan.chunks), combine_chunks, &plan);
    buffer_give(scratch);
    return STATUS_OK;
}
