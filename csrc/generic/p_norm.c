#include "kernels/p_norm.h"

#include <math.h>

double norm_from_relative_sum(double largest, double sum, double p) {
    double root = p == 2 ? sqrt(sum) : pow(sum, 1 / p);
    /* For a small p the root alone can overflow where the product does not. */
    return isinf(root) ? exp(log(largest) + log(sum) / p) : largest * root;
}

double combine_norms(const double *norms, ptrdiff_t count, double p) {
    if (count == 1)
        return norms[0];
    double largest = 0, sum = 0;
    for (ptrdiff_t i = 0; i < count; i++) {
        if (isnan(norms[i]))
            return NAN;
        largest = norms[i] > largest ? norms[i] : largest;
    }
    if (largest == 0 || isinf(largest) || isinf(p))
        return largest;

    if (p == 1 || p == 2) {
        /* Dividing by a power of two rounds nothing, so 5 and 12 give exactly 13. */
        largest = ldexp(1, ilogb(largest));
        for (ptrdiff_t i = 0; i < count; i++) {
            double ratio = norms[i] / largest;
            sum += p == 1 ? ratio : ratio * ratio;
        }
    } else {
        for (ptrdiff_t i = 0; i < count; i++)
            sum += exp(p * (log(norms[i]) - log(largest)));
    }
    return norm_from_relative_sum(largest, sum, p);
}
