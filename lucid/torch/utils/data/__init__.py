"""Data sets, samplers, and the loader that turns them into batches."""

from lucid.torch._errors import missing_from
from lucid.torch._namespaces import submodule
from lucid.torch.utils.data import _collate
from lucid.torch.utils.data._collate import default_collate, default_convert
from lucid.torch.utils.data.dataloader import DataLoader, get_worker_info
from lucid.torch.utils.data.dataset import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from lucid.torch.utils.data.distributed import DistributedSampler
from lucid.torch.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]

submodule(
    submodule(__name__, "_utils").__name__,
    "collate",
    **{name: getattr(_collate, name) for name in _collate.__all__},
)
__getattr__ = missing_from("torch.utils.data")
