/* Integer arithmetic on sizes. */
#pragma once

#include <stddef.h>

static inline ptrdiff_t min_size(ptrdiff_t a, ptrdiff_t b) {
    return a < b ? a : b;
}

static inline ptrdiff_t max_size(ptrdiff_t a, ptrdiff_t b) {
    return a > b ? a : b;
}

static inline ptrdiff_t divide_up(ptrdiff_t size, ptrdiff_t unit) {
    return (size + unit - 1) / unit;
}

static inline ptrdiff_t round_up(ptrdiff_t size, ptrdiff_t unit) {
    return divide_up(size, unit) * unit;
}

/* The size of the fewest equal blocks of at most `limit` that cover `size`; at least 1. */
static inline ptrdiff_t even_block(ptrdiff_t size, ptrdiff_t limit) {
    return size <= limit ? max_size(size, 1) : divide_up(size, divide_up(size, limit));
}

typedef struct {
    ptrdiff_t begin, end;
} Range;

/* Piece `part` of [0, size) cut into `parts` even pieces at multiples of `unit`. May be empty. */
static inline Range share_of(ptrdiff_t size, ptrdiff_t unit, ptrdiff_t part, ptrdiff_t parts) {
    ptrdiff_t units = divide_up(size, unit);
    return (Range){min_size(size, divide_up(units * part, parts) * unit),
                   min_size(size, divide_up(units * (part + 1), parts) * unit)};
}
