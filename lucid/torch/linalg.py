"""Linear algebra on matrices, or on stacks of them in the last two axes."""

from lucid.torch._bridge import translated
from lucid.torch._errors import LinAlgError, missing_from
from lucid.torch._ops.table import LINALG

globals().update({name: translated(rule, name) for name, rule in LINALG.items()})

__all__ = ["LinAlgError"]
__all__ += sorted(LINALG)

__getattr__ = missing_from("torch.linalg")
