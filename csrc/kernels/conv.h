/* Convolution over channels-last images; generic/windows.h describes them.
 *
 * Weights are (groups * group_outputs, group_inputs, taps) in C order. No size is zero, and no
 * result overlaps an input. Subnormal numbers count as zero. The order of each sum depends on the
 * shapes alone, so the thread count cannot change a result. */
#pragma once

#include "generic/windows.h"

typedef struct {
    Windows windows;
    ptrdiff_t groups, group_inputs, group_outputs;
} ConvShape;

/* target = scale * convolution of source + bias + residual, clamped at zero if `relu`.
 *
 * With `transposed`, the source is shaped as the output of `shape` and the target as its input,
 * which gives the gradient of the input; `scale` must then be NULL. `scale` and `bias` have a value
 * per target channel, and `residual` is shaped as the target. Each may be NULL. */
typedef struct {
    ConvShape shape;
    bool transposed, relu;
    const void *source, *weight, *scale, *bias, *residual;
    void *target;
} Conv;
DECLARE_KERNEL(conv)

/* The gradient of the weights, from the input and the gradient of the output. Unless `grad_bias`
 * is NULL it gets the sum of `grad` for each channel, which saves reading `grad` again. */
typedef struct {
    ConvShape shape;
    const void *input, *grad;
    void *grad_weight, *grad_bias;
} ConvWeightGrad;
DECLARE_KERNEL(conv_weight_grad)

#if defined(VARIANT)
/* The kernels hand over to these when each group is so narrow that a vector holds several. */
#define suits_depthwise KERNEL(suits_depthwise)
#define depthwise KERNEL(depthwise)
#define depthwise_weight_grad KERNEL(depthwise_weight_grad)
bool suits_depthwise(const ConvShape *shape);
Status depthwise(const Conv *conv);
Status depthwise_weight_grad(const ConvWeightGrad *call);
#endif
