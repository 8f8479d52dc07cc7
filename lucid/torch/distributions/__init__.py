"""Probability distributions, their divergences, constraints and transforms."""

import re

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import placeholders, submodule
from lucid.torch.distributions import _derived, constraints, kl, transforms, utils
from lucid.torch.distributions._stock import STOCK
from lucid.torch.distributions.distribution import Distribution
from lucid.torch.distributions.kl import kl_divergence, register_kl
from lucid.torch.distributions.transforms import *  # noqa: F403

_CLASSES = STOCK | {name: getattr(_derived, name) for name in _derived.__all__}
_LACKING = placeholders(
    "torch.distributions",
    "ContinuousBernoulli FisherSnedecor GeneralizedPareto LKJCholesky Wishart",
)
_MODULE_NAMES = {
    "Chi2": "chi2",
    "LKJCholesky": "lkj_cholesky",
    "LowRankMultivariateNormal": "lowrank_multivariate_normal",
    "RelaxedOneHotCategorical": "relaxed_categorical",
    "StudentT": "studentT",
    "FisherSnedecor": "fishersnedecor",
}

__all__ = [
    "Distribution",
    "constraints",
    "kl",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]
__all__ += [*_CLASSES, *transforms.__all__]

globals().update(_CLASSES | _LACKING | transforms.LACKING)
for _name, _class in (_CLASSES | _LACKING).items():
    _module = _MODULE_NAMES.get(_name) or re.sub(r"\B(?=[A-Z])", "_", _name).lower()
    submodule(__name__, _module, _class, Distribution)
ExponentialFamily = placeholders("torch.distributions", "ExponentialFamily")["ExponentialFamily"]
submodule(__name__, "exp_family", ExponentialFamily)
submodule(__name__, "constraint_registry", transforms.biject_to, transforms.transform_to)
__getattr__ = missing_from("torch.distributions")
