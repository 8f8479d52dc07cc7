"""`lucid.nn.utils` under the name that lucid-dl used first."""

from lucid.nn.utils import *  # noqa: F403
from lucid.nn.utils import __all__ as __all__
