# New arrays. Large ones come from the buffer cache, through an allocator that NumPy uses only
# during our own calls.

from cpython.pycapsule cimport PyCapsule_New
from cpython.ref cimport Py_INCREF
from libc.string cimport memcpy, memset, strcpy

cdef extern from "runtime/buffers.h" nogil:
    void *buffer_take(size_t)
    void buffer_give(void *)
    size_t buffer_capacity(const void *)

cdef extern from "runtime/cache.h" nogil:
    ctypedef struct CacheSizes:
        size_t used, peak_used, cached, limit
    CacheSizes cache_sizes()
    void cache_empty()
    void cache_set_limit(size_t)

cdef extern from "numpy/arrayobject.h":
    ctypedef struct PyDataMemAllocator:
        void *(*malloc)(void *, size_t) noexcept nogil
        void *(*calloc)(void *, size_t, size_t) noexcept nogil
        void *(*realloc)(void *, void *, size_t) noexcept nogil
        void (*free)(void *, void *, size_t) noexcept nogil
    ctypedef struct PyDataMem_Handler:
        char name[127]
        unsigned char version
        PyDataMemAllocator allocator
    object PyDataMem_SetHandler(object)
    object PyArray_Empty(int, const cnp.npy_intp *, cnp.dtype, int)

cdef enum:
    # Smaller arrays come from malloc's free lists, whose pages are warm already.
    CACHED_FROM_BYTES = 16384
    MAX_AXES = 64


cdef void *cache_malloc(void *context, size_t size) noexcept nogil:
    return buffer_take(size)


cdef void *cache_calloc(void *context, size_t count, size_t size) noexcept nogil:
    cdef void *buffer = buffer_take(count * size)
    return memset(buffer, 0, count * size) if buffer else NULL


cdef void *cache_realloc(void *context, void *old, size_t size) noexcept nogil:
    cdef void *buffer = buffer_take(size)
    if buffer and old:
        memcpy(buffer, old, min(size, buffer_capacity(old)))
        buffer_give(old)
    return buffer


cdef void cache_free(void *context, void *buffer, size_t size) noexcept nogil:
    buffer_give(buffer)


cdef PyDataMem_Handler cache_handler
strcpy(cache_handler.name, "lucid")
cache_handler.version = 1
cache_handler.allocator.malloc = cache_malloc
cache_handler.allocator.calloc = cache_calloc
cache_handler.allocator.realloc = cache_realloc
cache_handler.allocator.free = cache_free
cdef object cache_capsule = PyCapsule_New(&cache_handler, "mem_handler", NULL)


cdef cnp.ndarray new_array(int ndim, const cnp.npy_intp *shape, cnp.dtype dtype):
    """An uninitialised C-ordered array."""
    cdef double size = dtype.itemsize
    cdef int axis
    for axis in range(ndim):
        size *= shape[axis]
    Py_INCREF(dtype)  # PyArray_Empty takes this reference.
    if size < CACHED_FROM_BYTES:
        return <cnp.ndarray>PyArray_Empty(ndim, shape, dtype, 0)
    previous = PyDataMem_SetHandler(cache_capsule)
    try:
        return <cnp.ndarray>PyArray_Empty(ndim, shape, dtype, 0)
    finally:
        PyDataMem_SetHandler(previous)


cdef cnp.ndarray new_like(cnp.ndarray model):
    return new_array(model.ndim, model.shape, model.descr)


cdef cnp.ndarray new_matrix(cnp.npy_intp rows, cnp.npy_intp cols, cnp.dtype dtype):
    cdef cnp.npy_intp[2] shape = [rows, cols]
    return new_array(2, shape, dtype)


cpdef cnp.ndarray empty(tuple shape, dtype):
    """Like `np.empty`, from the buffer cache."""
    cdef cnp.npy_intp[MAX_AXES] sizes
    cdef Py_ssize_t axis, ndim = len(shape)
    if ndim > MAX_AXES:
        raise ValueError(f"shape must have at most {MAX_AXES} axes, got {ndim}")
    for axis in range(ndim):
        sizes[axis] = shape[axis]
    return new_array(ndim, sizes, dtype if isinstance(dtype, cnp.dtype) else np.dtype(dtype))


cpdef cnp.ndarray zeros(tuple shape, dtype):
    """Like `np.zeros` for a numeric dtype, from the buffer cache."""
    cdef cnp.ndarray array = empty(shape, dtype)
    if not cnp.PyArray_ISNUMBER(array):
        raise TypeError(f"dtype must be numeric, got {array.dtype}")
    memset(cnp.PyArray_DATA(array), 0, cnp.PyArray_NBYTES(array))
    return array


def cached_bytes():
    """The memory that the cache holds for reuse."""
    return cache_sizes().cached


def used_bytes():
    """The memory from the cache that is in use, and the most that has been."""
    cdef CacheSizes sizes = cache_sizes()
    return sizes.used, sizes.peak_used


def empty_cache():
    """Give the memory that the cache holds back to the system."""
    with nogil:
        cache_empty()


def get_cache_limit():
    """The most bytes that the cache may hold."""
    return cache_sizes().limit


def set_cache_limit(size_t limit):
    """Cap the cache, freeing what is over."""
    cache_set_limit(limit)
