# The instruction set, the thread pool, and the way a kernel is called.

cdef extern from "runtime/kernel.h" nogil:
    ctypedef enum Isa:
        ISA_COUNT
    ctypedef enum Status:
        STATUS_OK
    ctypedef enum Precision:
        FLOAT32
        FLOAT64
    ctypedef Status (*Kernel)(const void *) noexcept nogil
    const char *isa_name(Isa)
    bint isa_supported(Isa)
    Isa isa_active()
    void isa_select(Isa)
    int usable_cores()

cdef extern from "runtime/pool.h" nogil:
    enum:
        MAX_THREADS
    int pool_threads()
    void pool_set_threads(int)

cdef extern from "kernels/peak.h" nogil:
    ctypedef struct Peak:
        ptrdiff_t rounds
        double *operations
    Kernel peak_kernel(Precision)

cdef enum:
    # Below this many values or multiply-adds, a kernel is done before the GIL changes hands.
    TINY_WORK = 16384


cdef int launch(Kernel kernel, const void *arguments, double work) except -1:
    """Run a kernel, without the GIL unless the work is tiny."""
    cdef Status status
    if work < TINY_WORK:
        status = kernel(arguments)
    else:
        with nogil:
            status = kernel(arguments)
    if status != STATUS_OK:
        raise MemoryError("out of memory for a kernel's scratch space")
    return 0


cdef dict isas_by_name():
    cdef int isa
    return {isa_name(<Isa>isa).decode("ascii"): isa for isa in range(<int>ISA_COUNT)}


def supported_isas():
    """The instruction sets that this CPU has, slowest first."""
    return [name for name, isa in isas_by_name().items() if isa_supported(isa)]


def get_isa():
    """The instruction set in use."""
    return isa_name(isa_active()).decode("ascii")


def set_isa(name):
    """Run kernels on one of `supported_isas()`."""
    if name not in supported_isas():
        raise ValueError(f"isa must be one of {supported_isas()} on this CPU, got {name!r}")
    isa_select(isas_by_name()[name])


def max_threads():
    """The largest size that the pool can have."""
    return MAX_THREADS


def count_usable_cores():
    """The cores that affinity and the cgroup quota leave to this process."""
    return usable_cores()


def get_threads():
    """The size of the pool, counting the caller."""
    return pool_threads()


def set_threads(int threads):
    """Resize the pool."""
    if not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads must be from 1 to {MAX_THREADS}, got {threads}")
    pool_set_threads(threads)


def run_peak(ptrdiff_t rounds):
    """Keep every thread busy with float32 multiply-adds; return the number of operations."""
    cdef double operations = 0
    cdef Peak peak = Peak(rounds, &operations)
    launch(peak_kernel(FLOAT32), &peak, rounds)
    return operations
