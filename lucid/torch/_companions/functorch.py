"""`functorch`, the older home of `torch.func`."""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders
from lucid.torch.func import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, vjp, vmap

__all__ = ["grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"]

globals().update(
    placeholders(
        "functorch", "combine_state_for_ensemble make_functional make_functional_with_buffers"
    )
)
__getattr__ = missing_from("functorch")
