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
    int threads_for(double, double)

cdef extern from "runtime/load.h" nogil:
    bint load_is_followed()
    void load_follow(bint)

cdef extern from "runtime/system.h" nogil:
    long long memory_installed()

cdef extern from "runtime/quota.h" nogil:
    int quota_cores(const char *)

cdef extern from "runtime/interrupt.h" nogil:
    Status run_interruptibly(Kernel, const void *, int (*)() noexcept nogil, int *)

cdef extern from "runtime/counts.h" nogil:
    ctypedef enum Count:
        COUNT_WAKE_CALLS
        COUNT_WORKERS_WOKEN
        COUNT_LATE_RANKS
        COUNT_HELPED_TASKS
        COUNT_WORKER_LOCKS
        COUNT_FRESH_BUFFERS
    unsigned long long count_of(Count)

cdef extern from "runtime/cache.h" nogil:
    enum:
        KERNELS_PER_SWEEP
    void cache_sweep()

cdef extern from "Python.h":
    int run_signal_handlers "PyErr_CheckSignals"()  # Leaves a handler's exception set.
    void *raise_pending_error "PyErr_Occurred"() except *

cdef extern from "kernels/peak.h" nogil:
    ctypedef struct Peak:
        ptrdiff_t rounds
        double *operations
    Kernel peak_kernel(Precision)

cdef enum:
    # Below this many values or multiply-adds, a kernel is done before the GIL changes hands.
    TINY_WORK = 16384


cdef unsigned int launches = 0


cdef int signal_handler_raised() noexcept with gil:
    return run_signal_handlers() < 0


cdef int launch(Kernel kernel, const void *arguments, double work, bint in_place=False) except -1:
    """Run a kernel, without the GIL unless the work is tiny.

    Signal handlers run during a long one, and one that raises stops it with its results half
    written. A kernel that changes existing values is `in_place`, and always runs to its end.
    """
    global launches
    cdef Status status
    cdef int stopped = False
    launches += 1
    if launches % KERNELS_PER_SWEEP == 0:
        cache_sweep()
    if work < TINY_WORK:
        status = kernel(arguments)
    else:
        with nogil:
            if in_place:
                status = kernel(arguments)
            else:
                status = run_interruptibly(kernel, arguments, signal_handler_raised, &stopped)
    if stopped:
        raise_pending_error()
        raise RuntimeError("a signal handler forked during a kernel, which the child cannot finish")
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


def count_quota_cores(bytes root not None):
    """The cores that cgroup quotas allow, or a huge number, with /proc and /sys under `root`."""
    return quota_cores(root)


def installed_memory():
    """The machine's memory in bytes, or 0 or less if that is unknown."""
    return memory_installed()


def get_threads():
    """The size of the pool, counting the caller."""
    return pool_threads()


def set_threads(int threads):
    """Resize the pool."""
    if not 1 <= threads <= MAX_THREADS:
        raise ValueError(f"threads must be from 1 to {MAX_THREADS}, got {threads}")
    pool_set_threads(threads)


def get_dynamic_teams():
    """Whether a kernel takes no more threads than there are free cores."""
    return load_is_followed()


def set_dynamic_teams(bint dynamic):
    """Let teams follow the free cores, or have them ignore the machine."""
    load_follow(dynamic)


def team_size_for(double grains):
    """The threads for a job of that many times the work that is worth one."""
    return threads_for(grains, 1)


def runtime_counts():
    """How often the pool and the cache have done the things that counts.h lists."""
    return {
        "wake_calls": count_of(COUNT_WAKE_CALLS),
        "workers_woken": count_of(COUNT_WORKERS_WOKEN),
        "late_ranks": count_of(COUNT_LATE_RANKS),
        "helped_tasks": count_of(COUNT_HELPED_TASKS),
        "worker_locks": count_of(COUNT_WORKER_LOCKS),
        "fresh_buffers": count_of(COUNT_FRESH_BUFFERS),
    }


def run_peak(ptrdiff_t rounds):
    """Keep every thread busy with float32 multiply-adds; return the number of operations."""
    cdef double operations = 0
    cdef Peak peak = Peak(rounds, &operations)
    launch(peak_kernel(FLOAT32), &peak, rounds)
    return operations
