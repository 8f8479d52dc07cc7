"""The object detectors, which are also in `lucid.models`."""

import sys as _sys

from lucid.models import _families

_families.fill(_sys.modules[__name__])
