# Lists of instructions that run with no Python in between.

from libc.stdint cimport int64_t, uint64_t

cdef extern from "generic/program_check.h" nogil:
    ctypedef struct Instruction:
        pass
    ctypedef struct ProgramOperand:
        pass
    ctypedef struct Formula:
        pass
    ctypedef int Doubt "_Atomic int"
    ctypedef struct ProgramJob "Program":
        const Instruction *instructions
        ptrdiff_t count
        const ProgramOperand *operands
        const Formula *formulas
        void **slots
        const uint64_t *keys
        Doubt *doubt
    ctypedef struct ProgramLimits:
        ptrdiff_t operands, formulas, slots, keys
        const int64_t *slot_sizes
        ptrdiff_t first_output
    ptrdiff_t first_faulty_instruction(const ProgramJob *, const ProgramLimits *)
    const char *instruction_name(int)
    const char *comparison_name(int)
    Kernel program_kernel(Precision)


def program_names():
    """The kinds of instruction, the comparisons, the elementwise ops and the activations."""
    cdef list ops = []
    while elementwise_op(len(ops)).name:
        ops.append(elementwise_op(len(ops)).name.decode("ascii"))
    return (
        listed_names(instruction_name),
        listed_names(comparison_name),
        ops,
        listed_names(activation_name),
    )


cdef cnp.ndarray own_table(rows, size_t row_bytes, str name):
    """A private copy of a matrix of int64 whose rows are C structs."""
    cdef cnp.ndarray table = dense(rows, INDEX_DTYPE, name)
    if table.ndim != 2 or <size_t>table.shape[1] != row_bytes // 8:
        raise ValueError(f"{name} must have {row_bytes // 8} columns, got {describe(table)}")
    return table.copy()


cdef class Program:
    """Instructions, as csrc/kernels/program.h describes them, over arrays of given sizes.

    It is checked once, here, and never changes, so several threads may run it at once.
    """

    cdef cnp.ndarray instructions, operands, formulas, sizes
    cdef Precision precision
    cdef Py_ssize_t inputs, keys
    cdef ProgramJob job

    def __cinit__(
        self, instructions, operands, formulas, sizes, Py_ssize_t inputs, Py_ssize_t keys, dtype
    ):
        self.precision = precision_of(np.empty(0, dtype), "dtype")
        self.instructions = own_table(instructions, sizeof(Instruction), "instructions")
        self.operands = own_table(operands, sizeof(ProgramOperand), "operands")
        self.formulas = own_table(formulas, sizeof(Formula), "formulas")
        self.sizes = dense(sizes, INDEX_DTYPE, "sizes").flatten()
        self.inputs, self.keys = inputs, keys
        self.job.instructions = <Instruction *>address(self.instructions)
        self.job.count = len(self.instructions)
        self.job.operands = <ProgramOperand *>address(self.operands)
        self.job.formulas = <Formula *>address(self.formulas)
        cdef ProgramLimits limits = ProgramLimits(
            len(self.operands),
            len(self.formulas),
            len(self.sizes),
            keys,
            <int64_t *>address(self.sizes),
            inputs,
        )
        cdef ptrdiff_t faulty = first_faulty_instruction(&self.job, &limits)
        if faulty >= 0:
            raise ValueError(f"instructions must stay in their arrays; number {faulty} does not")

    def run(self, arrays, keys):
        """Read the first `inputs` of the C-ordered arrays, and write the others.

        `keys` are those of the draws. The result is False if the program has raised its doubt.
        """
        cdef tuple held = tuple(arrays)
        cdef Py_ssize_t slot, count = len(self.sizes)
        if len(held) != count:
            raise ValueError(f"arrays must have {count} items, got {len(held)}")
        cdef cnp.ndarray bits = dense(keys, np.dtype(np.uint64), "keys", (self.keys,))
        cdef cnp.ndarray pointers = np.empty(count, np.uintp)
        cdef cnp.dtype dtype = dtype_of(self.precision)
        cdef ProgramJob job = self.job
        cdef int64_t size
        job.slots, job.keys = <void **>address(pointers), <uint64_t *>address(bits)
        for slot in range(count):
            array, size = held[slot], (<int64_t *>address(self.sizes))[slot]
            if not (
                isinstance(array, cnp.ndarray)
                and is_readable_as(array, dtype)
                and cnp.PyArray_IS_C_CONTIGUOUS(array)
                and cnp.PyArray_SIZE(array) == size
                and (slot < self.inputs or cnp.PyArray_ISWRITEABLE(array))
            ):
                raise ValueError(
                    f"arrays[{slot}] must be a C-ordered {dtype} array of {size} values, "
                    f"writable if it is a result, got {describe(array)}"
                )
            job.slots[slot] = address(array)
        cdef Doubt doubt = 0
        job.doubt = &doubt
        launch(program_kernel(self.precision), &job, TINY_WORK)
        return doubt == 0
