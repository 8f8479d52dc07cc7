/* Softmax and negative log-likelihood in one, with no matrix of probabilities kept. */
#pragma once

#include <stdint.h>

#include "runtime/pool.h"

/* With p = softmax(logits[r, :]), t = labels[r] and s = smoothing:
 *
 *   losses[r] = -(1 - s) weight[t] log p[t] - s / classes * sum over c of weight[c] log p[c]
 *
 *   logits       in   (rows, classes), C order
 *   labels       in   (rows); each is a class, or else marks a row whose loss is zero
 *   weight       in   (classes), or NULL for ones
 *   normalizers  out  (rows, 2): a row's largest logit m, and the sum of exp(logit - m)
 *   losses       out  (rows)
 *   totals       out  the sum of the losses, and the sum of weight[t] over the rows that count
 *
 * The gradient kernel reads `normalizers` instead, and uses the remaining fields:
 *
 *   grad         in   the gradient of losses[r] is grad[r * grad_step]
 *   grad_logits  out  (rows, classes), C order
 *
 * A row whose weight or gradient is zero gets zeros, whatever its logits are.
 * Rows are never split, so the thread count cannot change the result. */
typedef struct {
    ptrdiff_t rows, classes;
    const void *logits, *weight;
    const int64_t *labels;
    double smoothing;
    void *normalizers, *losses;
    double *totals;
    const void *grad;
    ptrdiff_t grad_step;
    void *grad_logits;
} CrossEntropy;
DECLARE_KERNEL(cross_entropy)
DECLARE_KERNEL(cross_entropy_grad)
