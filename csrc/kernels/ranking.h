/* Places in sorted order, where NaN is the largest value and both zeros are equal. */
#pragma once

#include <stdint.h>

#include "generic/stored.h"
#include "runtime/pool.h"

/* The places of each row's k largest or smallest values, in order. Of equal ones the first wins.
 *
 *   x       in   (rows, count) of `real` or narrower
 *   places  out  (rows, k), with 1 <= k <= count */
typedef struct {
    Stored x;
    ptrdiff_t rows, count, k;
    bool largest;
    int64_t *places;
} TopPlaces;
DECLARE_KERNEL(top_places)

/* How many of its row's edges lie before each value; with `right`, equal ones do.
 *
 *   edges   in   (rows, size) of `real`, sorted along each row; size >= 1
 *   values  in   (rows, count) of `real`
 *   places  out  (rows, count) */
typedef struct {
    const void *edges, *values;
    ptrdiff_t rows, size, count;
    bool right;
    int64_t *places;
} SortedPlaces;
DECLARE_KERNEL(sorted_places)
