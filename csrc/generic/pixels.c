#include "generic/pixels.h"

#include <string.h>

#include "runtime/pool.h"

/* Values that a thread widens in about the time that it takes to wake. */
enum { GRAIN = 1 << 15 };

/* Compilers vectorise a loop of a fixed length at -O2. */
enum { RUN = 16 };

static inline float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

/* Without branches, and without a subnormal float32 on the way, which a CPU may flush to zero. */
static inline float widen_half(uint16_t half) {
    const uint32_t rebias = (127 - 15) << 23;
    int32_t magnitude = half & 0x7fff;
    uint32_t is_subnormal = -(uint32_t)(magnitude < 0x0400);
    uint32_t is_special = -(uint32_t)(magnitude >= 0x7c00);
    uint32_t normal = ((uint32_t)magnitude << 13) + rebias + (is_special & rebias);
    uint32_t subnormal = bits_of((float)magnitude * 0x1p-24f);
    uint32_t sign = (uint32_t)(half & 0x8000) << 16;
    return float_of(sign | (is_subnormal & subnormal) | (~is_subnormal & normal));
}

#define WIDEN_ROW(name, type, widen)                                                               \
    static void name(float *restrict y, const type *restrict x, ptrdiff_t length) {                \
        for (; length >= RUN; length -= RUN, x += RUN, y += RUN)                                   \
            for (int i = 0; i < RUN; i++)                                                          \
                y[i] = widen(x[i]);                                                                \
        for (int i = 0; i < length; i++)                                                           \
            y[i] = widen(x[i]);                                                                    \
    }
WIDEN_ROW(widen_halves, uint16_t, widen_half)
WIDEN_ROW(widen_bytes, uint8_t, (float))

static void gather_range(const void *context, ptrdiff_t begin, ptrdiff_t end) {
    const GatherPixels *job = context;
    for (ptrdiff_t i = begin; i < end; i++) {
        float *y = job->y + i * job->length;
        ptrdiff_t start = job->rows[i] * job->length;
        if (job->halves)
            widen_halves(y, (const uint16_t *)job->x + start, job->length);
        else
            widen_bytes(y, (const uint8_t *)job->x + start, job->length);
    }
}

Status gather_pixel_rows(const void *arguments) {
    const GatherPixels *job = arguments;
    parallel_for(job->count, divide_up(GRAIN, job->length), gather_range, job);
    return STATUS_OK;
}
