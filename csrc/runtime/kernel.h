/* How a kernel is declared, defined and chosen.
 *
 * Each file in kernels/ is compiled once per instruction set and precision. Its header holds a
 * struct of arguments and `DECLARE_KERNEL(name)`; its source defines
 * `Status KERNEL(name)(const void *arguments)`; the binding calls `name_kernel(precision)`
 * to get the variant for the active instruction set. */
#pragma once

#include "runtime/cpu.h"

typedef enum { STATUS_OK, STATUS_NO_MEMORY } Status;
typedef enum { FLOAT32, FLOAT64 } Precision;
typedef Status (*Kernel)(const void *arguments);

#define JOIN_EXPANDED(name, variant) name##_##variant
#define JOIN(name, variant) JOIN_EXPANDED(name, variant)

/* The name of a function in the variant being compiled, such as gemm_avx2_f32. */
#define KERNEL(name) JOIN(name, VARIANT)

#if defined(X86_VARIANTS)
#define EACH_ISA(apply, name) apply(name##_baseline) apply(name##_avx2) apply(name##_avx512)
#else
#define EACH_ISA(apply, name) apply(name##_baseline)
#endif

#define KERNEL_PROTOTYPES(stem) Status stem##_f32(const void *), stem##_f64(const void *);

/* With AVX-512, only matrix products have float64 variants of their own, which keeps the wheel
 * small. The other kernels take AVX2's. setup.py lists the products' files. */
#if defined(X86_VARIANTS)
#define KERNEL_ROWS(name, widest_f64)                                                              \
    {name##_baseline_f32, name##_baseline_f64}, {name##_avx2_f32, name##_avx2_f64}, {              \
        name##_avx512_f32, name##_##widest_f64                                                     \
    }
#else
#define KERNEL_ROWS(name, widest_f64) {name##_baseline_f32, name##_baseline_f64}
#endif

#define DECLARE_VARIANTS(name, widest_f64)                                                         \
    EACH_ISA(KERNEL_PROTOTYPES, name)                                                              \
    static inline Kernel name##_kernel(Precision precision) {                                      \
        static const Kernel table[][2] = {KERNEL_ROWS(name, widest_f64)};                          \
        return table[isa_active()][precision];                                                     \
    }
#define DECLARE_KERNEL(name) DECLARE_VARIANTS(name, avx2_f64)
#define DECLARE_PRODUCT_KERNEL(name) DECLARE_VARIANTS(name, avx512_f64)
