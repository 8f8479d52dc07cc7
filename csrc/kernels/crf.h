/* The linear-chain conditional random field (Lafferty et al., 2001). */
#pragma once

#include "generic/timeline.h"

/* A path's score is the sum of its emissions and its moves. Steps outside the mask are skipped:
 * nothing is read or written for them. A score may be -inf, which forbids the path.
 *
 *   emissions  in  (rows, tags) of `real`, C order; tags >= 1
 *   moves      in  (tags + 2, tags): a row from each tag, then the scores of starting and of ending
 *   mask       in  (rows), or NULL
 *
 * What else is given says what `crf` computes:
 *
 *   path (rows), each below `tags`  likelihoods (batch): the log-probability of each path
 *   path and weights (batch)        the gradients of the weighted sum of those
 *   neither                         out, like emissions: the probability of each tag
 *   weights, like emissions         the gradients of the weighted sum of those
 *
 * The emissions' gradient goes to `out`. The moves' is the sum of the `groups` shares in
 * `grad_moves`, (groups, tags + 2, tags). `crf_viterbi` writes each sequence's best `path`. */
typedef struct {
    Timeline line;
    ptrdiff_t tags, groups;
    const void *emissions, *moves, *weights;
    const uint8_t *mask;
    int64_t *path;
    void *likelihoods, *out, *grad_moves;
} Crf;
DECLARE_KERNEL(crf)
DECLARE_KERNEL(crf_viterbi)
