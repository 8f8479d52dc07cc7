/* Each loss is one function that gives its value or either slope. */
#include "kernels/pair_loss.h"

#include "runtime/buffers.h"
#include "simd/log.h"

enum { BLOCK = 1024, THREAD_GRAIN = 8 };

typedef struct {
    real a, b;
} Parameters;

#define LOSS(name)                                                                                 \
    INLINE vec name(vec x, vec t, LossTerm term, __attribute__((unused)) Parameters p)

/* The term of a loss that depends on x - t alone. */
INLINE vec of_difference(LossTerm term, vec value, vec slope) {
    return term == LOSS_VALUE ? value : term == LOSS_SLOPE_IN_X ? slope : -slope;
}

/* A product in which a zero weight also cancels an infinity. */
INLINE vec weighted(vec weight, vec x) {
    return vec_select((weight == 0) & (x == x), vec_zero(), weight * x);
}

/* A place whose factor is zero is left out, whatever it holds. */
INLINE vec times(vec factor, vec term) {
    return vec_select(factor == 0, vec_zero(), factor * term);
}

LOSS(mse_loss) {
    vec d = x - t;
    return of_difference(term, d * d, d + d);
}

LOSS(l1_loss) {
    vec d = x - t;
    return of_difference(term, vec_abs(d),
                         vec_select(d > 0, vec_splat(1), vec_select(d < 0, vec_splat(-1), d)));
}

LOSS(huber_loss) {
    vec d = x - t, clipped = vec_min(vec_splat(p.a), vec_max(vec_splat(-p.a), d));
    return of_difference(term, clipped * p.b * (d - clipped * (real)0.5), clipped * p.b);
}

LOSS(bce) {
    if (term == LOSS_SLOPE_IN_X)
        return (1 - t) / vec_max(vec_splat(p.a), 1 - x) - t / vec_max(vec_splat(p.a), x);
    vec log_yes = vec_max(vec_splat(p.b), vec_log(x));
    vec log_no = vec_max(vec_splat(p.b), vec_log1p(-x));
    return term == LOSS_VALUE ? (t - 1) * log_no - t * log_yes : log_no - log_yes;
}

LOSS(bce_with_logits) {
    if (term == LOSS_SLOPE_IN_TARGET)
        return -x;
    /* Seen from the likelier class, nothing overflows and small results stay accurate. */
    vec odds = vec_exp(-vec_abs(x)), doubt = vec_select(x > 0, 1 - t, t);
    if (term == LOSS_VALUE)
        return weighted(doubt, vec_abs(x)) + vec_log1p(odds);
    vec slope = doubt - odds / (1 + odds);
    return vec_select(x > 0, slope, -slope);
}

LOSS(kl_div) {
    if (term == LOSS_SLOPE_IN_X)
        return -t;
    vec gap = vec_select(t == 0, vec_zero(), vec_log(t)) - x;
    return term == LOSS_VALUE ? weighted(t, gap) : vec_select(t == 0, gap, gap + 1);
}

LOSS(kl_div_of_logs) {
    vec probability = vec_exp(t), gap = vec_select(t == x, vec_zero(), t - x);
    if (term == LOSS_SLOPE_IN_X)
        return -probability;
    return weighted(probability, term == LOSS_VALUE ? gap : gap + 1);
}

/* Here `total` has a place for each block. */
#define DEFINE_LOOP(name)                                                                          \
    static void name##_blocks(const void *context, ptrdiff_t begin, ptrdiff_t end) {               \
        const PairLoss *job = context;                                                             \
        const Parameters p = {(real)job->a, (real)job->b};                                         \
        const LossTerm term = job->term;                                                           \
        const real *x = job->x, *t = job->target, *factors = job->factors;                         \
        real *out = job->out, scale = (real)job->scale;                                            \
        for (ptrdiff_t block = begin; block < end; block++) {                                      \
            const ptrdiff_t stop = min_size((block + 1) * BLOCK, job->count);                      \
            vec sum = vec_zero();                                                                  \
            for (ptrdiff_t i = block * BLOCK; i < stop; i += LANES) {                              \
                const ptrdiff_t left = stop - i;                                                   \
                vec y = name(vec_load_part(x + i, left), vec_load_part(t + i, left), term, p);     \
                y = factors ? times(vec_load_part(factors + i, left) * scale, y) : y * scale;      \
                if (out)                                                                           \
                    vec_store_part(out + i, y, left);                                              \
                else                                                                               \
                    sum += vec_select(lane_numbers() < (lane_int)left, y, vec_zero());             \
            }                                                                                      \
            if (!out)                                                                              \
                job->total[block] = vec_sum(sum);                                                  \
        }                                                                                          \
    }
EACH_PAIR_LOSS(DEFINE_LOOP)

#define LOOP_NAME(name) name##_blocks,

Status KERNEL(pair_loss)(const void *arguments) {
    static const RangeJob loops[] = {EACH_PAIR_LOSS(LOOP_NAME)};
    const PairLoss *job = arguments;
    const ptrdiff_t blocks = divide_up(job->count, BLOCK);
    PairLoss by_block = *job;
    by_block.total = job->out ? NULL : buffer_take((size_t)blocks * sizeof(double));
    if (!job->out && !by_block.total)
        return STATUS_NO_MEMORY;
    parallel_for(blocks, THREAD_GRAIN, loops[job->function], &by_block);
    if (!job->out) {
        *job->total = 0;
        for (ptrdiff_t block = 0; block < blocks; block++)
            *job->total += by_block.total[block];
    }
    buffer_give(by_block.total);
    return STATUS_OK;
}
