/* Running sums, products and extremes along an axis, and their gradients. */
#pragma once

#include "generic/stored.h"
#include "runtime/pool.h"

/* op(name, operands, whether it runs from the last step to the first). For each step t of a line:
 *
 *   sum, product, logsumexp   of a[0] to a[t]
 *   argmax, argmin            the last step up to t that has the extreme of a, or a NaN
 *   sum_to_end                of a[t] and all later ones
 *   horner                    out[t] = b[t] + a[t + 1] * out[t + 1]
 *   product_before            b[t] times the product of a[0] to a[t - 1]
 *   logsumexp_grad            for the input a, the result b and the result's gradient c */
/* clang-format off */
#define EACH_CUMULATIVE(op) \
    op(sum, 1, false) \
    op(product, 1, false) \
    op(logsumexp, 1, false) \
    op(argmax, 1, false) \
    op(argmin, 1, false) \
    op(sum_to_end, 1, true) \
    op(horner, 2, true) \
    op(product_before, 2, false) \
    op(logsumexp_grad, 3, true)
/* clang-format on */

enum { CUMULATIVE_OPERANDS = 3 };

/* The name of op number `number`, or NULL past the last one. */
static inline const char *cumulative_name(int number) {
#define NAME(name, operands, backwards) #name,
    static const char *const names[] = {EACH_CUMULATIVE(NAME) NULL};
#undef NAME
    return names[number];
}

static inline int cumulative_operands(int number) {
#define COUNT(name, operands, backwards) operands,
    static const int counts[] = {EACH_CUMULATIVE(COUNT)};
#undef COUNT
    return counts[number];
}

/* All arrays have the shape `lines`, with no size of zero. The operands are floats of any width,
 * and `out` is that or int64. There is only a float64 variant, as rounding errors pile up along a
 * line, and products keep their own exponent. A line is never split between threads. */
typedef struct {
    Lines lines;
    Stored operands[CUMULATIVE_OPERANDS], out;
    int op;
} Cumulative;
DECLARE_KERNEL(cumulative)
