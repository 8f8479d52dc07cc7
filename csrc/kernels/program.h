/* Runs a list of instructions over strided operands, with no return to Python in between.
 *
 * An instruction ranges over up to PROGRAM_AXES axes. Threads share out axis 0, its rows. Within a
 * phase each thread runs its rows of one instruction after another and waits for nobody, so no
 * instruction may touch what other rows of the same phase write. No sum runs across threads, so
 * their number cannot change a result. */
#pragma once

#include "runtime/pool.h"

enum {
    PROGRAM_AXES = 5,
    MOST_OPERANDS = 64,
    MOST_REGISTERS = 64,
    /* Packed matrices have room for whole panels of every instruction set. */
    WIDEST_PANEL = 64,
};

/* kind(name, operands, contiguous, written): the last two have a bit for each operand. A line is
 * the last axis, along which the `contiguous` operands have a stride of one. With `adds`, those
 * marked + add to their first operand.
 *
 *   map             any            runs its formulas on each element
 *   normalize       y, x, scale    y = (x - mean) * scale for each line; `option` 0 has no mean,
 *                                  and `numbers` begins with eps
 *   normalize_grad+ dx, dy, y, scale
 *   softmax         y, x           `option` 1 gives the logarithm
 *   softmax_grad    dx, dy, y
 *   argmax          position, x    the first of the largest, or the first NaN
 *   draw            y              dropout's factors for key number `option`, with the probability
 *                                  and scale in `numbers`; an element's offset is its position
 *
 * The others have three axes of lines, then k and n:
 *
 *   gather          y, table, k    y[n] = table[k, n]
 *   scatter         table, y, k    table[k, n] += y[n], unless k is `option`
 *   product+        c, a, b, bias  c[m, n] = a[m, k] b[k, n] + bias[n], where m is axis 2; a bias
 *                                  is optional
 *   pack            panels, b      packs b[k, n]
 *   packed_product+ c, a, panels, bias
 *
 * Threads share the columns of `pack`, and with bit 1 of `option` those of `packed_product`, whose
 * bit 0 reverses the order in which panels are read. */
// clang-format off
#define EACH_INSTRUCTION(kind)          \
    kind(map, 0, 0, 0)                  \
    kind(normalize, 3, 3, 5)            \
    kind(normalize_grad, 4, 7, 1)       \
    kind(softmax, 2, 3, 1)              \
    kind(softmax_grad, 3, 7, 1)         \
    kind(argmax, 2, 2, 1)               \
    kind(draw, 1, 1, 1)                 \
    kind(gather, 3, 3, 1)               \
    kind(scatter, 3, 3, 1)              \
    kind(product, 3, 9, 1)              \
    kind(pack, 2, 0, 1)                 \
    kind(packed_product, 3, 9, 1)

/* Comparisons give one or zero. */
#define EACH_COMPARISON(test) test(less, <) test(less_equal, <=) test(equal, ==) test(not_equal, !=)
// clang-format on

#define KIND_CONSTANT(name, ...) KIND_##name,
typedef enum { EACH_INSTRUCTION(KIND_CONSTANT) KIND_COUNT } InstructionKind;

/* Only `copy` and `add_to` take any strides. For the others a line of the result is contiguous,
 * and one of an operand is contiguous or repeats a value. An activation's parameters come last.
 * `in_range` copies its first operand, and raises the doubt unless that lies between the others. */
typedef enum {
    FAMILY_COPY,
    FAMILY_ADD_TO,
    FAMILY_IN_RANGE,
    FAMILY_COMPARISON,
    FAMILY_ELEMENTWISE,
    FAMILY_ACTIVATION,
    FAMILY_ACTIVATION_GRAD,
    FAMILY_COUNT
} Family;

/* Places are the result and then the operands. One below MOST_OPERANDS names an operand of the
 * instruction, and the others name registers, which hold a block of values that stays in cache. */
typedef struct {
    int64_t family, number, places[5];
} Formula;

/* In elements, from the start of array number `slot`. */
typedef struct {
    int64_t slot, offset, strides[PROGRAM_AXES];
} ProgramOperand;

typedef struct {
    int64_t kind, shape[PROGRAM_AXES];
    int64_t first_operand, operands, first_formula, formulas;
    int64_t adds, option;
    /* Where a phase starts: the most threads that it can use, and its work in additions. */
    int64_t threads, work;
    double numbers[2];
} Instruction;

/* `doubt` is set if an index was out of range, or a value where only an op's own rule is accurate.
 * The results then mean nothing. */
typedef struct {
    const Instruction *instructions;
    ptrdiff_t count;
    const ProgramOperand *operands;
    const Formula *formulas;
    void **slots;
    const uint64_t *keys;
    _Atomic int *doubt;
} Program;
DECLARE_KERNEL(program)

#if defined(VARIANT)
#include "simd/vec.h"

/* One thread's part of an instruction. */
typedef struct {
    const Program *program;
    const Instruction *instruction;
    const ProgramOperand *operands;
    Worker worker;
    Range rows;
} Task;

/* A position on the first axes of a task. */
typedef struct {
    ptrdiff_t at[PROGRAM_AXES - 1];
} Line;

static inline void next_line(const Task *task, Line *line, int axes) {
    for (int axis = axes - 1; axis > 0; axis--) {
        if (++line->at[axis] < task->instruction->shape[axis])
            return;
        line->at[axis] = 0;
    }
    line->at[0]++;
}

#define FOR_EACH_LINE(task, line, axes)                                                            \
    for (Line line = {{(task)->rows.begin}}; line.at[0] < (task)->rows.end;                        \
         next_line(task, &line, axes))

static inline real *line_of(const Task *task, int number, const Line *line) {
    const ProgramOperand *operand = task->operands + number;
    ptrdiff_t offset = operand->offset;
    for (int axis = 0; axis < PROGRAM_AXES - 1; axis++)
        offset += line->at[axis] * operand->strides[axis];
    return (real *)task->program->slots[operand->slot] + offset;
}

enum { REGISTER_SIZE = 2048 / sizeof(real) };

#define run_map KERNEL(run_map)
void run_map(const Task *task, real *registers);
#endif
