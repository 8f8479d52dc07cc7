"""torchvision's small layers, and its functions of boxes."""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.vision.ops import boxes, misc
from lucid.torch.vision.ops.boxes import *  # noqa: F403
from lucid.torch.vision.ops.misc import *  # noqa: F403

__all__ = ["boxes", "misc"]
__all__ += boxes.__all__
__all__ += misc.__all__

submodule(__name__, "stochastic_depth", misc.StochasticDepth, misc.stochastic_depth)
__getattr__ = missing_from("torchvision.ops")
