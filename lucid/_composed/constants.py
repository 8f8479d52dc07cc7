"""The primitives that have no gradient: logic, searches, draws and new tensors."""

from lucid._composed.table import no_gradient
from lucid._ops import draws, logic, searching, unary

no_gradient(logic.equal, logic.not_equal, logic.less, logic.less_equal)
no_gradient(logic.greater, logic.greater_equal, logic.isnan, logic.isinf, logic.isfinite)
no_gradient(logic.bitwise_and, logic.bitwise_or, logic.bitwise_xor, logic.invert)
no_gradient(logic.any_true, logic.all_true)
no_gradient(searching.argmax, searching.argmin, searching.argsort, searching.argtopk)
no_gradient(searching.nonzero, searching.unique, searching.histogram)
no_gradient(draws.uniform, draws.normal, draws.randint, draws.permutation)
no_gradient(draws.bernoulli, draws.multinomial)
no_gradient(unary.detach, unary.arange, unary.full, unary.full_like, unary.result)
