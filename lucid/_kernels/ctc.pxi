# Connectionist temporal classification.

cdef extern from "kernels/ctc.h" nogil:
    ctypedef struct Ctc:
        ptrdiff_t steps, batch, classes, blank
        const void *log_probs
        const int64_t *labels
        const int64_t *label_starts
        const int64_t *input_lengths
        const int64_t *target_lengths
        double *losses
        const double *weights
        void *gradient
    Kernel ctc_kernel(Precision)


cdef cnp.ndarray ctc_lengths(values, str name, Py_ssize_t batch, Py_ssize_t most):
    cdef cnp.ndarray lengths = checked_lengths(values, most, name)
    if lengths.shape[0] != batch:
        raise ValueError(
            f"{name} must have one entry for each of the {batch} sequences, got {lengths.shape[0]}"
        )
    return lengths


cdef cnp.ndarray ctc_label_starts(Ctc *call, cnp.ndarray labels):
    """Where each sequence's labels start, once they have been checked."""
    cdef cnp.ndarray starts = empty((call.batch,), INDEX_DTYPE)
    cdef Py_ssize_t b, i, start, label, total = 0
    for b in range(call.batch):
        int64_data(starts)[b] = total if labels.ndim == 1 else b * labels.shape[1]
        total += call.target_lengths[b]
    if labels.ndim == 1 and total != labels.shape[0]:
        raise ValueError(
            f"target_lengths must add up to the {labels.shape[0]} labels of targets, got {total}"
        )
    for b in range(call.batch):
        start = int64_data(starts)[b]
        for i in range(start, start + call.target_lengths[b]):
            label = int64_data(labels)[i]
            if not 0 <= label < call.classes or label == call.blank:
                raise ValueError(
                    f"targets must hold labels from 0 to {call.classes - 1} other than the blank "
                    f"{call.blank}, got {label} in sequence {b}"
                )
    return starts


def ctc(
    cnp.ndarray log_probs not None, cnp.ndarray targets not None, input_lengths, target_lengths,
    Py_ssize_t blank, weights=None
):
    """Each sequence's loss in float64; or with `weights`, the gradient of their weighted sum.

    `log_probs` is (steps, batch, classes). `targets` has a padded row for each sequence, or all
    their labels one after another.
    """
    cdef Precision precision = precision_of(log_probs, "log_probs")
    if log_probs.ndim != 3:
        raise ValueError(f"log_probs must have 3 axes, got {describe(log_probs)}")
    log_probs = dense(log_probs, dtype_of(precision), "log_probs")
    cdef Ctc call
    call.steps, call.batch, call.classes = shape_of(log_probs)
    if not 0 <= blank < call.classes:
        raise ValueError(f"blank must be a class from 0 to {call.classes - 1}, got {blank}")
    if not (targets.ndim == 1 or (targets.ndim == 2 and targets.shape[0] == call.batch)):
        raise ValueError(
            f"targets must have shape ({call.batch}, labels) or (labels,), got {shape_of(targets)}"
        )
    targets = copy_as(targets, INDEX_DTYPE, "targets")
    input_lengths = ctc_lengths(input_lengths, "input_lengths", call.batch, call.steps)
    target_lengths = ctc_lengths(
        target_lengths, "target_lengths", call.batch, targets.shape[targets.ndim - 1]
    )
    call.blank, call.log_probs, call.labels = blank, address(log_probs), int64_data(targets)
    call.input_lengths, call.target_lengths = int64_data(input_lengths), int64_data(target_lengths)
    starts = ctc_label_starts(&call, targets)
    weights = dense_or_none(weights, FLOAT64_DTYPE, "weights", (call.batch,))
    losses = empty((call.batch,), FLOAT64_DTYPE)
    gradient = None if weights is None else new_like(log_probs)
    call.label_starts, call.gradient = int64_data(starts), address(gradient)
    call.losses, call.weights = <double *>address(losses), <double *>address(weights)
    cdef double states = 2 * cnp.PyArray_SIZE(targets) + call.batch
    launch(ctc_kernel(precision), &call, call.steps * states)
    return losses if gradient is None else gradient
