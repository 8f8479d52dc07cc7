import numpy as np
import pytest

import lucid
from lucid.data import DataLoader, IterableDataset, TensorDataset, WeightedRandomSampler


class Counting(IterableDataset):
    def __iter__(self):
        return iter(range(5))

    def __len__(self):
        return 5


class Noisy:
    def __len__(self):
        return 12

    def __getitem__(self, index):
        return index + lucid.random.rand(1)[0] / 2


def listed(loader):
    return [batch.tolist() for batch in loader]


@pytest.mark.parametrize("dataset", [range(5), Counting()], ids=["indexed", "iterable"])
def test_the_last_batch(dataset):
    loader, dropping = DataLoader(dataset, 2), DataLoader(dataset, 2, drop_last=True)
    assert (listed(loader), len(loader)) == ([[0, 1], [2, 3], [4]], 3)
    assert (listed(dropping), len(dropping)) == ([[0, 1], [2, 3]], 2)


def test_batches_are_tuples_of_copies():
    x = np.zeros((4, 3), np.float32)
    batch = next(iter(DataLoader(TensorDataset(x, np.arange(4)), 4)))
    assert type(batch) is tuple
    assert [part.shape for part in batch] == [(4, 3), (4,)]
    assert not np.shares_memory(batch[0].data, x)


def test_empty_data_sets_and_generators():
    assert listed(DataLoader([], 2, shuffle=True)) == []
    assert listed(DataLoader((n for n in range(3)), 2)) == [[0, 1], [2]]


def test_nested_loops_are_independent():
    loader = DataLoader(range(8), 2, shuffle=True)
    assert len([(a, b) for a in loader for b in loader]) == 16


def test_samplers_and_collate_fn():
    assert list(DataLoader("abcd", 2, collate_fn="".join, sampler=[3, 0, 3])) == ["da", "d"]
    loader = DataLoader("abcd", collate_fn="".join, batch_sampler=[[1], [2, 0, 3]])
    assert (list(loader), len(loader)) == (["b", "cad"], 2)


def test_shuffling_follows_the_library_seed():
    loader = DataLoader(Noisy(), 4, shuffle=True)
    lucid.random.seed(3)
    first, second = listed(loader), listed(loader)
    lucid.random.seed(3)
    assert listed(loader) == first != second
    assert sorted(np.floor(first).ravel()) == list(range(12))
    assert len(set(np.ravel([first, second]) % 1)) == 24


@pytest.mark.parametrize(
    "order", [{"shuffle": True}, {"sampler": WeightedRandomSampler([1] * 12, 8)}]
)
def test_a_seeded_loader_resumes_at_any_epoch(order):
    loader, resumed = (DataLoader(Noisy(), 4, seed=7, **order) for _ in range(2))
    first, second = listed(loader), listed(loader)
    lucid.random.seed(1)
    resumed.set_epoch(1)
    assert listed(resumed) == second != first


def test_a_seeded_loader_leaves_the_library_stream_alone():
    lucid.random.seed(1)
    expected = [lucid.random.rand(1).item() for _ in range(3)]
    lucid.random.seed(1)
    assert [lucid.random.rand(1).item() for _ in DataLoader(Noisy(), 4, True, seed=0)] == expected


def test_stop_iteration_from_a_sample_does_not_end_the_epoch_silently():
    with pytest.raises(RuntimeError, match="raised StopIteration"):
        list(DataLoader(range(3), collate_fn=lambda samples: next(iter(()))))


@pytest.mark.parametrize(
    ("dataset", "options", "message"),
    [
        ([1], {"batch_size": 0}, "batch_size must be at least 1"),
        ([1], {"batch_size": 2.0}, "batch_size must be an integer"),
        ([1], {"num_workers": -1}, "num_workers must be at least 0"),
        ([1], {"collate_fn": "pad"}, "collate_fn must be callable"),
        ([1], {"shuffle": True, "sampler": [0]}, "got shuffle and sampler"),
        ([1], {"batch_size": 2, "batch_sampler": [[0]]}, "sets the batches itself"),
        (Counting(), {"shuffle": True}, "sets its own order, got shuffle"),
        ([1], {"shuffle": "False"}, "shuffle must be True or False"),
        ([1], {"sampler": 5}, "sampler must be iterable"),
        ([1], {"multiprocessing_context": "thread"}, "multiprocessing_context must be one of"),
        (5, {}, "indexable or iterable"),
    ],
)
def test_bad_arguments(dataset, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DataLoader(dataset, **options)


@pytest.mark.parametrize("dataset", [[5, 6], TensorDataset(np.arange(2))])
def test_sampler_and_batch_sampler_taken_for_each_other(dataset):
    with pytest.raises(TypeError, match="pass it as batch_sampler"):
        list(DataLoader(dataset, sampler=[[0, 1]]))
    with pytest.raises(TypeError, match="pass it as sampler"):
        list(DataLoader(dataset, batch_sampler=[0, 1]))
