import copy
import pickle

import numpy as np
import pytest

import lucid
from lucid.data import ConcatDataset, DataLoader, Dataset, Subset, TensorDataset, random_split
from tests.support import assert_close, leaf


def numbers(start, stop):
    return TensorDataset(np.arange(start, stop))


def values(dataset):
    return [sample[0].item() for sample in dataset]


class OnlyBatches(TensorDataset):
    def __getitem__(self, idx):
        raise AssertionError("a single sample was fetched")

    def get_batch(self, indices):
        return super().get_batch(indices)


def test_tensor_dataset_shares_its_arrays():
    x = np.arange(6.0).reshape(3, 2)
    dataset = TensorDataset(x, [7, 8, 9])
    assert len(dataset) == 3
    assert dataset.tensors[0].data is x
    assert [part.tolist() for part in dataset[-1]] == [[4, 5], 9]
    assert dataset.to("cpu") is dataset


@pytest.mark.parametrize("arrays", [(), (np.zeros(2), np.zeros(3)), (np.zeros(()),)])
def test_tensor_dataset_needs_equally_many_rows(arrays):
    with pytest.raises(ValueError, match="equally long, got shapes"):
        TensorDataset(*arrays)


def test_gradients_flow_from_batches_to_the_tensors():
    x = leaf([1.0, 2.0, 3.0])
    for collate in (None, lambda samples: DataLoader.default_collate(samples)):
        for (batch,) in DataLoader(TensorDataset(x), 2, True, collate):
            (batch * batch).sum().backward()
    assert_close(x.grad, [4, 8, 12])


def test_subset():
    subset = Subset(numbers(0, 10), lucid.Tensor([7, 2, -1]))
    assert values(subset) == [7, 2, 9]
    assert subset[1:][0].tolist() == [2, 9]
    assert subset[np.array([2, 0])][0].tolist() == [9, 7]
    assert subset.tensors is subset.dataset.tensors
    for clone in (copy.deepcopy(subset), pickle.loads(pickle.dumps(subset))):
        assert values(clone) == [7, 2, 9]
    with pytest.raises(IndexError, match="index 10 is out of range for 10 samples"):
        Subset(numbers(0, 10), [10])
    with pytest.raises(TypeError, match="indices must be a sequence of integers"):
        Subset(numbers(0, 10), [True, False])


def test_concatenation():
    joined = numbers(0, 2) + numbers(0, 0) + numbers(10, 13)
    assert values(joined) == [0, 1, 10, 11, 12]
    assert joined[-4][0].item() == 1
    assert len(ConcatDataset([])) == 0
    for index in (5, -6):
        with pytest.raises(IndexError, match=f"index {index} is out of range for 5"):
            joined[index]


def test_wrappers_fetch_whole_batches_in_the_right_order():
    joined = OnlyBatches(np.arange(3)) + Subset(OnlyBatches(np.arange(10, 20)), [9, 0])
    ((batch,),) = DataLoader(joined, 5, sampler=[4, 0, 3, 2, 1])
    assert batch.tolist() == [10, 0, 19, 2, 1]


def test_concatenated_batches_keep_dicts_and_strings():
    joined = ConcatDataset([[{"n": n, "name": f"#{n}"} for n in part] for part in ([0, 1], [2])])
    batch = joined.get_batch([1, 2, 0])
    assert (batch["n"].tolist(), batch["name"]) == ([1, 2, 0], ["#1", "#2", "#0"])


def test_a_subclass_that_changes_samples_is_not_bypassed():
    class Doubled(TensorDataset):
        def __getitem__(self, idx):
            return super().__getitem__(idx)[0] * 2

    class Halved(Subset):
        def __getitem__(self, idx):
            return super().__getitem__(idx) / 4

    doubled = Doubled(np.arange(3))
    for dataset, expected in [
        (doubled, [0, 2, 4]),
        (Subset(doubled, [2, 1]), [4, 2]),
        (Halved(doubled, [2, 1]), [1, 0.5]),
    ]:
        assert next(iter(DataLoader(dataset, 3))).tolist() == expected


def test_a_dataset_needs_both_methods():
    class Endless(Dataset[int]):
        def __getitem__(self, idx):
            return idx

    with pytest.raises(TypeError, match="__len__"):
        Endless()


@pytest.mark.parametrize(
    ("lengths", "sizes"),
    [([7, 0, 3], [7, 0, 3]), ([0.8, 0.2], [8, 2]), ([0, 1 / 3, 1 / 3, 1 / 3], [0, 4, 3, 3])],
)
def test_random_split_uses_each_sample_once(lengths, sizes):
    parts = random_split(numbers(0, 10), lengths)
    assert list(map(len, parts)) == sizes
    assert sorted(value for part in parts for value in values(part)) == list(range(10))


def test_random_split_follows_its_seed_or_else_the_library_seed():
    def split(library_seed, seed=None):
        lucid.random.seed(library_seed)
        return random_split(numbers(0, 50), [25, 25], seed)[0].indices

    assert split(1) == split(1) != split(2)
    assert split(1, seed=5) == split(2, seed=5) != split(1, seed=6)


@pytest.mark.parametrize("lengths", [[], [5, 4], [11, -1], [0.5, 0.6], [5, 0.5]])
def test_random_split_refuses_lengths_that_do_not_fit(lengths):
    with pytest.raises(ValueError, match="lengths must"):
        random_split(numbers(0, 10), lengths)


@pytest.mark.parametrize(
    "dataset", [numbers(0, 2) + numbers(2, 5), Subset(numbers(0, 9), range(5))]
)
def test_cut_and_joined_sets_are_indexed_alike(dataset):
    assert dataset[1:4][0].tolist() == [1, 2, 3]
    assert dataset[lucid.tensor([-1, 0])][0].tolist() == [4, 0]
    for idx in 5, [0, 5]:
        with pytest.raises(IndexError, match="index 5 is out of range for 5 samples"):
            dataset[idx]


def test_joined_sets_of_unequal_shapes_name_them():
    joined = TensorDataset(np.zeros((1, 2))) + TensorDataset(np.zeros((1, 3)))
    with pytest.raises(ValueError, match=r"one shape, got \[\(2,\), \(3,\)\]"):
        next(iter(DataLoader(joined, 2)))


def test_split_lengths_may_be_a_tensor_but_not_one_number():
    assert list(map(len, random_split(numbers(0, 5), lucid.tensor([2, 3])))) == [2, 3]
    with pytest.raises(TypeError, match="lengths must be a sequence"):
        random_split(numbers(0, 5), 0.8)
