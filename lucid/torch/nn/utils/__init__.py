"""Clipping, packing, and weights that are computed from others."""

from lucid.torch._errors import missing_from
from lucid.torch.nn.utils import parametrizations, parametrize, rnn, stateless
from lucid.torch.nn.utils.clip_grad import (
    clip_grad_norm,
    clip_grad_norm_,
    clip_grad_value_,
    clip_grads_with_norm_,
    get_total_norm,
)
from lucid.torch.nn.utils.convert_parameters import parameters_to_vector, vector_to_parameters
from lucid.torch.nn.utils.fusion import (
    fuse_conv_bn_eval,
    fuse_conv_bn_weights,
    fuse_linear_bn_eval,
    fuse_linear_bn_weights,
)
from lucid.torch.nn.utils.init import skip_init
from lucid.torch.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from lucid.torch.nn.utils.weight_norm import remove_weight_norm, weight_norm

__all__ = [
    "clip_grad_norm",
    "clip_grad_norm_",
    "clip_grad_value_",
    "clip_grads_with_norm_",
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
    "get_total_norm",
    "parameters_to_vector",
    "parametrizations",
    "parametrize",
    "remove_spectral_norm",
    "remove_weight_norm",
    "rnn",
    "skip_init",
    "spectral_norm",
    "stateless",
    "vector_to_parameters",
    "weight_norm",
]
__getattr__ = missing_from("torch.nn.utils")
