"""The older name of `hub.load_state_dict_from_url`."""

from lucid.torch._errors import missing_from
from lucid.torch.hub import load_state_dict_from_url as load_url

__all__ = ["load_url"]
__getattr__ = missing_from("torch.utils.model_zoo")
