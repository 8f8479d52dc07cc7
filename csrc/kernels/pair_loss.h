/* Losses that compare each value x with its own target t. */
#pragma once

#include "runtime/pool.h"

/* `a` and `b` are the parameters in `PairLoss`, and d = x - t. */
// clang-format off
#define EACH_PAIR_LOSS(apply) \
    apply(mse_loss) /* d^2 */ \
    apply(l1_loss) /* |d| */ \
    apply(huber_loss) /* b (|d| < a ? d^2 / 2 : a (|d| - a / 2)) */ \
    apply(bce) /* -t max(log x, b) - (1 - t) max(log(1 - x), b); slopes take x, 1 - x >= a */ \
    apply(bce_with_logits) /* bce of sigmoid(x), without the bounds */ \
    apply(kl_div) /* t (log t - x) */ \
    apply(kl_div_of_logs) /* exp(t) (t - x) */
// clang-format on

#define PAIR_LOSS_NAME(name) #name,

/* The name of loss number `index`, or NULL just after the last. */
static inline const char *pair_loss_name(int index) {
    static const char *const names[] = {EACH_PAIR_LOSS(PAIR_LOSS_NAME) NULL};
    return names[index];
}

typedef enum { LOSS_VALUE, LOSS_SLOPE_IN_X, LOSS_SLOPE_IN_TARGET } LossTerm;

/* out[i] = scale * factors[i] * term(x[i], target[i]), for a term of loss number `function`.
 *
 *   x, target  in   (count), contiguous
 *   factors    in   (count), contiguous, or NULL for ones; a zero cancels even a NaN
 *   out        out  (count), contiguous; or NULL, and then `total` gets their sum
 *
 * The sum is taken in fixed blocks, which are added in double, whatever the thread count. */
typedef struct {
    int function;
    LossTerm term;
    double a, b, scale;
    ptrdiff_t count;
    const void *x, *target, *factors;
    void *out;
    double *total;
} PairLoss;
DECLARE_KERNEL(pair_loss)
