# The optimizers' one driver: it walks the parameters and their state, then updates all in one call.

cdef extern from "generic/gradients.h" nogil:
    ctypedef enum UpdateRule:
        RULE_SGD, RULE_ASGD, RULE_ADAM, RULE_ADAMAX
        RULE_ADAGRAD, RULE_ADADELTA, RULE_RMSPROP, RULE_RPROP
    enum:
        UPDATE_BUFFERS
        UPDATE_COEFFICIENTS
    ctypedef struct UpdateFormula:
        UpdateRule rule
        double gain, decay, keep
        double *coefficients
    ctypedef struct SpanUpdate:
        UpdateFormula formula
        const void *grads
        void **buffers
        UnitClips clips
        const int64_t *rows
        ptrdiff_t width
    ctypedef struct ListUpdate:
        const SpanList *list
        const SpanUpdate *updates
        bint in_turn
    Status list_update(const void *) noexcept

cdef dict UPDATE_RULES = {
    "sgd": RULE_SGD, "asgd": RULE_ASGD, "adam": RULE_ADAM, "adamax": RULE_ADAMAX,
    "adagrad": RULE_ADAGRAD, "adadelta": RULE_ADADELTA, "rmsprop": RULE_RMSPROP,
    "rprop": RULE_RPROP,
}


@cython.final
cdef class UpdateRecipe:
    """How one step updates the parameters of one group.

    `buffers` gives the state key and first value of each of the rule's buffers, or None for one
    that is not in use. `counters` are the keys of a parameter's scalar state, such as "step".
    `advance(*values)` gets those, None where missing, and returns
    `(new values, decay, keep, coefficients)`. Neighbours with equal counters share one call.

    `gain` scales the clipped gradient. Once the first buffer exists, the rule gets only the share
    `1 - dampening` of the gradient and its decay.
    """

    cdef tuple buffers, counters, before, after
    cdef object advance
    cdef UpdateFormula formula
    cdef double dampening
    cdef bint has_state

    def __cinit__(
        self, str rule not None, buffers, counters, advance, double gain=1, double dampening=0
    ):
        self.buffers, self.counters, self.advance = tuple(buffers), tuple(counters), advance
        if rule not in UPDATE_RULES:
            raise ValueError(f"rule must be one of {list(UPDATE_RULES)}, got {rule!r}")
        if len(self.buffers) > UPDATE_BUFFERS:
            raise ValueError(f"a rule has at most {UPDATE_BUFFERS} buffers, got {len(buffers)}")
        self.formula.rule, self.formula.gain, self.dampening = UPDATE_RULES[rule], gain, dampening
        self.has_state = len(self.counters) > 0 or any(self.buffers)

    cdef bint is_prepared_for(self, dict state) except -1:
        if self.before is None:
            return False
        cdef Py_ssize_t j
        for j, key in enumerate(self.counters):
            if state.get(key) != self.before[j]:
                return False
        return True

    cdef int prepare(self, dict state) except -1:
        """Set `formula` and `after` for a parameter with this state."""
        if self.is_prepared_for(state):
            return 0
        cdef tuple before = tuple([state.get(key) for key in self.counters])
        after, self.formula.decay, self.formula.keep, given = self.advance(*before)
        cdef tuple coefficients = tuple(given)
        self.before, self.after = None, tuple(after)
        if len(coefficients) > UPDATE_COEFFICIENTS or len(self.after) != len(before):
            raise ValueError(
                f"advance must return {len(before)} counters and at most {UPDATE_COEFFICIENTS} "
                f"coefficients, got {len(self.after)} and {len(coefficients)}"
            )
        cdef Py_ssize_t i
        for i in range(len(coefficients)):
            self.formula.coefficients[i] = coefficients[i]
        self.before = before
        return 0


@cython.final
@cython.internal
cdef class PendingStep:
    """A step being put together. Nothing changes until `run`, so a refusal leaves no trace."""

    cdef ArrayList weights
    cdef SpanUpdate *updates
    cdef Gradients gradients
    cdef list entries  # (dict, key, value) to assign, laid end to end

    def __cinit__(self, Gradients gradients not None):
        self.gradients, self.entries = gradients, []
        self.weights = ArrayList(len(gradients.arrays))
        self.updates = <SpanUpdate *>take_records(len(gradients.arrays), sizeof(SpanUpdate))

    def __dealloc__(self):
        PyMem_Free(self.updates)

    cdef str next_label(self):
        return self.gradients.label_of(self.weights.spans.count)

    cdef int assign_later(self, target, key, value) except -1:
        self.entries.append(target)
        self.entries.append(key)
        self.entries.append(value)
        return 0

    cdef void *buffer_of(self, dict state, entry, cnp.ndarray weight) except? NULL:
        cdef Precision precision = working_precision(weight)
        key, first_value = entry
        buffer = state.get(key)
        if buffer is None:
            buffer = new_array(weight.ndim, weight.shape, dtype_of(precision))
            buffer.fill(first_value)
            self.assign_later(state, key, buffer)
        elif not (
            is_float_array(buffer)
            and cnp.PyArray_SAMESHAPE(buffer, weight)
            and cnp.PyArray_ISWRITEABLE(buffer)
        ):
            raise ValueError(
                f"state {key!r} of {self.next_label()} must be a writable float "
                f"array of shape {shape_of(weight)}, got {describe(buffer)}"
            )
        return self.weights.values_of(buffer, precision, True)

    cdef int add(
        self, cnp.ndarray weight, UpdateRecipe recipe, states, UnitClips clips, ptrdiff_t units
    ) except -1:
        """Add the next parameter of `gradients`."""
        cdef Py_ssize_t j, index = self.weights.spans.count
        parameter = self.gradients.parameters[index]
        if not cnp.PyArray_ISWRITEABLE(weight):
            raise ValueError(f"{self.next_label()} must be writable, got read-only")
        cdef dict state = states.get(parameter)
        if state is None:
            state = {}
            if recipe.has_state:
                self.assign_later(states, parameter, state)
        recipe.prepare(state)
        for j, key in enumerate(recipe.counters):
            self.assign_later(state, key, recipe.after[j])

        cdef SpanUpdate *update = &self.updates[index]
        update.formula, update.clips = recipe.formula, clips
        if recipe.dampening and recipe.buffers and recipe.buffers[0] is not None:
            if state.get(recipe.buffers[0][0]) is not None:
                update.formula.gain *= 1 - recipe.dampening
                update.formula.decay *= 1 - recipe.dampening
        memset(update.buffers, 0, UPDATE_BUFFERS * sizeof(void *))
        for j, entry in enumerate(recipe.buffers):
            if entry is not None:
                update.buffers[j] = self.buffer_of(state, entry, weight)
        grad = self.gradients.arrays[index]
        update.grads = self.weights.values_of(grad, working_precision(weight), False)
        if self.gradients.sparse and index in self.gradients.sparse:
            return self.add_rows(update, weight, self.gradients.sparse[index].rows, grad, units)
        update.rows = NULL
        return self.weights.append(weight, units, True)

    cdef int add_rows(
        self, SpanUpdate *update, cnp.ndarray weight, rows, cnp.ndarray grad, ptrdiff_t units
    ) except -1:
        if not (weight.ndim == grad.ndim == 2 and weight.shape[1] == grad.shape[1]):
            raise ValueError(
                f"the sparse gradient of {self.next_label()} must hold rows of a matrix of shape "
                f"{shape_of(weight)}, got {describe(grad)}"
            )
        rows = table_indices(dense(rows, INDEX_DTYPE, "rows", (grad.shape[0],)), weight.shape[0])
        self.weights.in_use.append(rows)
        update.rows, update.width = <int64_t *>address(rows), grad.shape[1]
        cdef Precision precision = working_precision(weight)
        cdef ptrdiff_t unit_size = cnp.PyArray_SIZE(grad) // units if units else 0
        cdef void *values = self.weights.values_of(weight, precision, True)
        spans_append(&self.weights.spans, values, precision, units, unit_size)
        return 0

    cdef bint has_tied_weights(self, tuple weights) except -1:
        """Whether two parameters wrap the same values, as after `a.data = b.data`."""
        cdef AddressSet seen = AddressSet(len(weights))
        cdef list tied = [
            <size_t>address(weight)
            for weight in weights
            if not seen.add(address(weight)) and cnp.PyArray_SIZE(weight) > 0
        ]
        for array, _ in self.weights.copied:
            if <size_t>address(array) in tied:  # Copying one back would undo the other's step.
                raise ValueError(
                    "parameters that share memory must be C-ordered float32 or float64, "
                    f"got {describe(array)} with strides {array.strides}"
                )
        return len(tied) > 0

    cdef int run(self, tuple weights) except -1:
        cdef ListUpdate request = ListUpdate(
            &self.weights.spans, self.updates, self.has_tied_weights(weights)
        )
        cdef Py_ssize_t i
        for i in range(0, len(self.entries), 3):
            self.entries[i][self.entries[i + 1]] = self.entries[i + 2]
        launch(list_update, &request, self.weights.spans.values, in_place=True)
        return self.weights.copy_back()


def update_parameters(Gradients gradients not None, recipes, states, Clips clips=None, chosen=None):
    """Take one step, with the gradients as `clips` would leave them. They are only read.

    `recipes` and `chosen` go by place in the list of parameters; `clips` covers the gradients that
    `chosen` selects, or all. `states` maps a parameter to its state, and gains what is missing.
    Returns the arrays that have changed.
    """
    cdef PendingStep step = PendingStep(gradients)
    cdef tuple weights = gradients.weights()
    cdef ptrdiff_t units, clipped_units = 0
    cdef UnitClips own
    cdef Py_ssize_t i
    for i, weight in enumerate(weights):
        position = gradients.positions[i]
        recipe = recipes[position]
        if not isinstance(recipe, UpdateRecipe):
            raise TypeError(f"recipes must hold UpdateRecipe objects, got {describe(recipe)}")
        own, units = UnitClips(NULL, -INFINITY, INFINITY), 1
        if clips is not None and (chosen is None or chosen[position]):
            own, units = clips.clips, output_units(gradients.arrays[i]) if clips.per_unit else 1
            if own.factors != NULL:
                own.factors += clipped_units
            clipped_units += units
        step.add(weight, recipe, states, own, units)
    if clips is not None:
        clips.check_units(clipped_units)
    step.run(weights)
    return weights
