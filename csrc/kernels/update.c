#include "kernels/update.h"

#include "kernels/stream.h"
#include "runtime/sizes.h"

/* Each rule takes the gradient, its buffers and its coefficients, updates the buffers and returns
 * the new weight. What depends on the step count is folded into the coefficients. */

INLINE vec sgd(vec weight, vec grad, vec *buffers, const vec *k) {
    vec momentum = k[0], velocity_rate = k[1], grad_rate = k[2];
    vec velocity = buffers[0] = momentum * buffers[0] + grad;
    return weight - (velocity_rate * velocity + grad_rate * grad);
}

INLINE vec asgd(vec weight, vec grad, vec *buffers, const vec *k) {
    vec momentum = k[0], rate = k[1], share = k[2], average = buffers[1];
    vec velocity = buffers[0] = momentum * buffers[0] + grad;
    weight -= rate * velocity;
    buffers[1] = share[0] == 1 ? weight : average + share * (weight - average);
    return weight;
}

/* Also AdamW, AMSGrad, NAdam and RAdam. */
INLINE vec adam(vec weight, vec grad, vec *buffers, const vec *k) {
    vec mean_share = k[0], beta2 = k[1], square_share = k[2], root_scale = k[3], eps = k[4];
    vec mean_rate = k[5], grad_rate = k[6];
    vec mean = buffers[0] += mean_share * (grad - buffers[0]);
    vec square = buffers[1] = beta2 * buffers[1] + square_share * grad * grad;
    vec peak = buffers[2] = vec_max(buffers[2], square);
    return weight - (mean_rate * mean + grad_rate * grad) / (vec_sqrt(peak) * root_scale + eps);
}

INLINE vec adamax(vec weight, vec grad, vec *buffers, const vec *k) {
    vec mean_share = k[0], beta2 = k[1], eps = k[2], rate = k[3];
    vec mean = buffers[0] += mean_share * (grad - buffers[0]);
    vec peak = buffers[1] = vec_max(beta2 * buffers[1], vec_abs(grad) + eps);
    return weight - rate * mean / peak;
}

INLINE vec adagrad(vec weight, vec grad, vec *buffers, const vec *k) {
    vec eps = k[0], rate = k[1];
    vec squares = buffers[0] += grad * grad;
    return weight - rate * grad / (vec_sqrt(squares) + eps);
}

INLINE vec adadelta(vec weight, vec grad, vec *buffers, const vec *k) {
    vec rho = k[0], share = k[1], eps = k[2], rate = k[3];
    vec square = buffers[0] = rho * buffers[0] + share * grad * grad;
    vec delta = vec_sqrt((buffers[1] + eps) / (square + eps)) * grad;
    buffers[1] = rho * buffers[1] + share * delta * delta;
    return weight - rate * delta;
}

INLINE vec rmsprop(vec weight, vec grad, vec *buffers, const vec *k) {
    vec alpha = k[0], square_share = k[1], mean_share = k[2], eps = k[3], momentum = k[4];
    vec rate = k[5];
    vec square = buffers[0] = alpha * buffers[0] + square_share * grad * grad;
    vec mean = buffers[1] += mean_share * (grad - buffers[1]);
    /* Rounding can take the variance of a steady gradient below zero. */
    vec variance = vec_max(vec_zero(), square - mean * mean);
    vec velocity = buffers[2] = momentum * buffers[2] + grad / (vec_sqrt(variance) + eps);
    return weight - rate * velocity;
}

/* 1 or -1; zero and NaN stay as they are. */
INLINE vec sign_of(vec x) {
    return vec_select(vec_abs(x) > 0, (vec)((ivec)vec_splat(1) | sign_bits(x)), x);
}

INLINE vec rprop(vec weight, vec grad, vec *buffers, const vec *k) {
    vec shrink = k[0], grow = k[1], shortest = k[2], longest = k[3];
    vec agreement = sign_of(grad) * sign_of(buffers[0]);
    vec change = vec_select(agreement > 0, grow, vec_select(agreement < 0, shrink, vec_splat(1)));
    vec length = buffers[1] = vec_max(shortest, vec_min(longest, buffers[1] * change));
    grad = buffers[0] = vec_select(agreement < 0, vec_zero(), grad);
    return weight - length * sign_of(grad);
}

typedef vec (*VecRule)(vec weight, vec grad, vec *buffers, const vec *k);

INLINE vec load_and_fetch(const real *from, ptrdiff_t count, ptrdiff_t ahead_bytes) {
    prefetch_near((const char *)from + ahead_bytes);
    return vec_load_part(from, count);
}

typedef struct {
    real *weights;
    const real *grads;
    real *buffers[UPDATE_BUFFERS];
} Streams;

/* Copies of the next `count` values of each stream, filled up to a vector. */
INLINE Streams padded(Streams own, int buffer_count, real (*spare)[LANES], ptrdiff_t count,
                      ptrdiff_t ahead_bytes) {
    Streams copies = {spare[0], spare[1], {NULL}};
    vec_store(spare[0], load_and_fetch(own.weights, count, ahead_bytes));
    vec_store(spare[1], vec_load_part(own.grads, count));
    UNROLLED for (int j = 0; j < buffer_count; j++) {
        if (own.buffers[j]) {
            copies.buffers[j] = spare[2 + j];
            vec_store(spare[2 + j], load_and_fetch(own.buffers[j], count, ahead_bytes));
        }
    }
    return copies;
}

INLINE void copy_back(Streams own, Streams copies, int buffer_count, ptrdiff_t count) {
    vec_store_part(own.weights, vec_load(copies.weights), count);
    UNROLLED for (int j = 0; j < buffer_count; j++) {
        if (own.buffers[j])
            vec_store_part(own.buffers[j], vec_load(copies.buffers[j]), count);
    }
}

/* How much of a table's scattered rows is on its way from memory while one is updated. */
enum { FETCHED_BYTES = 2048 };

INLINE void run_rule(VecRule rule, int buffer_count, const UpdateRun *shared) {
    const UpdateRun run = *shared;
    const VecClip clip = vec_clip_of(run.clip);
    const real decay = (real)run.formula->decay, keep = (real)run.formula->keep;
    const real gain = (real)run.formula->gain;
    const ptrdiff_t row_bytes = run.width * (ptrdiff_t)sizeof(real);
    const ptrdiff_t last = run.rows ? run.row_count - 1 : 0;
    const ptrdiff_t rows_ahead = run.rows ? min_size(divide_up(FETCHED_BYTES, row_bytes), 16) : 0;
    vec k[UPDATE_COEFFICIENTS];
    UNROLLED for (int j = 0; j < UPDATE_COEFFICIENTS; j++) {
        k[j] = vec_splat((real)run.formula->coefficients[j]);
    }
    for (ptrdiff_t row = 0; row <= last; row++) {
        const real *grads = (const real *)run.grads + row * run.count;
        ptrdiff_t start = 0, ahead = STREAM_AHEAD_BYTES;
        if (run.rows) {
            start = run.rows[row] * run.width;
            ahead = (run.rows[min_size(row + rows_ahead, last)] - run.rows[row]) * row_bytes;
        }
        /* The whole vectors where they lie, then the rest in padded copies. Both take one loop,
         * since two might fuse different products and so round differently. */
        for (ptrdiff_t done = 0, count; done < run.count; done += count) {
            const ptrdiff_t left = run.count - done;
            count = left < LANES ? left : left - left % LANES;
            Streams own = {(real *)run.weights + start + done, grads + done, {NULL}};
            UNROLLED for (int j = 0; j < buffer_count; j++) {
                own.buffers[j] = run.buffers[j] ? (real *)run.buffers[j] + start + done : NULL;
            }
            real spare[2 + UPDATE_BUFFERS][LANES];
            const Streams at = left < LANES ? padded(own, buffer_count, spare, count, ahead) : own;
            for (ptrdiff_t i = 0; i < count; i += LANES) {
                vec weight = load_and_fetch(at.weights + i, LANES, ahead);
                vec grad = vec_clipped(stream_load(at.grads + i, LANES), &clip) * gain;
                if (decay != 0) /* Zero times an infinite weight would be NaN. */
                    grad += decay * weight;
                vec buffers[UPDATE_BUFFERS];
                UNROLLED for (int j = 0; j < buffer_count; j++) {
                    buffers[j] = at.buffers[j] ? load_and_fetch(at.buffers[j] + i, LANES, ahead)
                                               : vec_zero();
                }
                vec_store(at.weights + i, rule(keep * weight, grad, buffers, k));
                UNROLLED for (int j = 0; j < buffer_count; j++) {
                    if (at.buffers[j])
                        vec_store(at.buffers[j] + i, buffers[j]);
                }
            }
            if (left < LANES)
                copy_back(own, at, buffer_count, count);
        }
    }
}

Status KERNEL(update_run)(const void *arguments) {
    const UpdateRun *run = arguments;
    switch (run->formula->rule) {
    case RULE_SGD:
        run_rule(sgd, 1, run);
        break;
    case RULE_ASGD:
        run_rule(asgd, 2, run);
        break;
    case RULE_ADAM:
        run_rule(adam, 3, run);
        break;
    case RULE_ADAMAX:
        run_rule(adamax, 2, run);
        break;
    case RULE_ADAGRAD:
        run_rule(adagrad, 1, run);
        break;
    case RULE_ADADELTA:
        run_rule(adadelta, 2, run);
        break;
    case RULE_RMSPROP:
        run_rule(rmsprop, 3, run);
        break;
    case RULE_RPROP:
        run_rule(rprop, 2, run);
        break;
    }
    return STATUS_OK;
}
