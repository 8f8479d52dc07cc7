/* The optimizers' update rules for one run of values, on the calling thread. */
#pragma once

#include "kernels/grad_clip.h"

/* update.c names the buffers and coefficients of each. */
typedef enum {
    RULE_SGD,
    RULE_ASGD,
    RULE_ADAM,
    RULE_ADAMAX,
    RULE_ADAGRAD,
    RULE_ADADELTA,
    RULE_RMSPROP,
    RULE_RPROP,
} UpdateRule;

enum { UPDATE_BUFFERS = 3, UPDATE_COEFFICIENTS = 8 };

/* The numbers of one step. Before the rule runs, the clipped gradient is multiplied by `gain` and
 * gains `decay` times the weight, and the weight is then multiplied by `keep`. */
typedef struct {
    UpdateRule rule;
    double gain, decay, keep;
    double coefficients[UPDATE_COEFFICIENTS];
} UpdateFormula;

/* Updates `count` weights and the buffers in place, and only reads the gradients.
 * A buffer that is NULL reads as zero and is not stored. Unless `rows` is NULL, the gradients are
 * `row_count` runs of `count`, and run i is for the weights and buffers from `rows[i] * width` on.
 */
typedef struct {
    const UpdateFormula *formula;
    void *weights;
    const void *grads;
    void *buffers[UPDATE_BUFFERS];
    const int64_t *rows;
    ptrdiff_t count, row_count, width;
    Clip clip;
} UpdateRun;
DECLARE_KERNEL(update_run)
