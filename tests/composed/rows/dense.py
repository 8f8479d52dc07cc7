import functools

from lucid import linalg
from lucid._ops import activation
from lucid._tensor import apply
from lucid.nn import functional as F
from tests.composed.rows import row
from tests.tensor.table import invertible

CONSTANT = {"differentiable": False}


def labels_from(x, classes):
    """Labels that depend on an input, so that a capture cannot keep them as constants."""
    return (abs(x.detach()) * 2).astype(int) % classes


def of_complex(function):
    return lambda x, y: function(x + y * 0.25j)


def singular_projections(a):
    u, s, vh = linalg.svd(a, False)
    return s, u[:, :1] @ vh[:1]


ACTIVATIONS = {
    name: getattr(F, name)
    for name in [
        "relu",
        "relu6",
        "leaky_relu",
        "hardsigmoid",
        "hardswish",
        "elu",
        "selu",
        "silu",
        "gelu",
        "mish",
    ]
} | {
    "gelu tanh": functools.partial(F.gelu, approximate="tanh"),
    "softplus": functools.partial(F.softplus, beta=2, threshold=3),
}

ROWS = [
    *[row(name, lambda x, f=f: f(x * 4), (3, 4)) for name, f in ACTIVATIONS.items()],
    *[
        row(
            f"gradient of {name}",
            lambda g, x, name=name: apply(activation.straight_grad, g, x * 4, name=name, a=0.1),
            (3, 4),
            (3, 4),
        )
        for name in ("relu", "relu6", "leaky_relu", "hardsigmoid")
    ],
    *[
        row(f"{f.__name__} of {shape}", lambda x, f=f: (f(x), f(x.T, 0)), shape)
        for f in (F.softmax, F.log_softmax)
        for shape in ((2, 3), (), (2, 0))
    ],
    row("embedding", lambda w, x: F.embedding(labels_from(x, 4), w), (4, 3), (2, 3)),
    row("embedding of one", lambda w, x: F.embedding(labels_from(x, 4) * 1.0, w), (4, 3), ()),
    row(
        "embedding with padding and a longest norm",
        lambda w, x: F.embedding(labels_from(x, 3), w * 1, padding_idx=1, max_norm=1.0),
        (4, 3),
        (7,),
        **CONSTANT,
    ),
    *[
        row(
            f"embedding_bag {mode}",
            lambda w, x, mode=mode: F.embedding_bag(labels_from(x, 4), w, mode=mode),
            (4, 3),
            (2, 3),
        )
        for mode in ("sum", "mean", "max")
    ],
    row(
        "embedding_bag with weights",
        lambda w, s, x: F.embedding_bag(labels_from(x, 4), w, mode="sum", per_sample_weights=s),
        *((4, 3), (2, 3), (2, 3)),
    ),
    row("prelu", F.prelu, (2, 3, 2), (3,)),
    row("glu", F.glu, (2, 4)),
    row("cosine_similarity", F.cosine_similarity, (2, 3), (1, 3)),
    row("gumbel_softmax", F.gumbel_softmax, (2, 3)),
    row("one_hot", lambda x: [F.one_hot(labels_from(x, 3), n) for n in (-1, 5)], (4,), **CONSTANT),
    row("norm of order -2", lambda x: linalg.norm(x, -2, 1), (2, 3)),
    row("complex eigenvalues", lambda x: linalg.eig(x - x.T + x / 9)[0].prod(), (2, 2)),
    *[
        row(f"complex {name}", of_complex(f), (3, 3), (3, 3), domain=invertible)
        for name, f in {
            "inv": linalg.inv,
            "det": lambda a: linalg.det(a / 4),
            "pinv": lambda a: linalg.pinv(a[:2]),
            "qr": linalg.qr,
            "svd": singular_projections,
            "eig": lambda a: [abs(y) ** 2 / 9 for y in linalg.eig(a)],
            "spread": lambda a: (a.var(0), a.std(1)),
            "products": lambda a: ((a / 4).prod(0), (a / 4).cumprod(1)),
        }.items()
    ],
]
