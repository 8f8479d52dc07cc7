/* The weights p are computed again, a block at a time. With d = dropout(p) and g = grad:
 *
 *   grad_v = d^T g
 *   s = d * (g v^T) - p * (the dot product of a row of g and of out), the gradient of the scores
 *   grad_q = scale s k
 *   grad_k = scale s^T q */
#include "kernels/attention_steps.h"
#include "runtime/buffers.h"

typedef struct {
    const AttentionGrad *job;
    NarrowFormat format;
} Plan;

/* One head's operands, and the thread's space for a block of queries. */
typedef struct {
    Head at;
    Rows q, k, v, out, grad, grad_q, grad_k, grad_v, grad_scores;
    Panels keys, keys_transposed, values_transposed;
    Rows weights, slopes;
    real *query_space, *grad_space;
} Operands;

/* From a query's q k^T in `weights` and g v^T in `slopes`, leaves d and scale s in them. */
static void differentiate_row(const Attention *forward, const Operands *head, ptrdiff_t query,
                              Range keys, real *weights, real *slopes, ptrdiff_t count,
                              real along_out) {
    const Head at = head->at;
    const ptrdiff_t seen = keys_seen(forward, keys, query);
    const ptrdiff_t number = query_number(forward, at, query);
    const real to_scores = finish_scores(forward, at, query, keys.begin, weights, seen);
    const real *normalizers = (const real *)forward->normalizers + 2 * number;
    const real shift = normalizers[0], share = normalizers[1];
    const real scale = (real)forward->scale, kept = keep_scale(forward);
    const uint32_t bound = word_bound(forward->dropout);
    const RandomStream stream = random_stream(forward->key, (uint64_t)number);
    real *grad_scores =
        head->grad_scores.data ? row_at(head->grad_scores, query) + keys.begin : NULL;

    ptrdiff_t j = 0;
    for (; j < seen; j += LANES) {
        /* No score exceeds `shift`. The bound keeps the compiler from fusing the scaling with the
         * subtraction, which would round otherwise than the forward pass did. */
        vec scores = vec_min(vec_splat(shift), scores_at(weights, to_scores, j, seen));
        vec p = vec_exp_flushing(scores - shift) * share, d = p;
        if (bound)
            d = vec_select(random_hits(stream, keys.begin + j, bound), vec_zero(), p * kept);
        vec s = d * vec_load_part(slopes + j, seen - j) - p * along_out;
        if (grad_scores)
            vec_store_part(grad_scores + j, s, seen - j);
        vec_store(weights + j, d);
        vec_store(slopes + j, s * scale);
    }
    for (; j < count; j += LANES) {
        vec_store(weights + j, vec_zero());
        vec_store(slopes + j, vec_zero());
    }
    /* For a key with all the weight, s is only rounding error. */
    for (j = 0; share == 1 && j < seen; j += LANES) {
        vec factor = vec_select(vec_load(weights + j) == kept, vec_zero(), vec_splat(1));
        vec_store(slopes + j, vec_load(slopes + j) * factor);
        if (grad_scores)
            vec_store_part(grad_scores + j, vec_load_part(grad_scores + j, seen - j) * factor,
                           seen - j);
    }
}

INLINE vec checksum_of(Rows matrix, ptrdiff_t rows, ptrdiff_t cols) {
    vec total = vec_zero();
    for (ptrdiff_t i = 0; i < rows; i++) {
        vec sum = vec_zero();
        for (ptrdiff_t j = 0; j < cols; j += LANES)
            sum += vec_load_part(row_at(matrix, i) + j, cols - j);
        total += sum;
    }
    return total;
}

static void fetch_next_rows(const AttentionGrad *job, const Operands *head, ptrdiff_t row) {
    const Attention *forward = &job->forward;
    fetch_next_head(&forward->q, head->q, row, forward->width);
    fetch_next_head(&forward->k, head->k, row, forward->width);
    fetch_next_head(&forward->v, head->v, row, forward->value_width);
    fetch_next_head(&forward->out, head->out, row, forward->value_width);
    fetch_next_head(&job->grad, head->grad, row, forward->value_width);
    fetch_next_head(&job->grad_q, head->grad_q, row, forward->width);
    fetch_next_head(&job->grad_k, head->grad_k, row, forward->width);
    fetch_next_head(&job->grad_v, head->grad_v, row, forward->value_width);
}

static void differentiate_block(const AttentionGrad *job, const Operands *head, Range queries) {
    const Attention *forward = &job->forward;
    const ptrdiff_t rows = queries.end - queries.begin;
    const ptrdiff_t width = forward->width, value_width = forward->value_width;
    const Rows q = from_row(head->q, queries.begin), grad = from_row(head->grad, queries.begin);
    const Panels packed_q = packed(head->query_space, as_matrix(q), rows, width, head->keys.format);
    const Panels packed_grad =
        packed(head->grad_space, as_matrix(grad), rows, value_width, head->keys.format);
    real along_out[GRAD_QUERY_BLOCK];
    for (ptrdiff_t i = 0; i < rows; i++)
        along_out[i] =
            (real)row_dot(row_at(grad, i), 0, row_at(head->out, queries.begin + i), value_width);

    for (ptrdiff_t key = 0; key < forward->keys; key += KEY_BLOCK) {
        const Range keys = {key, min_size(key + KEY_BLOCK, forward->keys)};
        const ptrdiff_t count = keys_seen(forward, keys, queries.end - 1);
        if (count == 0 || interrupted())
            break;
        for (ptrdiff_t first = 0; first < rows; first += TILE_ROWS) {
            const ptrdiff_t height = min_size(TILE_ROWS, rows - first);
            const ptrdiff_t query = queries.begin + first;
            const ptrdiff_t seen = keys_seen(forward, keys, query + height - 1);
            const Rows weights = from_row(head->weights, first);
            const Rows slopes = from_row(head->slopes, first);
            multiply_by_keys(forward, weights, from_row(q, first), head->k, head->keys_transposed,
                             height, (Range){key, key + seen});
            multiply(slopes, as_matrix(from_row(grad, first)),
                     panels_from(head->values_transposed, 0, key), height, seen, value_width,
                     false);
            for (ptrdiff_t i = 0; i < height; i++) {
                if (is_short(forward))
                    fetch_next_rows(job, head, query + i);
                differentiate_row(forward, head, query + i, keys, row_at(weights, i),
                                  row_at(slopes, i), count, along_out[first + i]);
            }
            multiply(from_row(head->grad_q, query), as_matrix(slopes),
                     panels_from(head->keys, key, 0), height, width, seen, key > 0);
        }
        multiply(from_row(head->grad_v, key), transposed(head->weights), packed_grad, count,
                 value_width, rows, true);
        multiply(from_row(head->grad_k, key), transposed(head->slopes), packed_q, count, width,
                 rows, true);
    }
    /* A bad key, value or `grad` reaches grad_q, and a bad query the first key's gradient. */
    report_unless_finite(forward, checksum_of(from_row(head->grad_q, queries.begin), rows, width) +
                                      checksum_of(head->grad_k, 1, width));
}

static void clear(Rows matrix, ptrdiff_t rows, ptrdiff_t cols) {
    for (ptrdiff_t i = 0; i < rows; i++)
        for (ptrdiff_t j = 0; j < cols; j += LANES)
            vec_store_part(row_at(matrix, i) + j, vec_zero(), cols - j);
}

/* `own` is the head's place in the results. */
static void differentiate_part(const Plan *plan, Head own, ptrdiff_t part, real *scratch) {
    const AttentionGrad *job = plan->job;
    const Attention *forward = &job->forward;
    const ptrdiff_t keys = forward->keys, width = forward->width;
    const ptrdiff_t value_width = forward->value_width;
    const ptrdiff_t block = round_up(even_block(forward->queries, GRAD_QUERY_BLOCK), TILE_ROWS);
    const Head at = {job->first_sample + own.sample, job->first_head + own.head};
    const Head share = {part * job->samples + own.sample, own.head};
    const Rows k = rows_of(&forward->k, at), v = rows_of(&forward->v, at);
    Operands head = {.at = at,
                     .q = rows_of(&forward->q, at),
                     .k = k,
                     .v = v,
                     .out = rows_of(&forward->out, at),
                     .grad = rows_of(&job->grad, at),
                     .grad_q = rows_of(&job->grad_q, own),
                     .grad_k = rows_of(&job->grad_k, share),
                     .grad_v = rows_of(&job->grad_v, share)};
    if (job->grad_scores.data)
        head.grad_scores = rows_of(&job->grad_scores, own);
    head.keys =
        packed(carve(&scratch, packed_size(keys, width)), as_matrix(k), keys, width, plan->format);
    if (forward->queries > FEW_QUERIES)
        head.keys_transposed = packed(carve(&scratch, packed_size(width, keys)), transposed(k),
                                      width, keys, NARROW_NONE);
    head.values_transposed = packed(carve(&scratch, packed_size(value_width, keys)), transposed(v),
                                    value_width, keys, plan->format);
    head.weights = (Rows){carve(&scratch, block * SCORE_STRIDE), SCORE_STRIDE};
    head.slopes = (Rows){carve(&scratch, block * SCORE_STRIDE), SCORE_STRIDE};
    head.query_space = carve(&scratch, packed_size(block, width));
    head.grad_space = scratch;

    clear(head.grad_k, keys, width);
    clear(head.grad_v, keys, value_width);
    for (ptrdiff_t query = part * block; query < forward->queries; query += job->parts * block)
        differentiate_block(job, &head, (Range){query, min_size(query + block, forward->queries)});
}

static Status run_tasks(const void *context, Worker worker) {
    const Plan *plan = context;
    const Attention *forward = &plan->job->forward;
    const ptrdiff_t both_widths = forward->width + forward->value_width;
    const ptrdiff_t size = packed_size(forward->keys, forward->width) +
                           packed_size(both_widths, forward->keys) +
                           packed_size(GRAD_QUERY_BLOCK, both_widths + TILE_COLS) +
                           2 * round_up(GRAD_QUERY_BLOCK * SCORE_STRIDE, TILE_COLS);
    real *scratch = buffer_take((size_t)size * sizeof(real));
    if (!scratch)
        return STATUS_NO_MEMORY;
    const ptrdiff_t parts = plan->job->parts, heads = plan->job->heads;
    const ptrdiff_t tasks = plan->job->samples * heads * parts;
    for (Claims claims = claims_of(worker, tasks); claim_task(&claims);)
        differentiate_part(plan, (Head){claims.task / parts / heads, claims.task / parts % heads},
                           claims.task % parts, scratch);
    buffer_give(scratch);
    return STATUS_OK;
}

Status KERNEL(attention_grad)(const void *arguments) {
    const AttentionGrad *job = arguments;
    FloatMode mode = flush_subnormals();
    Status status = pool_run(attention_threads(&job->forward), run_tasks,
                             &(Plan){job, format_of(&job->forward)});
    float_mode_set(mode);
    return status;
}
