/* Batch, instance and group normalisation of channels-last values.
 *
 * Values are (samples, rows, channels) in C order, and no size is zero. In each sample, every
 * `group_size` adjacent channels share a mean and a variance over all rows. For batch
 * normalisation the whole batch is one sample. Sums are taken about a value near the mean, in
 * fixed chunks that are combined in double: a mean far larger than the spread costs no accuracy,
 * and the thread count cannot change a result. */
#pragma once

#include "runtime/kernel.h"

/* y = (x - mean) / sqrt(variance + eps) * weight + bias + residual, clamped at zero if `relu`.
 *
 *   residual        in      shaped as x, or NULL
 *   weight, bias    in      (channels), or NULL
 *   mean, variance  in/out  (samples, channels / group_size); if `measured`, the forward pass
 *                           writes them, and the variance is the biased one */
typedef struct {
    ptrdiff_t samples, rows, channels, group_size;
    const void *x, *weight, *bias, *residual;
    double *mean, *variance;
    bool measured, relu;
    double eps;
    void *y;
} ChannelNorm;
DECLARE_KERNEL(channel_norm)

/* The gradients of `norm`, which has no `residual` and no `y`. `grad_x` may be NULL. */
typedef struct {
    ChannelNorm norm;
    const void *grad;
    void *grad_x, *grad_weight, *grad_bias;
} ChannelNormBackward;
DECLARE_KERNEL(channel_norm_backward)

/* sums[c] = the sum of column c of the (rows, channels) matrix x. */
typedef struct {
    ptrdiff_t rows, channels;
    const void *x;
    void *sums;
} ChannelSums;
DECLARE_KERNEL(channel_sums)
