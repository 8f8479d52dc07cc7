/* Whether the processor adds four products of bytes in one instruction. */
#pragma once

#include "runtime/cpu.h"

/* Assemblers as old as earlier compilers do not know VNNI's 256-bit form. */
#if defined(__clang__) ? __clang_major__ >= 13 : __GNUC__ >= 11
#define BUILDS_AVX_VNNI 1
#else
#define BUILDS_AVX_VNNI 0
#endif

/* VNNI on x86, and the dot-product extension on Arm. */
bool has_byte_dot(Isa isa);
