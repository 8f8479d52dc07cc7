/* Whether float32 products round their operands to 16 bits, and to which format. */
#pragma once

#include "runtime/cpu.h"

typedef enum {
    NARROW_NONE,
    NARROW_BFLOAT16,
    NARROW_INT16,   /* Whole numbers, with a scale for each row or column of an operand. */
    NARROW_FASTEST, /* Only as a request: what is fastest on this CPU, which may be none. */
} NarrowFormat;

/* The request holds for the whole process. A format that is asked for by name runs even where it
 * is slow, so that it can be tested; AVX-512 alone has no portable form of the instructions. */
void narrow_request(NarrowFormat format);

/* What the kernels of an instruction set make of the request. */
NarrowFormat narrow_format_on(Isa isa);
