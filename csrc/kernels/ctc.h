/* Connectionist temporal classification (Graves et al., 2006). */
#pragma once

#include "runtime/kernel.h"

/* losses[b] = -log of the summed probability of all alignments of sequence b with its labels.
 *
 *   log_probs      in   (steps, batch, classes) of `real`, C order
 *   labels         in   sequence b has target_lengths[b] of them, from label_starts[b] on;
 *                       each is below `classes` and is not `blank`
 *   input_lengths  in   (batch), each at most `steps`; later steps are never read
 *   losses         out  (batch); infinite where no alignment exists
 *   weights        in   (batch); only read with `gradient`
 *   gradient       out  like log_probs, or NULL: that of the sum of weights[b] * losses[b]. It is
 *                       NaN for a sequence whose loss is not finite, unless its weight is 0. */
typedef struct {
    ptrdiff_t steps, batch, classes, blank;
    const void *log_probs;
    const int64_t *labels, *label_starts, *input_lengths, *target_lengths;
    double *losses;
    const double *weights;
    void *gradient;
} Ctc;
DECLARE_KERNEL(ctc)
