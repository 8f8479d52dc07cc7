/* Prefix beam search over the outputs of a CTC model (Hannun et al., 2014). */
#pragma once

#include "runtime/kernel.h"

/* The likeliest labellings of each sequence, best first. A labelling's probability is summed over
 * those of its alignments that stayed among the `beams` likeliest prefixes at every step.
 *
 *   log_probs      in   (steps, batch, classes) of `real`, C order; a NaN counts as -inf
 *   input_lengths  in   (batch), each at most `steps`
 *   labels         out  (batch, results, steps), written up to each one's length
 *   lengths        out  (batch, results), with 1 <= results <= beams
 *   scores         out  (batch, results): log-probabilities; -inf, with length 0, if none is left
 */
typedef struct {
    ptrdiff_t steps, batch, classes, blank, beams, results;
    const void *log_probs;
    const int64_t *input_lengths;
    int64_t *labels, *lengths;
    double *scores;
} CtcSearch;
DECLARE_KERNEL(ctc_search)
