# What takes the GIL's place in free-threaded Python. With a GIL, no lock is taken.
#
# `engine` guards the state of tensors, the stamps and a node's owner. What a node saved and its
# hooks are guarded by the node itself, as Cython's properties are. A critical section lets go while
# its thread waits or runs a kernel, so these cannot deadlock. Rules and gradients run outside them.

cdef object engine = object()

cdef extern from *:
    """
    #if defined(Py_GIL_DISABLED)
    #define allow_reviving PyUnstable_EnableTryIncRef
    #define revived PyUnstable_TryIncRef
    #else
    #define allow_reviving(object) ((void)0)
    #define revived(object) (Py_REFCNT(object) > 0 && (Py_INCREF(object), 1))
    #endif
    """
    # `revived` takes a reference to an object that was only pointed to, unless it is dying.
    void allow_reviving(PyObject *)
    bint revived(PyObject *)
