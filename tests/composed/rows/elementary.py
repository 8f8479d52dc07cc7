from lucid._ops import elementary
from lucid._tensor import apply
from tests.composed.rows import row
from tests.tensor.table import within_one


def inverses(x):
    return (
        apply(elementary.arcsinh, x),
        apply(elementary.arcsinh, x * 30),
        apply(elementary.arccosh, x + 2.5),
        apply(elementary.arctanh, x),
        apply(elementary.log10, x + 2),
    )


def signed_distance(x, y):
    return apply(elementary.hypot, x, y) * (1 - 2 * apply(elementary.signbit, x))


ROWS = [
    row("elementary inverses", inverses, (2, 3), domain=within_one),
    row("hypot and signbit", signed_distance, (2, 3), (3,)),
]
