/* Levenshtein's distance. */
#pragma once

#include "runtime/kernel.h"

/* distances[i] = the fewest insertions, deletions and substitutions that turn a[i] into b[i].
 *
 *   a, b                  in  (pairs, a_width) and (pairs, b_width), C order
 *   a_lengths, b_lengths  in  (pairs): how much of each row counts */
typedef struct {
    ptrdiff_t pairs, a_width, b_width;
    const int64_t *a, *b, *a_lengths, *b_lengths;
    int64_t *distances;
} EditDistance;

Status find_edit_distances(const void *arguments);
