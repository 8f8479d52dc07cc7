/* Copies of a batch of sequences between layouts: separate arrays, padded, and packed.
 * Rows are moved as bytes, so every dtype works and every value stays exact. */
#pragma once

#include "runtime/kernel.h"

/* Where one sequence lies. */
typedef struct {
    char *start;      /* Its first row; in a padded layout that may be padding. */
    ptrdiff_t stride; /* Bytes from a row to the next. */
} Track;

/* Row t of sequence b is at tracks[b].start + (offsets ? offsets[t] : t) * tracks[b].stride. */
typedef struct {
    const Track *tracks;
    const int64_t *offsets;
    bool right_aligned; /* Each sequence ends at `steps`, with its padding before it. */
} SequenceLayout;

/* Copies the first lengths[b] <= steps rows of each sequence. With `padding`, which is one row,
 * the target's other rows up to `steps` get a copy of that. The layouts must not overlap. */
typedef struct {
    SequenceLayout source, target;
    ptrdiff_t batch, steps, row_bytes;
    const int64_t *lengths;
    const char *padding;
} SequenceCopy;
Status copy_sequences(const void *arguments);
