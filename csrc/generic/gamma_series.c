#include "generic/gamma_series.h"

#include <float.h>
#include <math.h>
#include <stdbool.h>

/* B(2k) / 2k for k from 1, with Bernoulli's numbers B. */
enum { TERMS = 10 };
static const double bernoulli[TERMS] = {1.0 / 12,        -1.0 / 120,      1.0 / 252, -1.0 / 240,
                                        1.0 / 132,       -691.0 / 32760,  1.0 / 12,  -3617.0 / 8160,
                                        43867.0 / 14364, -174611.0 / 6600};

/* q^s zeta(s, q), for q > 0: some terms, then the formula of Euler and Maclaurin. */
static double scaled_zeta(double s, double q) {
    double sum = 0, term = 1, at = q;
    for (int k = 1; at < s + 10 && k < 200; k++) {
        sum += term;
        at = q + k;
        term = pow(q / at, s);
        if (term * (1 + at / (s - 1)) < sum * DBL_EPSILON / 4)
            return sum;
    }
    double rest = 0.5, factor = s / at;
    for (int k = 1; k <= TERMS; k++) {
        rest += bernoulli[k - 1] * factor;
        factor *= (s + 2 * k - 1) / at * (s + 2 * k) / at / (2 * k * (2 * k + 1));
    }
    return sum + term * at / (s - 1) + term * rest;
}

static double positive_zeta(double s, double q) {
    if (isinf(q))
        return 0;
    return q > 1 ? scaled_zeta(s, q) / q * pow(q, 1 - s) : scaled_zeta(s, q) * pow(q, -s);
}

/* (s - 1)! zeta(s, q), where either factor alone may be out of range. */
static double factorial_zeta(double s, double q) {
    if (isinf(q))
        return 0;
    double y = scaled_zeta(s, q) / q;
    for (double k = 1; k < s; k++)
        y *= k / q;
    return y;
}

/* The terms with q + k < 0 are the difference of two series of positive terms. */
static double continued(double (*zeta)(double, double), double s, double q) {
    if (q > 0)
        return zeta(s, q);
    if (q == floor(q))
        return INFINITY;
    double sign = fmod(s, 2) == 0 ? 1 : -1;
    return (zeta(s, q - floor(q)) + sign * zeta(s, ceil(q) - q)) - sign * zeta(s, 1 - q);
}

double hurwitz_zeta(double s, double q) {
    if (!(s >= 1) || isnan(q) || (q < 0 && q != floor(q) && s != floor(s)))
        return NAN;
    return s == 1 ? INFINITY : continued(positive_zeta, s, q);
}

double polygamma_of(double n, double x) {
    if (!(n >= 1 && n <= 2000) || isnan(x))
        return NAN;
    return ((int)n % 2 ? 1 : -1) * continued(factorial_zeta, n + 1, x);
}

/* log x - digamma(a), without the cancellation of two large logarithms. */
static double log_less_digamma(double x, double log_x, double a) {
    double sum = 0, series = 0;
    for (; a < 8; a++)
        sum += 1 / a;
    double square = 1 / (a * a);
    for (int k = TERMS - 1; k >= 0; k--)
        series = (series + bernoulli[k]) * square;
    return sum + series + 0.5 / a + (fabs(x - a) < a / 2 ? log1p((x - a) / a) : log_x - log(a));
}

/* x^a exp(-x) / gamma(a + 1). */
static double front_factor(double a, double x) {
    if (a < 10) {
        double half = exp(-x / 2);
        return half == 0 ? 0 : pow(x, a) * half * half / tgamma(a + 1);
    }
    double stirling = 0, excess = (x - a) / a;
    for (int k = TERMS - 1; k >= 0; k--)
        stirling = stirling / (a * a) + bernoulli[k] / (2 * k + 1);
    double logs = excess > -0.5 ? log1p(excess) : log(x / a);
    return exp(a * (logs - excess) - stirling / a) / (2.5066282746310002 * sqrt(a));
}

/* P or Q, over `front_factor`, and the derivative of that quotient's logarithm by a. */
typedef struct {
    double sum, log_slope;
} Tail;

static Tail lower_series(double a, double x) {
    double term = 1, sum = 1, slope = 0, reciprocals = 0;
    for (double k = 1; term > sum * DBL_EPSILON / 8; k++) {
        double inverse = 1 / (a + k);
        term *= x * inverse;
        reciprocals += inverse;
        sum += term;
        slope -= term * reciprocals;
    }
    return (Tail){sum, slope / sum};
}

/* Legendre's continued fraction by Lentz's method, with the derivatives of its two ratios. */
static Tail upper_fraction(double a, double x) {
    double b = x + 1 - a, d = 1 / b, d_slope = d * d, inverse_c = 0, c_slope = 0;
    Tail tail = {d, d};
    for (double k = 1; k < 1000; k++) {
        double numerator = k * (a - k), d_change = 1 - k * d - numerator * d_slope;
        b += 2;
        c_slope = (k - numerator * c_slope * inverse_c) * inverse_c - 1;
        double c = b + numerator * inverse_c;
        inverse_c = 1 / c;
        d = 1 / (b + numerator * d);
        d_slope = d * d * d_change;
        double change = c_slope * inverse_c + d * d_change;
        tail.sum *= c * d;
        tail.log_slope += change;
        if (fabs(c * d - 1) <= 2 * DBL_EPSILON && fabs(change) <= 16 * DBL_EPSILON * d)
            break;
    }
    return (Tail){tail.sum * a, tail.log_slope + 1 / a};
}

/* For a large a, whose series are long. With t = x exp(side * u), the integral is over u > 0,
 * where a double-exponential change of variable lets the trapezoid rule converge quickly. */
static Tail tail_integral(double a, double x, double side) {
    double scale = side / (fabs(x - a) + sqrt(x)), sum = 0, moment = 0;
    for (int node = -30; node <= 31; node++) {
        double bend = exp(-node / 8.0), v = exp(node / 8.0 - bend), u = scale * v;
        double term = v * (1 + bend) * exp((a - x) * u - x * (expm1(u) - u));
        sum += term;
        moment += term * u;
    }
    return (Tail){a * fabs(scale) * sum / 8, moment / sum + 1 / a};
}

static bool is_upper(double a, double x) {
    return x > a + 1;
}

static Tail tail_of(double a, double x) {
    if (a > 1000 && fabs(x - a) < a / 4)
        return tail_integral(a, x, is_upper(a, x) ? 1 : -1);
    return is_upper(a, x) ? upper_fraction(a, x) : lower_series(a, x);
}

/* P where it needs no series, and otherwise -1. */
static double lower_at_edge(double a, double x) {
    if (!(a >= 0 && x >= 0) || (a == x && (a == 0 || isinf(a))))
        return NAN;
    return a == 0 || isinf(x) ? 1 : x == 0 || isinf(a) ? 0 : -1;
}

/* Q for a small a and x, where P is close to one. */
static double upper_near_zero(double a, double x) {
    double term = 1, sum = 0;
    for (double k = 1; k < 25; k++) {
        term *= -x / k;
        sum += term / (a + k);
    }
    /* The series of lgamma(1 + a), for an a that 1 + a would round. */
    static const double taylor[] = {-0.5772156649015329, 0.8224670334241132,   -0.40068563438653143,
                                    0.27058080842778454, -0.20738555102867398, 0.1695571769974082};
    double log_gamma = 0;
    for (int k = 5; k >= 0; k--)
        log_gamma = (log_gamma + taylor[k]) * a;
    if (a > 0.005)
        log_gamma = log(tgamma(1 + a));
    double exponent = a * log(x) - log_gamma;
    return -expm1(exponent) - a * exp(exponent) * sum;
}

double gamma_lower(double a, double x) {
    double edge = lower_at_edge(a, x);
    if (edge != -1)
        return edge;
    double tail = fmin(front_factor(a, x) * tail_of(a, x).sum, 1);
    return is_upper(a, x) ? 1 - tail : tail;
}

double gamma_upper(double a, double x) {
    double edge = lower_at_edge(a, x);
    if (edge != -1)
        return 1 - edge;
    if (is_upper(a, x))
        return front_factor(a, x) * tail_of(a, x).sum;
    return a < 0.2 ? upper_near_zero(a, x) : 1 - gamma_lower(a, x);
}

/* The derivative of P by a, over `front_factor`. */
static double scaled_slope(double a, double x, double log_x) {
    Tail tail = tail_of(a, x);
    double slope = tail.sum * (log_less_digamma(x, log_x, a + 1) + tail.log_slope);
    return is_upper(a, x) ? -slope : slope;
}

double gamma_lower_slope(double a, double x) {
    double edge = lower_at_edge(a, x);
    return edge != -1 ? edge * 0 : front_factor(a, x) * scaled_slope(a, x, log(x));
}

double gamma_quantile_slope(double a, double log_x) {
    double x = exp(log_x);
    return a > 0 && isfinite(a) && isfinite(x) ? -scaled_slope(a, x, log_x) / a : NAN;
}
