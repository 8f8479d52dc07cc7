/* GELU would take a sixth of an int8 layer's time. With no gradient to serve, it needs only a small
 * absolute error, which a shorter formula gives. */
#include "kernels/frozen_strip.h"

#if REAL_BITS == 32
#include "kernels/activation.h"
#include "simd/exp.h"

#define ACTIVATION_NUMBER(name) FUNCTION_##name,
enum { EACH_ACTIVATION(ACTIVATION_NUMBER) };

/* Vectors that take each step together, since every step waits for the one before. */
enum { ABREAST = 4 };
#define FOR_EACH_VECTOR(statement)                                                                 \
    UNROLLED for (int v = 0; v < ABREAST; v++) {                                                   \
        statement;                                                                                 \
    }

/* max(x, 0) - |x| 2^p(|x|), within 3e-7 of GELU. Up to 6, the minimax fit p is the binary logarithm
 * of the normal tail's area. */
INLINE void gelu_of_vectors(real *values, ptrdiff_t count) {
    static const real p[] = {-9.999995499e-01f, -1.151128817e+00f, -4.590141559e-01f,
                             -5.307017655e-02f, 7.853706296e-03f,  -6.991337611e-04f,
                             2.503053016e-05f};
    static const real power_of_two[] = {1.000000072e+00f, 6.931469669e-01f, 2.402211937e-01f,
                                        5.550713414e-02f, 9.675561884e-03f, 1.327648610e-03f};
    vec size[ABREAST], y[ABREAST], fraction[ABREAST];
    FOR_EACH_VECTOR(size[v] =
                        vec_abs(vec_load_part(values + v * LANES, max_size(count - v * LANES, 0))))
    FOR_EACH_VECTOR(size[v] = vec_min(vec_splat(6), size[v]); y[v] = vec_splat(p[6]))
    UNROLLED for (int k = 5; k >= 0; k--){FOR_EACH_VECTOR(
        y[v] = y[v] * size[v] +
               p[k])} FOR_EACH_VECTOR(const vec whole = y[v] + (ROUNDER + EXPONENT_BIAS);
                                      fraction[v] = y[v] - (whole - (ROUNDER + EXPONENT_BIAS));
                                      size[v] *= (vec)((uvec)whole << MANTISSA_BITS);
                                      y[v] = vec_splat(power_of_two[5]))
        UNROLLED for (int k = 4; k >= 0; k--){FOR_EACH_VECTOR(
            y[v] = y[v] * fraction[v] +
                   power_of_two[k])} FOR_EACH_VECTOR(const ptrdiff_t left =
                                                         max_size(count - v * LANES, 0);
                                                     const vec x =
                                                         vec_load_part(values + v * LANES, left);
                                                     vec_store_part(values + v * LANES,
                                                                    vec_max(vec_zero(), x) -
                                                                        size[v] * y[v],
                                                                    left))
}

void activate_finished(const Finish *finish, real *values, ptrdiff_t count) {
    if (finish->activation != FUNCTION_gelu) {
        activate_here(
            &(Activation){finish->activation, finish->a, finish->b, count, values, NULL, values});
        return;
    }
    for (; count >= ABREAST * LANES; count -= ABREAST * LANES, values += ABREAST * LANES)
        gelu_of_vectors(values, ABREAST * LANES);
    if (count > 0)
        gelu_of_vectors(values, count);
}
#endif
