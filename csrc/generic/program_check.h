/* The proof that a program stays within its arrays. */
#pragma once

#include "kernels/program.h"

typedef struct {
    ptrdiff_t operands, formulas, slots, keys;
    const int64_t *slot_sizes;
    /* Slots before this one must not be written to. */
    ptrdiff_t first_output;
} ProgramLimits;

/* The first instruction that breaks the contract of program.h or the limits, or -1. */
ptrdiff_t first_faulty_instruction(const Program *program, const ProgramLimits *limits);

/* The names of the kinds of instruction and of the comparisons, with NULL after the last. */
const char *instruction_name(int kind);
const char *comparison_name(int number);
