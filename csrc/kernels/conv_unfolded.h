/* Convolution as an ordinary matrix product, on a copy of the pixels under each window.
 *
 * A wide convolution of size 1 needs no copy. Otherwise it pays in two cases. A few windows, such
 * as one frame of a stream, take less time to copy than the weights would to pack. And a large
 * product can then run in 16 bits. */
#pragma once

#include "kernels/conv.h"

/* `is_plain` if nothing but the product is wanted, so that no further pass is needed. */
#define suits_unfolding KERNEL(suits_unfolding)
bool suits_unfolding(const ConvShape *shape, bool may_narrow, bool is_plain);

static inline bool is_plain_conv(const Conv *conv) {
    return !(conv->scale || conv->residual || conv->relu || (conv->transposed && conv->bias));
}

/* `conv` and `conv_weight_grad`, for such shapes. */
#define conv_unfolded KERNEL(conv_unfolded)
#define unfolded_weight_grad KERNEL(unfolded_weight_grad)
Status conv_unfolded(const Conv *conv);
Status unfolded_weight_grad(const ConvWeightGrad *call);
