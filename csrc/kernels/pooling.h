/* Max and average pooling over channels-last images; generic/windows.h describes them. */
#pragma once

#include "generic/windows.h"

typedef enum {
    POOLING_MAX,
    POOLING_MEAN,       /* Over the window's part inside the image. */
    POOLING_PADDED_MEAN /* Padding counts as zeros, as far as `padding` reaches on either side. */
} PoolingKind;

/* With `adaptive`, window o of an axis is [floor(o * input / output), ceil((o + 1) * input /
 * output)), and the other fields of the axis are not read.
 *
 * A maximum is the first largest value of its window, or NaN if there is one. `choices`, which is
 * shaped as the output and holds integers as wide as `real`, tells which tap that was. The forward
 * pass writes it unless it is NULL, and the backward pass of a maximum reads it.
 *
 * `pooling` reads `input` and writes `output`. For `pooling_backward` the two hold gradients: it
 * reads `output` and writes `input`. No size is zero. */
typedef struct {
    Windows windows;
    ptrdiff_t channels;
    PoolingKind kind;
    bool adaptive;
    void *input, *output, *choices;
} Pooling;
DECLARE_KERNEL(pooling)
DECLARE_KERNEL(pooling_backward)
