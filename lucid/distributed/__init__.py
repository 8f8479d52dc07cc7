"""Training on several processes or machines, over MPI.

Start a script with `mpiexec -n 4 python train.py`. Started plainly, it runs as one rank and needs
no MPI. Once this package is imported, an uncaught exception in one rank ends them all.
"""

from lucid.distributed._collectives import all_gather, all_reduce, barrier, broadcast
from lucid.distributed._job import init, rank, world_size
from lucid.distributed._parallel import DistributedDataParallel
from lucid.distributed._sampler import DistributedSampler

__all__ = [
    "DistributedDataParallel",
    "DistributedSampler",
    "all_gather",
    "all_reduce",
    "barrier",
    "broadcast",
    "init",
    "rank",
    "world_size",
]
