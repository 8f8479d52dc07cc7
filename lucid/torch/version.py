"""What this build has: no accelerator's toolkit."""

from lucid.torch.torch_version import __version__

__all__ = ["__version__", "cuda", "debug", "hip", "rocm", "xpu"]

cuda = hip = rocm = xpu = git_version = None
debug = False
