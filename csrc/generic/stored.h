/* The types in which a kernel's arrays may be stored, whatever it computes in. */
#pragma once

#include <stddef.h>

typedef enum { STORED_BOOL, STORED_HALF, STORED_FLOAT, STORED_DOUBLE, STORED_INT64 } Storage;

typedef struct {
    void *data;
    Storage storage;
} Stored;

static inline ptrdiff_t stored_size(Storage storage) {
    return storage >= STORED_DOUBLE ? 8 : (ptrdiff_t)1 << storage;
}

/* A dense array of shape (outer, count, inner), seen as lines along its middle axis. */
typedef struct {
    ptrdiff_t outer, count, inner;
} Lines;
