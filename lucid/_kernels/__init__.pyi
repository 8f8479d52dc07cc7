from lucid._kernels.gemm import *  # noqa: F403
from lucid._kernels.memory import *  # noqa: F403
from lucid._kernels.runtime import *  # noqa: F403
from lucid._kernels.writes import *  # noqa: F403
