#include "generic/program_check.h"

#include "kernels/activation.h"
#include "kernels/elementwise.h"

#define NAME(name, ...) #name,
#define ONE(...) +1

enum { LAST = PROGRAM_AXES - 1 };

const char *instruction_name(int kind) {
    static const char *const names[] = {EACH_INSTRUCTION(NAME) NULL};
    return names[kind];
}

const char *comparison_name(int number) {
    static const char *const names[] = {EACH_COMPARISON(NAME) NULL};
    return names[number];
}

static bool lies_within(int64_t first, int64_t count, int64_t limit) {
    return first >= 0 && count >= 0 && first <= limit && count <= limit - first;
}

static bool operand_fits(const ProgramOperand *operand, const int64_t *shape,
                         const ProgramLimits *limits) {
    if (!lies_within(operand->slot, 1, limits->slots) || operand->offset < 0)
        return false;
    double last = (double)operand->offset;
    for (int axis = 0; axis < PROGRAM_AXES; axis++) {
        if (operand->strides[axis] < 0 || operand->strides[axis] > (int64_t)1 << 50)
            return false;
        last += (double)operand->strides[axis] * (double)(shape[axis] - 1);
    }
    return last < (double)limits->slot_sizes[operand->slot];
}

static bool formula_fits(const Formula *formula, const Instruction *map,
                         const ProgramOperand *operands, const ProgramLimits *limits) {
    enum { ACTIVATIONS = 0 EACH_ACTIVATION(ONE) };
    static const int64_t counts[FAMILY_COUNT] = {
        1, 1, 1, 0 EACH_COMPARISON(ONE), 0 EACH_ELEMENTWISE(ONE), ACTIVATIONS, ACTIVATIONS};
    if (!lies_within(formula->family, 1, FAMILY_COUNT) ||
        !lies_within(formula->number, 1, counts[formula->family]))
        return false;
    for (int k = 0; k < 5; k++) {
        const int64_t place = formula->places[k];
        if (lies_within(place - MOST_OPERANDS, 1, MOST_REGISTERS))
            continue;
        if (!lies_within(place, 1, map->operands) ||
            (k == 0 && operands[place].slot < limits->first_output))
            return false;
        const int64_t stride = operands[place].strides[LAST];
        if (formula->family > FAMILY_ADD_TO && stride != 1 && (k == 0 || stride != 0))
            return false;
    }
    return true;
}

static bool instruction_fits(const Program *program, const Instruction *it,
                             const ProgramLimits *limits) {
#define TRAITS(name, operands, contiguous, written) {operands, contiguous, written},
    static const struct {
        int operands, contiguous, written;
    } traits[] = {EACH_INSTRUCTION(TRAITS)};
    if (!lies_within(it->kind, 1, KIND_COUNT) || it->operands > MOST_OPERANDS ||
        !lies_within(it->first_operand, it->operands, limits->operands) ||
        !lies_within(it->first_formula, it->formulas, limits->formulas) ||
        it->operands < traits[it->kind].operands || it->threads < 0 || it->work < 0)
        return false;
    double size = 1;
    for (int axis = 0; axis < PROGRAM_AXES; axis++)
        size *= it->shape[axis] < 1 ? 0x1p61 : (double)it->shape[axis];
    if (size > 0x1p60)
        return false;

    const ProgramOperand *operands = program->operands + it->first_operand;
    for (int k = 0; k < it->operands; k++) {
        const int bit = k < 4 ? 1 << k : 0;
        /* The lines of a packed product's left operand run along k. */
        const int along = it->kind == KIND_packed_product && k == 1 ? LAST - 1 : LAST;
        const bool is_contiguous = traits[it->kind].contiguous & bit || along != LAST;
        if (!operand_fits(operands + k, it->shape, limits) ||
            (is_contiguous && it->shape[along] > 1 && operands[k].strides[along] != 1) ||
            (traits[it->kind].written & bit && operands[k].slot < limits->first_output))
            return false;
    }
    for (int64_t i = 0; i < it->formulas; i++) {
        if (!formula_fits(program->formulas + it->first_formula + i, it, operands, limits))
            return false;
    }
    if (it->kind == KIND_pack || it->kind == KIND_packed_product) {
        const ProgramOperand *panels = operands + (it->kind == KIND_pack ? 0 : 2);
        const double room = (double)it->shape[3] * (double)round_up(it->shape[LAST], WIDEST_PANEL);
        return (double)panels->offset + room <= (double)limits->slot_sizes[panels->slot];
    }
    return it->kind != KIND_draw ||
           (lies_within(it->option, 1, limits->keys) && it->numbers[0] >= 0 && it->numbers[0] <= 1);
}

ptrdiff_t first_faulty_instruction(const Program *program, const ProgramLimits *limits) {
    for (ptrdiff_t i = 0; i < program->count; i++) {
        if (!instruction_fits(program, program->instructions + i, limits))
            return i;
    }
    return -1;
}
