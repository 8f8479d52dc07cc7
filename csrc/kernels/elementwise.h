/* Elementwise arithmetic, functions and their gradients. */
#pragma once

#include "generic/stored.h"
#include "generic/walk.h"

/* op(name, operands, cost, formula): the cost is roughly in additions, and the formula is in the
 * vectors a, b and c. */
/* clang-format off */
#define EACH_ELEMENTWISE(op) \
    op(add, 2, 1, a + b) \
    op(subtract, 2, 1, a - b) \
    op(multiply, 2, 1, a * b) \
    op(divide, 2, 2, a / b) \
    op(floor_divide, 2, 3, vec_divide_down(a, b).quotient) \
    op(remainder, 2, 3, vec_divide_down(a, b).remainder) \
    op(maximum, 2, 1, larger(a, b)) \
    op(minimum, 2, 1, smaller(a, b)) \
    op(negative, 1, 1, -a) \
    op(absolute, 1, 1, vec_abs(a)) \
    op(sign, 1, 1, sign_of(a)) \
    op(sqrt, 1, 2, vec_sqrt(a)) \
    op(rsqrt, 1, 3, (real)1 / vec_sqrt(a)) \
    op(exp, 1, 3, vec_exp(a)) \
    op(expm1, 1, 3, vec_expm1(a)) \
    op(log, 1, 4, vec_log(a)) \
    op(log1p, 1, 4, vec_log1p(a)) \
    op(sin, 1, 4, vec_sin(a)) \
    op(cos, 1, 4, vec_cos(a)) \
    op(tanh, 1, 4, vec_tanh(a)) \
    op(sigmoid, 1, 4, vec_sigmoid(a)) \
    op(erf, 1, 4, vec_erf(a)) \
    op(erfc, 1, 8, vec_erfc(a)) \
    op(erfcx, 1, 8, vec_erfcx(a)) \
    op(erfcx_slope, 2, 4, vec_erfcx_slope(a, b)) \
    op(erfinv, 1, 8, vec_erfinv(a)) \
    op(ndtr, 1, 8, vec_ndtr(a)) \
    op(ndtri, 1, 8, vec_ndtri(a)) \
    op(log_ndtr, 1, 16, vec_log_ndtr(a)) \
    op(log_ndtr_slope, 1, 8, vec_log_ndtr_slope(a)) \
    op(lgamma, 1, 12, vec_lgamma(a)) \
    op(digamma, 1, 12, vec_digamma(a)) \
    op(trigamma, 1, 12, vec_trigamma(a)) \
    op(bessel_i, 3, 16, vec_bessel_i(a, b[0], c[0] != 0)) \
    op(polygamma, 2, 256, each_lane(polygamma_of, a, b)) \
    op(zeta, 2, 256, each_lane(hurwitz_zeta, a, b)) \
    op(gammainc, 2, 256, each_lane(gamma_lower, a, b)) \
    op(gammaincc, 2, 256, each_lane(gamma_upper, a, b)) \
    op(gammainc_slope, 2, 256, each_lane(gamma_lower_slope, a, b)) \
    op(gamma_quantile_slope, 2, 256, each_lane(gamma_quantile_slope, a, b)) \
    op(logaddexp, 2, 8, larger(a, b) + vec_log1p(vec_exp(-vec_abs(gap_of(a, b))))) \
    op(replace_nan, 2, 1, vec_select(a != a, b, a)) \
    op(replace_infinities, 3, 1, vec_select(is_infinite(a), vec_select(a > (real)0, b, c), a)) \
    op(clip, 3, 1, smaller(larger(a, b), c)) \
    op(select, 3, 1, vec_select(a != (real)0, b, c)) \
    op(product, 3, 1, a * b * c) \
    op(quotient_times, 3, 2, a / b * c) \
    op(where_equal, 3, 1, vec_select(b == c, a, vec_zero())) \
    op(larger_grad, 3, 1, vec_select(b < c, vec_zero(), vec_select(b == c, a * (real)0.5, a))) \
    op(absolute_grad, 2, 1, a * sign_of(b)) \
    op(where_finite, 2, 1, vec_select(vec_abs(b) < (real)INFINITY, a, vec_zero())) \
    op(rsqrt_grad, 2, 1, a * b * (real)-0.5 * b * b) \
    op(logaddexp_grad, 3, 4, logaddexp_slope(b, c) * a) \
    op(atan2_grad, 3, 4, atan2_slope(b, c) * a) \
    op(sin_grad, 2, 4, a * vec_cos(b)) \
    op(cos_grad, 2, 4, -a * vec_sin(b)) \
    op(tanh_grad, 2, 1, vec_select(a == (real)0, a, a * ((real)1 - b * b))) \
    op(sigmoid_grad, 2, 1, vec_select(a == (real)0, a, a * ((real)1 - b) * b)) \
    op(erf_grad, 2, 3, a * (real)1.1283791670955126 * vec_exp(-b * b)) \
    op(log2, 1, 4, vec_log2(a)) \
    op(logit, 1, 6, vec_logit(a)) \
    op(tan, 1, 4, vec_tan(a)) \
    op(arcsin, 1, 6, vec_arcsin(a)) \
    op(arccos, 1, 6, vec_arccos(a)) \
    op(arctan, 1, 4, vec_arctan(a)) \
    op(arctan2, 2, 4, vec_arctan2(a, b)) \
    op(sinh, 1, 4, vec_sinh(a)) \
    op(cosh, 1, 4, vec_cosh(a))
/* clang-format on */

typedef struct {
    const char *name;
    int operands, cost;
} ElementwiseOp;

/* Op number `number`; past the last one, the name is NULL. */
static inline ElementwiseOp elementwise_op(int number) {
#define DESCRIBE(name, operands, cost, formula) {#name, operands, cost},
    static const ElementwiseOp table[] = {EACH_ELEMENTWISE(DESCRIBE){NULL, 0, 0}};
#undef DESCRIBE
    return table[number];
}

/* Array 0 of the simplified walk = op(arrays 1, 2, ...), all of `real`.
 *
 * The result's rows are contiguous; each operand's are contiguous or repeat one value. The result
 * may be an operand itself, but must not overlap one otherwise. Subnormal numbers are kept.
 *
 * An array that `is_narrow` holds float16 or, as an operand, booleans; it is converted in pieces
 * that stay in cache. `instead`, unless NULL, takes the op's place, and gets this call as its
 * context. Arrays that are not narrow reach it as they are, whatever their type. */
typedef struct {
    Walk walk;
    int op;
    BlockJob instead;
    bool is_narrow[WALK_ARRAYS];
    Storage storage[WALK_ARRAYS];
} ElementwiseCall;
DECLARE_KERNEL(elementwise)

#if defined(VARIANT)
/* The loop of op number `op` over one block of such a walk. */
#define elementwise_job KERNEL(elementwise_job)
BlockJob elementwise_job(int op);
#endif
