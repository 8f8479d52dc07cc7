/* Relatives of the gamma function whose series have no fixed length, one value at a time. Each
 * takes a bounded time, and gives NaN outside its domain. */
#pragma once

/* Hurwitz's zeta function: the sum of (q + k)^-s over k >= 0. q < 0 needs a whole s. */
double hurwitz_zeta(double s, double q);

/* Derivative number n of the digamma function, for a whole n from 1 to 2000. */
double polygamma_of(double n, double x);

/* The regularised incomplete gamma functions P(a, x) and Q(a, x) = 1 - P(a, x). */
double gamma_lower(double a, double x);
double gamma_upper(double a, double x);

/* The derivative of P(a, x) by a. */
double gamma_lower_slope(double a, double x);

/* How log x moves with a while P(a, x) stays the same: the gradient of a gamma variate. */
double gamma_quantile_slope(double a, double log_x);
