/* The forward-backward recursion, in logarithms, over the labels with a blank around each. Every
 * step is shifted so that its best state is 0, which keeps long sequences precise in float32. */
#include "kernels/ctc.h"

#include <float.h>
#include <string.h>

#include "runtime/buffers.h"
#include "runtime/pool.h"
#include "simd/exp.h"
#include "simd/log.h"

#define IMPOSSIBLE ((real) - INFINITY)
/* Subtracted in place of an impossible maximum, where infinity minus infinity would be NaN. */
#define LOWEST BY_PRECISION(-FLT_MAX, -DBL_MAX)

/* Impossible states on both sides of a row spare the recursion its edge cases. */
enum { MARGIN = LANES, THREAD_GRAIN = 2000 };

typedef struct {
    const Ctc *call;
    ptrdiff_t b, steps, states, stride;
    const int64_t *labels;
    real *skip; /* 0 where a path may jump here over a blank; else impossible. */
    real *emitted, *beta, *work;
    real *alpha; /* A row for the start and for each step; two rows in turn without a gradient. */
} Lattice;

static ptrdiff_t class_of(const Lattice *lattice, ptrdiff_t state) {
    return state % 2 ? lattice->labels[state / 2] : lattice->call->blank;
}

static ptrdiff_t frame_offset(const Lattice *lattice, ptrdiff_t step) {
    return (step * lattice->call->batch + lattice->b) * lattice->call->classes;
}

static real *alpha_after(const Lattice *lattice, ptrdiff_t steps) {
    return lattice->alpha + (lattice->call->gradient ? steps : steps % 2) * lattice->stride;
}

static void read_frame(Lattice *lattice, ptrdiff_t step) {
    const real *frame = (const real *)lattice->call->log_probs + frame_offset(lattice, step);
    for (ptrdiff_t state = 0; state < lattice->states; state++)
        lattice->emitted[state] = frame[class_of(lattice, state)];
}

INLINE vec log_sum(vec a, vec b, vec c) {
    vec top = vec_max(vec_max(a, b), vec_max(c, vec_splat(LOWEST)));
    return top + vec_log(vec_exp(a - top) + vec_exp(b - top) + vec_exp(c - top));
}

/* out = a + b, shifted so that its largest value is 0. Returns the shift. */
static real add_and_shift(real *out, const real *a, const real *b, ptrdiff_t states) {
    vec tops = vec_splat(LOWEST);
    for (ptrdiff_t s = 0; s < states; s += LANES)
        tops = vec_max(vec_load(a + s) + vec_load(b + s), tops);
    real top = vec_largest(tops), shift = top == LOWEST ? 0 : top;
    for (ptrdiff_t s = 0; s < states; s += LANES)
        vec_store(out + s, vec_load(a + s) + vec_load(b + s) - shift);
    return shift;
}

static double run_forward(Lattice *lattice) {
    double shifts = 0;
    lattice->alpha[0] = 0;
    for (ptrdiff_t step = 0; step < lattice->steps && !interrupted(); step++) {
        const real *before = alpha_after(lattice, step);
        real *alpha = alpha_after(lattice, step + 1);
        for (ptrdiff_t s = 0; s < lattice->states; s += LANES)
            vec_store(alpha + s, log_sum(vec_load(before + s), vec_load(before + s - 1),
                                         vec_load(before + s - 2) + vec_load(lattice->skip + s)));
        read_frame(lattice, step);
        shifts += add_and_shift(alpha, alpha, lattice->emitted, lattice->states);
    }
    const real *end = alpha_after(lattice, lattice->steps) + lattice->states;
    vec total = log_sum(vec_splat(end[-1]), vec_splat(end[-2]), vec_splat(IMPOSSIBLE));
    return 0 - (shifts + total[0]);
}

/* Each step's gradient is minus the share of the alignments that emit each class there. */
static void run_backward(Lattice *lattice, double weight) {
    const ptrdiff_t states = lattice->states;
    real *beta = lattice->beta, *work = lattice->work;
    beta[states - 1] = beta[max_size(states - 2, 0)] = 0;
    for (ptrdiff_t step = lattice->steps - 1; step >= 0 && !interrupted(); step--) {
        add_and_shift(work, alpha_after(lattice, step + 1), beta, states);
        vec total = vec_zero();
        for (ptrdiff_t s = 0; s < states; s += LANES) {
            vec share = vec_exp(vec_load(work + s));
            vec_store(work + s, share);
            total += share;
        }
        real *frame = (real *)lattice->call->gradient + frame_offset(lattice, step);
        real factor = (real)weight / vec_sum(total);
        for (ptrdiff_t state = 0; state < states; state++)
            frame[class_of(lattice, state)] -= factor * work[state];

        read_frame(lattice, step);
        add_and_shift(work, beta, lattice->emitted, states);
        for (ptrdiff_t s = 0; s < states; s += LANES)
            vec_store(beta + s, log_sum(vec_load(work + s), vec_load(work + s + 1),
                                        vec_load(work + s + 2) + vec_load(lattice->skip + s + 2)));
    }
}

static void write_gradient(Lattice *lattice) {
    const Ctc *call = lattice->call;
    double weight = call->weights[lattice->b];
    bool finite = isfinite(call->losses[lattice->b]);
    for (ptrdiff_t step = 0; step < call->steps; step++) {
        real *frame = (real *)call->gradient + frame_offset(lattice, step);
        memset(frame, 0, (size_t)call->classes * sizeof(real));
        if (!finite && weight != 0 && step < lattice->steps)
            for (ptrdiff_t j = 0; j < call->classes; j++)
                frame[j] = NAN;
    }
    if (finite)
        run_backward(lattice, weight);
}

static Status run_sequence(const Ctc *call, ptrdiff_t b) {
    Lattice lattice = {.call = call,
                       .b = b,
                       .steps = call->input_lengths[b],
                       .states = 2 * call->target_lengths[b] + 1,
                       .labels = call->labels + call->label_starts[b]};
    lattice.stride = round_up(lattice.states, LANES) + MARGIN;
    ptrdiff_t size = MARGIN + (4 + (call->gradient ? lattice.steps + 1 : 2)) * lattice.stride;
    real *scratch = buffer_take((size_t)size * sizeof(real));
    if (!scratch)
        return STATUS_NO_MEMORY;
    for (ptrdiff_t i = 0; i < size && (i % (1 << 16) != 0 || !interrupted()); i += LANES)
        vec_store(scratch + i, vec_splat(IMPOSSIBLE));
    lattice.skip = scratch + MARGIN;
    lattice.emitted = lattice.skip + lattice.stride;
    lattice.beta = lattice.emitted + lattice.stride;
    lattice.work = lattice.beta + lattice.stride;
    lattice.alpha = lattice.work + lattice.stride;
    for (ptrdiff_t state = 3; state < lattice.states; state += 2)
        if (class_of(&lattice, state) != class_of(&lattice, state - 2))
            lattice.skip[state] = 0;

    call->losses[b] = run_forward(&lattice);
    if (call->gradient)
        write_gradient(&lattice);
    buffer_give(scratch);
    return STATUS_OK;
}

static Status run_sequences(const void *context, Worker worker) {
    const Ctc *call = context;
    Status status = STATUS_OK;
    for (Claims own = claims_of(worker, call->batch); status == STATUS_OK && claim_task(&own);)
        status = run_sequence(call, own.task);
    return status;
}

Status KERNEL(ctc)(const void *arguments) {
    const Ctc *call = arguments;
    double work = 0;
    for (ptrdiff_t b = 0; b < call->batch; b++)
        work += (double)call->input_lengths[b] * (double)(2 * call->target_lengths[b] + LANES);
    FloatMode mode = flush_subnormals();
    Status status = pool_run(threads_for(work, THREAD_GRAIN), run_sequences, call);
    float_mode_set(mode);
    return status;
}
