/* Looking rows up in a table, and the gradient of that. */
#pragma once

#include <stdint.h>

#include "runtime/pool.h"

/* embedding:       rows[i, :] = table[indices[i], :]
 * embedding_grad:  table[t, :] = the sum of rows[i, :] over indices[i] == t, or 0 if t == skipped
 *
 *   table    (table_rows, width), C order
 *   rows     (count, width), C order
 *   indices  (count), each from 0 to table_rows - 1
 *
 * For the gradient, `sources` and `scales` (count) may be other than NULL. Term i is then
 * scales[i] * rows[sources[i], :], and `rows` may have any number of rows.
 *
 * One thread adds up each row of the table, in the order of `indices`. */
typedef struct {
    ptrdiff_t table_rows, width, count;
    void *table, *rows;
    const int64_t *indices;
    int64_t skipped;
    const int64_t *sources;
    const void *scales;
} Lookup;
DECLARE_KERNEL(embedding)
DECLARE_KERNEL(embedding_grad)
