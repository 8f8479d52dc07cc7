#include "kernels/cumulative.h"

#include "simd/convert.h"
#include "simd/log.h"

#if REAL_BITS == 64

enum {
    GRAIN = 16384,
    /* A task takes this many vectors of neighbouring lines, so that it reads long runs. */
    STRIP = 64,
    /* So many float32 factors cannot leave the range of a double. */
    SAFE_FACTORS = 4,
};

#define NUMBER(name, operands, backwards) OP_##name,
enum { EACH_CUMULATIVE(NUMBER) };

/* What each line carries from step to step. */
typedef struct {
    vec value, other;
} Carry;

/* x without its power of two, which is added to `exponent`. Zero, infinity and NaN stay. */
INLINE vec mantissa_of(vec x, vec *exponent) {
    const lane_uint field = 0x7ffull << 52;
    ivec is_tiny = vec_abs(x) < 0x1p-1000, is_plain = (x != 0) & (vec_abs(x) < INFINITY);
    uvec bits = (uvec)vec_select(is_tiny, x * 0x1p64, x);
    vec power = (vec)((bits & field) >> 52 | (uvec)vec_splat(0x1p52)) - (0x1p52 + 1023);
    *exponent += vec_select(is_plain, vec_select(is_tiny, power - 64, power), vec_zero());
    return vec_select(is_plain, (vec)((bits & ~field) | (uvec)vec_splat(1)), x);
}

INLINE vec scaled(vec x, vec exponent) {
    return vec_scale(x, vec_max(vec_min(exponent, vec_splat(2000)), vec_splat(-2000)));
}

/* exp(low - high), which is one for equal infinities. */
INLINE vec ratio_of(vec low, vec high) {
    return vec_exp(vec_select(low == high, vec_zero(), low - high));
}

INLINE Carry first_carry(int op) {
    if (op == OP_product || op == OP_product_before)
        return (Carry){vec_splat(1), vec_zero()};
    if (op == OP_logsumexp || op == OP_argmax || op == OP_argmin)
        return (Carry){vec_splat(-INFINITY), vec_zero()};
    return (Carry){vec_splat(-0.0), vec_zero()};
}

/* The result of step t, for the operands' values `in`. */
INLINE vec advance(int op, Carry *carry, const vec *in, ptrdiff_t t, bool is_double) {
    vec a = op == OP_argmin ? -in[0] : in[0], value = carry->value, other = carry->other;
    if (op == OP_product || op == OP_product_before) {
        carry->value *= is_double ? mantissa_of(a, &carry->other) : a;
        if (t % SAFE_FACTORS == SAFE_FACTORS - 1)
            carry->value = mantissa_of(carry->value, &carry->other);
        if (op == OP_product)
            return scaled(carry->value, carry->other);
        vec factor = is_double ? mantissa_of(in[1], &other) : in[1];
        return scaled(value * factor, other);
    }
    if (op == OP_logsumexp) {
        /* The largest term so far, and the sum of the others relative to it. */
        ivec is_peak = a > value;
        carry->value = vec_select(is_peak, a, value);
        vec ratio = ratio_of(vec_select(is_peak, value, a), carry->value);
        carry->other = vec_select(is_peak, (other + 1) * ratio, other + ratio);
        return carry->value + vec_log1p(carry->other);
    }
    if (op == OP_argmax || op == OP_argmin) {
        ivec is_best = (a >= value) | (a != a);
        carry->value = vec_select(is_best, a, value);
        return carry->other = vec_select(is_best, vec_splat((real)t), other);
    }
    if (op == OP_horner) {
        carry->other = a;
        return carry->value = in[1] + other * value;
    }
    if (op == OP_logsumexp_grad) {
        /* A zero stays one beside a NaN, so that later steps which are unused spoil nothing. */
        vec sum = in[2] + vec_select(value == 0, value, value * ratio_of(in[1], other));
        *carry = (Carry){sum, in[1]};
        return vec_select((sum == 0) | (a == -INFINITY), vec_zero(), sum * ratio_of(a, in[1]));
    }
    return carry->value = value + a;
}

/* Lines that lie side by side in memory: one strip of them. */
INLINE void scan_columns(const Cumulative *job, ptrdiff_t task, int op, int operands,
                         bool backwards) {
    const Cumulative own = *job;
    ptrdiff_t inner = own.lines.inner, count = own.lines.count;
    ptrdiff_t strips = divide_up(inner, STRIP * LANES);
    Range strip = share_of(inner, LANES, task % strips, strips);
    Carry carries[STRIP];
    for (ptrdiff_t j = strip.begin; j < strip.end; j += LANES)
        carries[(j - strip.begin) / LANES] = first_carry(op);
    for (ptrdiff_t step = 0; step < count; step++) {
        if (step % 1024 == 1023 && interrupted())
            return;
        ptrdiff_t t = backwards ? count - 1 - step : step;
        ptrdiff_t row = (task / strips * count + t) * inner;
        Carry *carry = carries;
        for (ptrdiff_t j = strip.begin; j < strip.end; j += LANES) {
            vec in[CUMULATIVE_OPERANDS] = {0};
            UNROLLED for (int k = 0; k < operands; k++) {
                in[k] = vec_load_stored(own.operands[k], row + j, strip.end - j);
            }
            vec y = advance(op, carry++, in, t, own.operands[0].storage == STORED_DOUBLE);
            vec_store_stored(own.out, row + j, y, strip.end - j);
        }
    }
}

/* A square of lines by steps, with a vector for each step. */
__attribute__((noinline)) static void load_square(vec *square, Stored array, ptrdiff_t at,
                                                  ptrdiff_t count, ptrdiff_t lines,
                                                  ptrdiff_t steps) {
    vec rows[LANES];
    if (array.storage == STORED_FLOAT && lines == LANES && steps == LANES) {
        UNROLLED for (int i = 0; i < LANES; i++) {
            rows[i] = vec_load_stored((Stored){array.data, STORED_FLOAT}, at + i * count, LANES);
        }
    } else {
        UNROLLED for (int i = 0; i < LANES; i++) {
            rows[i] = i < lines ? vec_load_stored(array, at + i * count, steps) : vec_zero();
        }
    }
    vec_transpose(rows);
    memcpy(square, rows, sizeof rows);
}

__attribute__((noinline)) static void store_square(const vec *square, Stored array, ptrdiff_t at,
                                                   ptrdiff_t count, ptrdiff_t lines,
                                                   ptrdiff_t steps) {
    vec rows[LANES];
    memcpy(rows, square, sizeof rows);
    vec_transpose(rows);
    if (array.storage == STORED_FLOAT && lines == LANES && steps == LANES) {
        UNROLLED for (int i = 0; i < LANES; i++) {
            vec_store_stored((Stored){array.data, STORED_FLOAT}, at + i * count, rows[i], LANES);
        }
    } else {
        UNROLLED for (int i = 0; i < LANES; i++) {
            if (i < lines)
                vec_store_stored(array, at + i * count, rows[i], steps);
        }
    }
}

/* Contiguous lines: one for each lane, through transposed squares. */
INLINE void scan_rows(const Cumulative *job, ptrdiff_t task, int op, int operands, bool backwards) {
    ptrdiff_t count = job->lines.count, squares = divide_up(count, LANES);
    ptrdiff_t lines = min_size(LANES, job->lines.outer - task * LANES);
    bool is_double = job->operands[0].storage == STORED_DOUBLE;
    Carry carry = first_carry(op);
    for (ptrdiff_t number = 0; number < squares; number++) {
        if (number % 1024 == 1023 && interrupted())
            return;
        ptrdiff_t first = (backwards ? squares - 1 - number : number) * LANES;
        ptrdiff_t steps = min_size(LANES, count - first), at = task * LANES * count + first;
        vec square[CUMULATIVE_OPERANDS][LANES];
        for (int k = 0; k < operands; k++)
            load_square(square[k], job->operands[k], at, count, lines, steps);
        for (ptrdiff_t step = 0; step < steps; step++) {
            ptrdiff_t i = backwards ? steps - 1 - step : step;
            vec in[CUMULATIVE_OPERANDS] = {0};
            UNROLLED for (int k = 0; k < operands; k++) {
                in[k] = square[k][i];
            }
            square[0][i] = advance(op, &carry, in, first + i, is_double);
        }
        store_square(square[0], job->out, at, count, lines, steps);
    }
}

#define DEFINE(name, operands, backwards)                                                          \
    static void name##_tasks(const void *context, ptrdiff_t begin, ptrdiff_t end) {                \
        const Cumulative *job = context;                                                           \
        for (ptrdiff_t task = begin; task < end; task++) {                                         \
            if (job->lines.inner > 1)                                                              \
                scan_columns(job, task, OP_##name, operands, backwards);                           \
            else                                                                                   \
                scan_rows(job, task, OP_##name, operands, backwards);                              \
        }                                                                                          \
    }
EACH_CUMULATIVE(DEFINE)

/* Too few contiguous lines to fill the lanes. Float32 terms are summed in groups, which shortens
 * the chain of dependent additions; the sums of positive terms still never fall. */
#define DEFINE_SUM_OF_LINE(name, type, group)                                                      \
    static void name(const void *context, ptrdiff_t begin, ptrdiff_t end) {                        \
        const Cumulative *job = context;                                                           \
        ptrdiff_t count = job->lines.count, way = job->op == OP_sum ? 1 : -1;                      \
        for (ptrdiff_t line = begin; line < end; line++) {                                         \
            ptrdiff_t at = line * count + (way < 0 ? count - 1 : 0), left = count;                 \
            const type *x = job->operands[0].data;                                                 \
            type *out = job->out.data;                                                             \
            double total = -0.0;                                                                   \
            for (; left >= group; left -= group) {                                                 \
                double before = total, part = -0.0;                                                \
                UNROLLED for (int i = 0; i < group; i++) {                                         \
                    part += x[at];                                                                 \
                    out[at] = (type)(total = before + part);                                       \
                    at += way;                                                                     \
                }                                                                                  \
            }                                                                                      \
            for (; left > 0; left--, at += way)                                                    \
                out[at] = (type)(total += x[at]);                                                  \
        }                                                                                          \
    }
DEFINE_SUM_OF_LINE(sum_float_lines, float, 4)
DEFINE_SUM_OF_LINE(sum_double_lines, double, 1)

Status KERNEL(cumulative)(const void *arguments) {
#define LIST(name, operands, backwards) name##_tasks,
    static const RangeJob jobs[] = {EACH_CUMULATIVE(LIST)};
    const Cumulative *job = arguments;
    Lines lines = job->lines;
    Storage storage = job->operands[0].storage;
    if ((job->op == OP_sum || job->op == OP_sum_to_end) && lines.inner == 1 &&
        lines.outer < LANES && storage != STORED_HALF && storage == job->out.storage) {
        parallel_for(lines.outer, divide_up(GRAIN, lines.count),
                     storage == STORED_FLOAT ? sum_float_lines : sum_double_lines, job);
        return STATUS_OK;
    }
    ptrdiff_t tasks = lines.inner > 1 ? lines.outer * divide_up(lines.inner, STRIP * LANES)
                                      : divide_up(lines.outer, LANES);
    ptrdiff_t task_values = lines.outer * lines.count * lines.inner / tasks;
    parallel_for(tasks, divide_up(GRAIN, task_values), jobs[job->op], job);
    return STATUS_OK;
}

#else

Status KERNEL(cumulative)(const void *arguments) {
    return cumulative_kernel(FLOAT64)(arguments);
}

#endif
