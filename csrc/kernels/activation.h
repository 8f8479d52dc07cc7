/* Activation functions and their gradients. */
#pragma once

#include "runtime/pool.h"

/* `a` and `b` are the parameters in `Activation`. */
// clang-format off
#define EACH_ACTIVATION(apply)                                                                     \
    apply(relu) /* max(x, 0) */                                                         \
    apply(relu6) /* min(max(x, 0), 6) */                                                 \
    apply(leaky_relu) /* x > 0 ? x : a x */                                                   \
    apply(hardsigmoid) /* relu6(x + 3) / 6 */                                                  \
    apply(hardswish) /* x hardsigmoid(x) */                                                  \
    apply(elu) /* b (x > 0 ? x : a (exp(x) - 1)) */ \
    apply(softplus) /* a x > b ? x : log(1 + exp(a x)) / a */ \
    apply(silu) /* x sigmoid(x) */                                                      \
    apply(gelu) /* x times the normal distribution function */ \
    apply(gelu_tanh) /* gelu, with the distribution function approximated by a tanh */       \
    apply(mish) /* x tanh(log(1 + exp(x))) */
// clang-format on

#define ACTIVATION_NAME(name) #name,

/* The name of function number `index`, or NULL just after the last. */
static inline const char *activation_name(int index) {
    static const char *const names[] = {EACH_ACTIVATION(ACTIVATION_NAME) NULL};
    return names[index];
}

/* out[i] = f(x[i]), or with `grad`, out[i] = grad[i] f'(x[i]), for function number `function`.
 *
 *   x     in   (count), contiguous
 *   grad  in   (count), contiguous, or NULL
 *   out   out  (count), contiguous
 *
 * f(NaN) is NaN. At a kink, f' is the same one-sided slope as in PyTorch. */
typedef struct {
    int function;
    double a, b;
    ptrdiff_t count;
    const void *x, *grad;
    void *out;
} Activation;
DECLARE_KERNEL(activation)

#if defined(VARIANT)
/* The same on the calling thread alone, for other kernels. `out` may be `x`. */
#define activate_here KERNEL(activate_here)
void activate_here(const Activation *job);
#endif
