# The order in which a backward pass visits the nodes. Nothing is noted on the nodes themselves,
# since other threads and nested passes may be on their way through the same ones.

@cython.final
@cython.no_gc
cdef class Visit:
    """What one pass knows of one node."""

    cdef Node node
    cdef Py_ssize_t waiting
    # The node's edges and hooks, unless it lies on the pass's boundary.
    cdef tuple edges
    cdef bint is_inside
    # Whether it passes a gradient on, and whether it wants one for itself.
    cdef bint runs, is_target
    # The gradient so far, and whether its buffer is the pass's to change.
    cdef object grad
    cdef bint owned


cdef inline Visit new_visit(dict visits, Node node, boundary):
    cdef Visit visit = Visit.__new__(Visit)
    visit.node, visit.is_inside = node, boundary is None or node not in boundary
    visit.edges = node.edges if visit.is_inside else ()
    visit.runs = len(visit.edges) > 0
    visit.is_target = not visit.runs
    visits[node] = visit
    if not node.edges:
        tensor = node.tensor()
        if tensor is not None:
            with cython.critical_section(engine):
                describe_again(node, (<TensorBase>tensor).current())
    return visit


cdef list ordered_visits(dict visits, roots, targets, boundary):
    """Fill `visits`, and list them with each after its consumers.

    With `targets`, a node runs only if one of them lies behind it. Nothing behind the nodes in
    `boundary` is visited.
    """
    cdef Visit visit, source
    cdef list pending = [], order = []
    for root in roots:
        if not isinstance(root, Node):
            raise TypeError(f"roots must hold nodes, got {type(root).__name__}")
        if root not in visits:
            pending.append(new_visit(visits, root, boundary))
    cdef list starts = pending[:]
    while pending:
        for edge in (<Visit>pending.pop()).edges:
            if edge is not None:
                source = visits.get(edge)
                if source is None:
                    source = new_visit(visits, edge, boundary)
                    pending.append(source)
                source.waiting += 1

    pending = [visit for visit in starts if not visit.waiting]
    while pending:
        visit = pending.pop()
        order.append(visit)
        for edge in visit.edges:
            if edge is not None:
                source = visits[edge]
                source.waiting -= 1
                if not source.waiting:
                    pending.append(source)

    if targets is not None:
        for visit in reversed(order):
            visit.is_target, visit.runs = visit.node in targets, False
            for edge in visit.edges:
                if edge is not None:
                    source = visits[edge]
                    visit.runs |= source.runs or source.is_target
    return order


def backward_order(roots, targets=None, boundary=None):
    """The nodes behind the roots, as far as the `boundary`, with each after its consumers.

    With `targets`, only those of them that are reached, and the nodes on the way to them.
    """
    cdef Visit visit
    order = ordered_visits({}, roots, targets, boundary)
    return [visit.node for visit in order if visit.runs or visit.is_target]
