/* The forward recursion keeps logarithms, shifted so that each step's best is 0, but sums over the
 * tag before as a product with exp(moves). A step at which such a sum nearly underflows is redone
 * in logarithms. Going back needs no second recursion: given a tag, the forward values tell the
 * chances of the one before it. */
#include "kernels/crf.h"

#include <float.h>
#include <string.h>

#include "runtime/buffers.h"
#include "simd/log.h"

#define IMPOSSIBLE ((real) - INFINITY)
/* Subtracted in place of an impossible maximum, where infinity minus infinity would be NaN. */
#define LOWEST BY_PRECISION(-FLT_MAX, -DBL_MAX)
/* Beside a sum above this, the terms that underflowed do not show. */
#define SAFE_SUM BY_PRECISION(1e-24f, 1e-280)

enum { THREAD_GRAIN = 4000 };

/* The moves in whole vectors. `factors` is exp(moves - tops), with the top of each column. */
typedef struct {
    const Crf *call;
    ptrdiff_t tags, vectors;
    vec *moves, *factors, *tops;
} Model;

typedef struct {
    ptrdiff_t row;
    bool in_logs;
} Step;

/* One sequence. The first three arrays have a row of vectors for each step. */
typedef struct {
    Model model;
    ptrdiff_t length;
    Step *steps;
    vec *alpha;
    vec *sums;  /* Over the tag before, or with `in_logs` their logarithms. */
    vec *means; /* Given a tag, the expected sum of the weights before it. */
    vec *chances, *marginals, *slopes, *work, *grad_moves;
} Chain;

INLINE real *lanes(const vec *row) {
    return (real *)row;
}

INLINE vec load_tags(const Model *model, const void *matrix, ptrdiff_t row, ptrdiff_t v) {
    const real *from = (const real *)matrix + row * model->tags + v * LANES;
    return vec_load_part(from, model->tags - v * LANES);
}

INLINE void store_tags(const Model *model, void *matrix, ptrdiff_t row, const vec *values,
                       real scale) {
    for (ptrdiff_t j = 0; j < model->tags; j += LANES)
        vec_store_part((real *)matrix + row * model->tags + j, values[j / LANES] * scale,
                       model->tags - j);
}

/* Makes the largest of a row 0 and its spare lanes impossible. Returns the shift. */
static real shift_to_zero(const Model *model, vec *row) {
    const ptrdiff_t last = model->vectors - 1;
    row[last] = vec_select(lane_numbers() < (lane_int)(model->tags - last * LANES), row[last],
                           vec_splat(IMPOSSIBLE));
    vec tops = vec_splat(LOWEST);
    for (ptrdiff_t v = 0; v <= last; v++)
        tops = vec_max(row[v], tops);
    const real top = vec_largest(tops);
    for (ptrdiff_t v = 0; v <= last; v++)
        row[v] -= top;
    return top;
}

/* The best of before[i] + moves[i, j] over i, for a vector of j. */
INLINE vec best_arrival(const Model *model, const vec *before, ptrdiff_t v) {
    vec best = vec_splat(IMPOSSIBLE);
    for (ptrdiff_t i = 0; i < model->tags; i++)
        best = vec_max(lanes(before)[i] + model->moves[i * model->vectors + v], best);
    return best;
}

static vec arrival_in_logs(const Model *model, const vec *before, ptrdiff_t v) {
    const vec top = vec_max(best_arrival(model, before, v), vec_splat(LOWEST));
    vec sum = vec_zero();
    for (ptrdiff_t i = 0; i < model->tags; i++)
        sum += vec_exp(lanes(before)[i] + model->moves[i * model->vectors + v] - top);
    return top + vec_log(sum);
}

static void sum_arrivals(Chain *chain, ptrdiff_t t) {
    const Model *model = &chain->model;
    const ptrdiff_t vectors = model->vectors;
    vec *alpha = chain->alpha + t * vectors, *sums = chain->sums + t * vectors;
    const vec *before = alpha - vectors;
    for (ptrdiff_t v = 0; v < vectors; v++)
        chain->work[v] = vec_exp(before[v]);
    vec least = vec_splat(1);
    for (ptrdiff_t v = 0; v < vectors; v++) {
        vec sum = vec_zero();
        for (ptrdiff_t i = 0; i < model->tags; i++)
            sum += lanes(chain->work)[i] * model->factors[i * vectors + v];
        sums[v] = sum;
        alpha[v] = vec_log(sum) + model->tops[v];
        least = vec_min(sum, least);
    }
    chain->steps[t].in_logs = -vec_largest(-least) < SAFE_SUM;
    for (ptrdiff_t v = 0; chain->steps[t].in_logs && v < vectors; v++)
        alpha[v] = sums[v] = arrival_in_logs(model, before, v);
}

/* Fills `alpha` with sums over paths, or with the best of them. Returns the sum of the shifts, and
 * leaves the scores of ending at each tag in `marginals`. */
static double run_forward(Chain *chain, bool best_only) {
    const Model *model = &chain->model;
    const ptrdiff_t vectors = model->vectors;
    const vec *start = model->moves + model->tags * vectors, *end = start + vectors;
    double shifts = 0;
    vec *alpha = chain->alpha;
    for (ptrdiff_t t = 0; t < chain->length && !interrupted(); t++) {
        alpha = chain->alpha + t * vectors;
        if (t > 0 && !best_only)
            sum_arrivals(chain, t);
        for (ptrdiff_t v = 0; v < vectors; v++) {
            vec arrival = t == 0      ? start[v]
                          : best_only ? best_arrival(model, alpha - vectors, v)
                                      : alpha[v];
            alpha[v] = arrival + load_tags(model, model->call->emissions, chain->steps[t].row, v);
        }
        shifts += shift_to_zero(model, alpha);
    }
    for (ptrdiff_t v = 0; v < vectors; v++)
        chain->marginals[v] = alpha[v] + end[v];
    return shifts + shift_to_zero(model, chain->marginals);
}

/* Makes a row add up to 1, and returns what it added up to. */
static real normalize(vec *row, ptrdiff_t vectors) {
    vec sums = vec_zero();
    for (ptrdiff_t v = 0; v < vectors; v++)
        sums += row[v];
    const real total = vec_sum(sums);
    for (ptrdiff_t v = 0; v < vectors; v++)
        row[v] /= total;
    return total;
}

/* chances[i, j] = the probability of tag i at step t - 1, given tag j at step t. */
static void find_chances(Chain *chain, ptrdiff_t t) {
    const Model *model = &chain->model;
    const ptrdiff_t vectors = model->vectors;
    const vec *before = chain->alpha + (t - 1) * vectors, *sums = chain->sums + t * vectors;
    for (ptrdiff_t v = 0; v < vectors; v++)
        chain->work[v] = vec_exp(before[v]);
    for (ptrdiff_t v = 0; v < vectors; v++) {
        const vec inverse = 1 / sums[v], total = vec_max(vec_splat(LOWEST), sums[v]);
        if (chain->steps[t].in_logs)
            for (ptrdiff_t i = 0, at = v; i < model->tags; i++, at += vectors)
                chain->chances[at] = vec_exp(lanes(before)[i] + model->moves[at] - total);
        else
            for (ptrdiff_t i = 0, at = v; i < model->tags; i++, at += vectors)
                chain->chances[at] = lanes(chain->work)[i] * model->factors[at] * inverse;
    }
}

/* Moves `marginals` one step back. Adds `weight` times those of the pairs to grad_moves. */
static void step_back(Chain *chain, real weight) {
    const ptrdiff_t tags = chain->model.tags, vectors = chain->model.vectors;
    memcpy(chain->work, chain->marginals, (size_t)vectors * sizeof(vec));
    for (ptrdiff_t i = 0; i < tags; i++) {
        vec sum = vec_zero();
        for (ptrdiff_t v = 0, at = i * vectors; v < vectors; v++, at++) {
            const vec pairs = chain->chances[at] * chain->work[v];
            sum += pairs;
            if (weight != 0)
                chain->grad_moves[at] += weight * pairs;
        }
        lanes(chain->marginals)[i] = vec_sum(sum);
    }
    normalize(chain->marginals, vectors);
}

static void add_to_moves(Chain *chain, ptrdiff_t from, const vec *row, real scale) {
    for (ptrdiff_t v = 0; v < chain->model.vectors; v++)
        chain->grad_moves[from * chain->model.vectors + v] += row[v] * scale;
}

static double path_score(const Chain *chain) {
    const Crf *call = chain->model.call;
    const real *emissions = call->emissions, *moves = call->moves;
    ptrdiff_t from = call->tags;
    double score = 0;
    for (ptrdiff_t t = 0; t < chain->length; t++) {
        const ptrdiff_t row = chain->steps[t].row, tag = call->path[row];
        score += (double)moves[from * call->tags + tag] + emissions[row * call->tags + tag];
        from = tag;
    }
    return score + moves[(call->tags + 1) * call->tags + from];
}

/* The gradient of a path's likelihood: its own counts less the expected ones. */
static void likelihood_gradient(Chain *chain, real weight) {
    const Model *model = &chain->model;
    const Crf *call = model->call;
    const ptrdiff_t tags = model->tags, stride = model->vectors * LANES;
    add_to_moves(chain, tags + 1, chain->marginals, -weight);
    const ptrdiff_t last = call->path[chain->steps[chain->length - 1].row];
    lanes(chain->grad_moves)[(tags + 1) * stride + last] += weight;
    for (ptrdiff_t t = chain->length - 1; t >= 0 && !interrupted(); t--) {
        const ptrdiff_t row = chain->steps[t].row, tag = call->path[row];
        const ptrdiff_t from = t ? call->path[chain->steps[t - 1].row] : tags;
        store_tags(model, call->out, row, chain->marginals, -weight);
        ((real *)call->out)[row * tags + tag] += weight;
        lanes(chain->grad_moves)[from * stride + tag] += weight;
        if (t > 0) {
            find_chances(chain, t);
            step_back(chain, -weight);
        }
    }
    add_to_moves(chain, tags, chain->marginals, -weight);
}

static void write_marginals(Chain *chain) {
    for (ptrdiff_t t = chain->length - 1; t >= 0 && !interrupted(); t--) {
        store_tags(&chain->model, chain->model.call->out, chain->steps[t].row, chain->marginals, 1);
        if (t > 0) {
            find_chances(chain, t);
            step_back(chain, 0);
        }
    }
}

/* The expected sum of the weights up to step t, given its tag i. Only differences between tags
 * matter, so it is taken from that of the likeliest, which keeps it small on long sequences. */
static void expected_weights(const Chain *chain, ptrdiff_t t, vec *out) {
    const Model *model = &chain->model;
    const real *alpha = lanes(chain->alpha + t * model->vectors);
    for (ptrdiff_t v = 0; v < model->vectors; v++)
        out[v] = chain->means[t * model->vectors + v] +
                 load_tags(model, model->call->weights, chain->steps[t].row, v);
    ptrdiff_t likeliest = 0;
    while (likeliest < model->tags - 1 && alpha[likeliest] < 0)
        likeliest++;
    const real base = lanes(out)[likeliest];
    for (ptrdiff_t v = 0; v < model->vectors; v++)
        out[v] -= base;
}

/* The gradient of weighted marginals: each count's covariance with the weights along a path. */
static void marginals_gradient(Chain *chain) {
    const Model *model = &chain->model;
    const ptrdiff_t tags = model->tags, vectors = model->vectors;
    vec *slopes = chain->slopes, *after = slopes + vectors, *expected = after + vectors;
    memset(chain->means, 0, (size_t)(chain->length * vectors) * sizeof(vec));
    for (ptrdiff_t t = 1; t < chain->length && !interrupted(); t++) {
        expected_weights(chain, t - 1, expected);
        find_chances(chain, t);
        for (ptrdiff_t i = 0; i < tags; i++)
            for (ptrdiff_t v = 0; v < vectors; v++)
                chain->means[t * vectors + v] +=
                    lanes(expected)[i] * chain->chances[i * vectors + v];
    }
    expected_weights(chain, chain->length - 1, expected);
    vec sums = vec_zero();
    for (ptrdiff_t v = 0; v < vectors; v++)
        sums += chain->marginals[v] * expected[v];
    for (ptrdiff_t v = 0; v < vectors; v++)
        slopes[v] = chain->marginals[v] * (expected[v] - vec_sum(sums));
    add_to_moves(chain, tags + 1, slopes, 1);

    for (ptrdiff_t t = chain->length - 1; t >= 0 && !interrupted(); t--) {
        store_tags(model, model->call->out, chain->steps[t].row, slopes, 1);
        if (t == 0)
            break;
        for (ptrdiff_t v = 0; v < vectors; v++)
            after[v] = slopes[v] - chain->marginals[v] * chain->means[t * vectors + v];
        expected_weights(chain, t - 1, expected);
        find_chances(chain, t);
        for (ptrdiff_t i = 0; i < tags; i++) {
            vec sum = vec_zero();
            for (ptrdiff_t v = 0, at = i * vectors; v < vectors; v++, at++) {
                vec pairs =
                    chain->chances[at] * (after[v] + chain->marginals[v] * lanes(expected)[i]);
                chain->grad_moves[at] += pairs;
                sum += pairs;
            }
            lanes(slopes)[i] = vec_sum(sum);
        }
        step_back(chain, 0);
    }
    add_to_moves(chain, tags, slopes, 1);
}

static void sum_over_paths(Chain *chain, ptrdiff_t sequence) {
    const Crf *call = chain->model.call;
    const real weight = call->path && call->weights ? ((const real *)call->weights)[sequence] : 1;
    if (weight == 0)
        return;
    double log_total = run_forward(chain, false);
    for (ptrdiff_t v = 0; v < chain->model.vectors; v++)
        chain->marginals[v] = vec_exp(chain->marginals[v]);
    log_total += log(normalize(chain->marginals, chain->model.vectors));
    if (call->path && call->weights) {
        likelihood_gradient(chain, weight);
    } else if (call->path) {
        /* Rounding must not make a path likelier than all of them together. */
        const double likelihood = path_score(chain) - log_total;
        ((real *)call->likelihoods)[sequence] = likelihood > 0 ? 0 : (real)likelihood;
    } else if (call->weights) {
        marginals_gradient(chain);
    } else {
        write_marginals(chain);
    }
}

/* Among equal scores, the lowest tag wins. */
static void find_best_path(Chain *chain, __attribute__((unused)) ptrdiff_t sequence) {
    const Model *model = &chain->model;
    const ptrdiff_t stride = model->vectors * LANES;
    run_forward(chain, true);
    real *scores = lanes(chain->marginals);
    for (ptrdiff_t t = chain->length - 1; t >= 0 && !interrupted(); t--) {
        ptrdiff_t best = 0;
        for (ptrdiff_t i = 1; i < model->tags; i++)
            best = scores[i] > scores[best] ? i : best;
        model->call->path[chain->steps[t].row] = best;
        for (ptrdiff_t i = 0; t > 0 && i < model->tags; i++)
            scores[i] =
                lanes(chain->alpha)[(t - 1) * stride + i] + lanes(model->moves)[i * stride + best];
    }
}

typedef struct {
    Model model;
    void (*solve)(Chain *chain, ptrdiff_t sequence);
} Job;

/* Group g takes the sequences g, g + groups and so on, which evens out a pack's lengths. */
static Status run_group(const Job *job, ptrdiff_t group) {
    const Crf *call = job->model.call;
    const ptrdiff_t tags = call->tags, vectors = job->model.vectors;
    const ptrdiff_t longest = length_of(&call->line, group), lattice = longest * vectors;
    const size_t count = (size_t)(3 * lattice + (2 * tags + 7) * vectors);
    Chain chain = {job->model, .alpha = buffer_take(count * sizeof(vec) + longest * sizeof(Step))};
    if (!chain.alpha)
        return STATUS_NO_MEMORY;
    chain.sums = chain.alpha + lattice;
    chain.means = chain.sums + lattice;
    chain.chances = chain.means + lattice;
    chain.grad_moves = chain.chances + tags * vectors;
    chain.marginals = chain.grad_moves + (tags + 2) * vectors;
    chain.work = chain.marginals + vectors;
    chain.slopes = chain.work + vectors;
    chain.steps = (Step *)(chain.alpha + count);
    if (call->grad_moves)
        memset(chain.grad_moves, 0, (size_t)((tags + 2) * vectors) * sizeof(vec));

    for (ptrdiff_t b = group; b < call->line.batch && !interrupted(); b += call->groups) {
        const ptrdiff_t length = length_of(&call->line, b);
        if (length == 0)
            break; /* The later ones are empty too. */
        chain.length = 0;
        for (ptrdiff_t t = 0; t < length; t++) {
            const ptrdiff_t row = row_at(&call->line, b, t);
            if (!call->mask || call->mask[row])
                chain.steps[chain.length++].row = row;
        }
        if (chain.length > 0)
            job->solve(&chain, b);
    }
    for (ptrdiff_t i = 0; call->grad_moves && i < tags + 2; i++)
        store_tags(&chain.model, call->grad_moves, group * (tags + 2) + i,
                   chain.grad_moves + i * vectors, 1);
    buffer_give(chain.alpha);
    return STATUS_OK;
}

static Status run_groups(const void *context, Worker worker) {
    const Job *job = context;
    Status status = STATUS_OK;
    for (Claims own = claims_of(worker, job->model.call->groups);
         status == STATUS_OK && claim_task(&own);)
        status = run_group(job, own.task);
    return status;
}

static Status run(const Crf *call, void (*solve)(Chain *, ptrdiff_t)) {
    const ptrdiff_t tags = call->tags, vectors = divide_up(tags, LANES);
    Model model = {call, tags, vectors,
                   .moves = buffer_take((size_t)((2 * tags + 3) * vectors) * sizeof(vec))};
    if (!model.moves)
        return STATUS_NO_MEMORY;
    FloatMode mode = flush_subnormals();
    model.factors = model.moves + (tags + 2) * vectors;
    model.tops = model.factors + tags * vectors;
    for (ptrdiff_t v = 0; v < vectors; v++) {
        model.tops[v] = vec_splat(LOWEST);
        for (ptrdiff_t i = 0; i < tags + 2; i++)
            model.moves[i * vectors + v] = load_tags(&model, call->moves, i, v);
        for (ptrdiff_t i = 0; i < tags; i++)
            model.tops[v] = vec_max(model.moves[i * vectors + v], model.tops[v]);
        for (ptrdiff_t i = 0; i < tags; i++)
            model.factors[i * vectors + v] = vec_exp(model.moves[i * vectors + v] - model.tops[v]);
    }
    const double work = (double)rows_of(&call->line) * (double)((tags + 30) * vectors);
    const Job job = {model, solve};
    const int threads = (int)min_size(threads_for(work, THREAD_GRAIN), max_size(call->groups, 1));
    Status status = pool_run(threads, run_groups, &job);
    float_mode_set(mode);
    buffer_give(model.moves);
    return status;
}

Status KERNEL(crf)(const void *arguments) {
    return run(arguments, sum_over_paths);
}

Status KERNEL(crf_viterbi)(const void *arguments) {
    return run(arguments, find_best_path);
}
