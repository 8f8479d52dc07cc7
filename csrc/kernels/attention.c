/* Each query keeps its largest score and its sum of weights so far, and rescales its result when
 * a block of keys raises that score (Milakov and Gimelshein, 2018; Dao et al., 2022). */
#include "kernels/attention_steps.h"
#include "runtime/buffers.h"

enum {
    /* Queries that go through a block of keys while it is in the second-level cache. */
    QUERY_BLOCK = 8 * TILE_ROWS,
};

typedef struct {
    const Attention *job;
    NarrowFormat format;
    ptrdiff_t parts; /* Each head's blocks of queries are dealt out to this many tasks. */
} Plan;

typedef struct {
    real largest, sum;
} Running;

/* Replaces a query's products with a block of keys by weights, zero from `seen` to `count`.
 * Returns the factor that puts earlier weights on the same scale. */
static real weigh(const Attention *job, Head at, ptrdiff_t query, Range keys, real *row,
                  ptrdiff_t count, Running *running) {
    const ptrdiff_t seen = keys_seen(job, keys, query);
    const real scale = finish_scores(job, at, query, keys.begin, row, seen);
    vec peak = vec_splat(running->largest);
    for (ptrdiff_t j = 0; j < seen; j += LANES) {
        vec scores = scores_at(row, scale, j, seen);
        vec_store(row + j, scores);
        peak = vec_max(scores, peak);
    }
    const real largest = vec_largest(peak), shift = largest == -INFINITY ? 0 : largest;
    const uint32_t bound = word_bound(job->dropout);
    const RandomStream stream = random_stream(job->key, (uint64_t)query_number(job, at, query));
    vec sum = vec_zero();
    ptrdiff_t j = 0;
    for (; j < seen; j += LANES) {
        vec weights = vec_exp_flushing(vec_load(row + j) - shift);
        sum += weights;
        if (bound)
            weights = vec_select(random_hits(stream, keys.begin + j, bound), vec_zero(), weights);
        vec_store(row + j, weights);
    }
    for (; j < count; j += LANES)
        vec_store(row + j, vec_zero());

    real decay = keys.begin == 0 ? 1 : vec_exp(vec_splat(running->largest - shift))[0];
    *running = (Running){largest, running->sum * decay + vec_sum(sum)};
    return decay;
}

/* Returns the sum of the scaled vectors. */
INLINE vec scale_row(real *row, ptrdiff_t count, real factor) {
    vec sum = vec_zero();
    for (ptrdiff_t j = 0; j < count; j += LANES) {
        vec scaled = vec_load_part(row + j, count - j) * factor;
        vec_store_part(row + j, scaled, count - j);
        sum += scaled;
    }
    return sum;
}

/* One head's operands. Keys that were not packed have NULL data. */
typedef struct {
    Head at;
    Rows q, k, v, out, scores;
    Panels packed_keys, values;
} Operands;

static void attend_strip(const Attention *job, const Operands *head, Range queries, Range keys,
                         Running *running) {
    const ptrdiff_t rows = queries.end - queries.begin;
    const ptrdiff_t count = keys_seen(job, keys, queries.end - 1);
    if (count == 0)
        return;
    multiply_by_keys(job, head->scores, from_row(head->q, queries.begin), head->k,
                     head->packed_keys, rows, (Range){keys.begin, keys.begin + count});
    const Rows out = from_row(head->out, queries.begin);
    for (ptrdiff_t i = 0; i < rows; i++) {
        if (is_short(job)) {
            fetch_next_head(&job->q, head->q, queries.begin + i, job->width);
            fetch_next_head(&job->k, head->k, queries.begin + i, job->width);
            fetch_next_head(&job->v, head->v, queries.begin + i, job->value_width);
            fetch_next_head(&job->out, head->out, queries.begin + i, job->value_width);
        }
        real *row = row_at(head->scores, i);
        real decay = weigh(job, head->at, queries.begin + i, keys, row, count, running + i);
        if (decay != 1)
            scale_row(row_at(out, i), job->value_width, decay);
    }
    multiply(out, as_matrix(head->scores), panels_from(head->values, keys.begin, 0), rows,
             job->value_width, count, keys.begin > 0);
}

static void attend_block(const Attention *job, const Operands *head, Range queries) {
    Running running[QUERY_BLOCK];
    for (int i = 0; i < QUERY_BLOCK; i++)
        running[i] = (Running){-INFINITY, 0};
    for (ptrdiff_t key = 0; key < job->keys && !interrupted(); key += KEY_BLOCK)
        for (ptrdiff_t query = queries.begin; query < queries.end; query += TILE_ROWS)
            attend_strip(job, head, (Range){query, min_size(query + TILE_ROWS, queries.end)},
                         (Range){key, min_size(key + KEY_BLOCK, job->keys)},
                         running + (query - queries.begin));

    const real kept = keep_scale(job);
    vec checksum = vec_zero();
    for (ptrdiff_t query = queries.begin; query < queries.end; query++) {
        Running total = running[query - queries.begin];
        real *normalizers = (real *)job->normalizers + 2 * query_number(job, head->at, query);
        normalizers[0] = total.sum == 0 ? 0 : total.largest;
        normalizers[1] = total.sum == 0 ? 0 : 1 / total.sum;
        real *out = row_at(head->out, query);
        if (total.sum != 0) {
            checksum += scale_row(out, job->value_width, normalizers[1] * kept);
            continue;
        }
        memset(out, 0, (size_t)job->value_width * sizeof(real));
        if (job->masks[0].kind == MASK_ABSENT) /* Then every score has overflowed downwards. */
            checksum = vec_splat(NAN);
    }
    report_unless_finite(job, checksum);
}

static Status run_tasks(const void *context, Worker worker) {
    const Plan *plan = context;
    const Attention *job = plan->job;
    const bool pack_keys = job->queries > FEW_QUERIES;
    const bool pack_values = pack_keys || job->value_width % LANES != 0;
    const ptrdiff_t score_size = round_up(TILE_ROWS * SCORE_STRIDE, TILE_COLS);
    const ptrdiff_t key_size = pack_keys ? packed_size(job->width, job->keys) : 0;
    const ptrdiff_t value_size = pack_values ? packed_size(job->keys, job->value_width) : 0;
    real *scores = buffer_take((size_t)(score_size + key_size + value_size) * sizeof(real));
    if (!scores)
        return STATUS_NO_MEMORY;
    real *key_space = scores + score_size, *value_space = key_space + key_size;
    memset(scores, 0, (size_t)score_size * sizeof(real)); /* Rows are read in whole vectors. */

    const ptrdiff_t tasks = job->samples * job->heads * plan->parts;
    for (Claims claims = claims_of(worker, tasks); claim_task(&claims);) {
        const Head at = head_at(job, claims.task / plan->parts);
        const Rows k = rows_of(&job->k, at), v = rows_of(&job->v, at);
        Operands head = {.at = at,
                         .q = rows_of(&job->q, at),
                         .k = k,
                         .v = v,
                         .out = rows_of(&job->out, at),
                         .scores = {scores, SCORE_STRIDE},
                         .values = {v.data, v.stride, 1, NARROW_NONE}};
        if (pack_keys)
            head.packed_keys = packed(key_space, transposed(k), job->width, job->keys, NARROW_NONE);
        if (pack_values)
            head.values =
                packed(value_space, as_matrix(v), job->keys, job->value_width, plan->format);
        for (ptrdiff_t query = claims.task % plan->parts * QUERY_BLOCK; query < job->queries;
             query += plan->parts * QUERY_BLOCK)
            attend_block(job, &head, (Range){query, min_size(query + QUERY_BLOCK, job->queries)});
    }
    buffer_give(scores);
    return STATUS_OK;
}

Status KERNEL(attention)(const void *arguments) {
    const Attention *job = arguments;
    const int threads = attention_threads(job);
    const ptrdiff_t heads = job->samples * job->heads;
    /* Each part packs the keys again, so heads are cut only to keep the threads level. */
    ptrdiff_t parts = 1;
    while (heads * parts % threads != 0 && heads * parts < 8 * threads &&
           parts < divide_up(job->queries, QUERY_BLOCK))
        parts++;
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads, run_tasks, &(Plan){job, format_of(job), parts});
    float_mode_set(mode);
    return status;
}
