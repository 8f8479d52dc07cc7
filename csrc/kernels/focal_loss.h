/* The sigmoid focal loss (Lin et al., 2017), against at most one true class per row. */
#pragma once

#include <stdint.h>

#include "runtime/pool.h"

/* Each logit costs weight * (1 - p)^gamma * -log p, where p is the chance that it gives to the
 * truth, and the weight is `alpha` for the row's class and 1 - alpha for the others.
 *
 *   logits   in   (rows, cols), C order; cols >= 1
 *   classes  in   (rows) below cols; -1 if no class is true, and less to leave the row out
 *   losses   out  (rows) the sum over each row
 *   slopes   out  (rows, cols) of the loss in each logit, C order; or NULL
 *
 * Finite logits cannot overflow. A NaN spoils its own row, unless that is left out. */
typedef struct {
    ptrdiff_t rows, cols;
    double alpha, gamma;
    const void *logits;
    const int64_t *classes;
    void *losses, *slopes;
} FocalLoss;
DECLARE_KERNEL(focal_loss)
