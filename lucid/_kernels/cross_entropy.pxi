# Cross-entropy of logits and class labels.

from libc.stdint cimport int64_t

cdef extern from "kernels/cross_entropy.h" nogil:
    ctypedef struct CrossEntropy:
        ptrdiff_t rows, classes
        const void *logits
        const void *weight
        const int64_t *labels
        double smoothing
        void *normalizers
        void *losses
        double *totals
        const void *grad
        ptrdiff_t grad_step
        void *grad_logits
    Kernel cross_entropy_kernel(Precision)
    Kernel cross_entropy_grad_kernel(Precision)


cdef tuple cross_entropy_inputs(CrossEntropy *job, cnp.ndarray logits, labels, weight):
    """Point the job at its inputs, and return the arrays that must outlive it."""
    logits = dense_matrix(logits, "logits")
    job.rows, job.classes = logits.shape[0], logits.shape[1]
    labels = dense(labels, INDEX_DTYPE, "labels", (job.rows,))
    weight = dense_or_none(weight, logits.descr, "weight", (job.classes,))
    job.logits, job.weight = address(logits), address(weight)
    job.labels = <int64_t *>address(labels)
    return logits, labels, weight


def cross_entropy(cnp.ndarray logits not None, labels, weight, double smoothing):
    """Each row's loss, their sum, the sum of the labels' weights, and what the gradient needs.

    A row whose label is not a class is left out.
    """
    cdef CrossEntropy job
    cdef double[2] totals
    inputs = cross_entropy_inputs(&job, logits, labels, weight)
    logits = inputs[0]
    cdef cnp.ndarray losses = new_array(1, logits.shape, logits.descr)
    cdef cnp.ndarray normalizers = new_matrix(job.rows, 2, logits.descr)
    job.smoothing, job.totals = smoothing, &totals[0]
    job.losses, job.normalizers = address(losses), address(normalizers)
    launch(cross_entropy_kernel(precision_of(logits, "logits")), &job, cnp.PyArray_SIZE(logits))
    return losses, totals[0], totals[1], normalizers


def cross_entropy_grad(
    cnp.ndarray logits not None,
    labels,
    weight,
    double smoothing,
    normalizers,
    cnp.ndarray grad not None,
):
    """The gradient of the logits, from that of each row's loss or a 0-d one for all rows."""
    cdef CrossEntropy job
    inputs = cross_entropy_inputs(&job, logits, labels, weight)
    logits = inputs[0]
    normalizers = dense(normalizers, logits.descr, "normalizers", (job.rows, 2))
    grad = dense(grad, logits.descr, "grad", (job.rows,) if grad.ndim else ())
    cdef cnp.ndarray out = new_like(logits)
    job.smoothing, job.normalizers = smoothing, address(normalizers)
    job.grad, job.grad_step, job.grad_logits = address(grad), grad.ndim, address(out)
    launch(cross_entropy_grad_kernel(precision_of(logits, "logits")), &job, cnp.PyArray_SIZE(out))
    return out
