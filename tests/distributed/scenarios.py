"""Checks that the ranks of one job run in turn, since starting a job takes longer than they do."""

import copy
import multiprocessing
import pickle
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import lucid
from lucid import _kernels, nn
from lucid import distributed as dist
from lucid.data import DataLoader
from lucid.distributed import DistributedDataParallel, _job, _link
from lucid.distributed._link import Channel
from lucid.nn import functional as F
from lucid.nn.utils import rnn
from tests.support import assert_close, leaf, noise

SCENARIOS = {}


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def run_all():
    for name, function in SCENARIOS.items():
        lucid.random.seed(dist.rank())
        function(dist.rank(), dist.world_size())
        Path(f"{name}.{dist.rank()}").touch()


def assert_same_on_all_ranks(arrays):
    for theirs in dist.all_gather(list(arrays)):
        for mine, other in zip(arrays, theirs, strict=True):
            np.testing.assert_array_equal(mine, other, strict=True)


def wrapped_and_bare(model, **options):
    wrapper = DistributedDataParallel(model, **options)
    return wrapper, copy.deepcopy(model)


def mlp():
    return nn.Sequential(nn.Linear(5, 33), nn.Tanh(), nn.Linear(33, 9), nn.Tanh(), nn.Linear(9, 3))


def rows(seed, dtype="float32"):
    return lucid.Tensor(noise(seed, 4, 5, dtype=dtype))


def assert_same_grads(model, reference):
    for ours, expected in zip(model.parameters(), reference.parameters(), strict=True):
        if expected.grad is None:
            assert ours.grad is None
        else:
            assert ours.grad.dtype == ours.data.dtype
            assert_close(ours.grad, expected.grad)


def check_backward(wrapper, bare, loss_of, clear=True):
    """`loss_of(model, rank)` on each rank gives the gradient of the mean of those losses."""
    if clear:
        wrapper.zero_grad()
        bare.zero_grad()
    loss_of(wrapper, dist.rank()).backward()
    for rank in range(dist.world_size()):
        (loss_of(bare, rank) / dist.world_size()).backward()
    assert_same_grads(wrapper, bare)


def squares(model, rank):
    return model(rows(rank)).square().sum()


def check_training(model, samples, loss_of):
    """Training on shares ends where one process does on whole batches, with clipping active."""
    size = dist.world_size()
    wrapper, bare = wrapped_and_bare(model, bucket_cap_mb=0.0005)
    start = bare.state_dict()
    for network, shares in ((wrapper, size), (bare, 1)):
        optimizer = lucid.optim.SGD(network.parameters(), lr=0.5, momentum=0.9)
        sampler = dist.DistributedSampler(samples, shares, dist.rank() % shares)
        loader = DataLoader(samples, 12 // shares, sampler=sampler, collate_fn=list)
        for batch in [*loader, *loader]:
            optimizer.zero_grad()
            loss_of(network, batch).backward()
            assert nn.utils.clip_grad_norm(network.parameters(), 0.05) > 0.05
            optimizer.step()
    for name, expected in bare.state_dict().items():
        assert np.abs(expected - start[name]).max() > 1e-4
        np.testing.assert_allclose(wrapper.state_dict()[name], expected, rtol=0, atol=1e-5)
    assert_same_on_all_ranks(list(wrapper.state_dict().values()))


@scenario
def mlp_trains_as_one_process(rank, size):
    def loss_of(model, batch):
        inputs = lucid.Tensor(np.stack(batch))
        return F.mse_loss(model(inputs), inputs[:, :3])

    check_training(mlp(), list(noise(0, 36, 5, dtype="float32")), loss_of)


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(7, 10)
        self.lstm = nn.LSTM(10, 5, num_layers=2, bidirectional=True)
        self.score = nn.Linear(10, 7)
        self.score.weight = self.embed.weight

    def forward(self, ids):
        return self.score(self.lstm(ids.map(self.embed))[0].data)


@scenario
def packed_lstm_with_tied_weights_trains_as_one_process(rank, size):
    def loss_of(model, batch):
        ids = rnn.pack_sequence(batch, enforce_sorted=False)
        count = len(ids.data)
        if isinstance(model, DistributedDataParallel):
            count = dist.all_reduce(count, "mean")
        return F.cross_entropy(model(ids), ids.data, reduction="sum") / count

    random = np.random.default_rng(0)
    lines = [lucid.tensor(random.integers(7, size=n)) for n in random.integers(1, 9, 36)]
    check_training(Tagger(), lines, loss_of)


@scenario
def wrapping_copies_rank_0_and_keeps_the_bare_keys(rank, size):
    def build(seed):
        lucid.random.seed(seed)
        model = nn.Sequential(nn.Linear(5, 3), nn.BatchNorm1d(3))
        model[0].weight.data = np.asfortranarray(model[0].weight.data)
        model[0].bias.requires_grad = False
        model.register_buffer("mask", np.arange(4) > seed)
        model.register_buffer("nothing", np.zeros((0, 2)))
        for _ in range(seed + 1):
            model(rows(seed))
        return model

    wrapper, restored = DistributedDataParallel(build(rank)), build(7)
    restored.load_state_dict(lucid.load(lucid.save(wrapper, f"weights{rank}.safetensors")))
    for name, expected in build(0).state_dict().items():
        np.testing.assert_array_equal(restored.state_dict()[name], expected, strict=True)


@scenario
def different_models_are_refused_on_every_rank(rank, size):
    is_odd = rank == size - 1
    for odd, complaint in [
        (nn.Linear(2, 4), r"shape \(3, 2\)\) where rank \d has .* shape \(4, 2\)"),
        (nn.Linear(2, 3, bias=False), "'bias' .* has nothing"),
        (nn.Linear(2, 3).to(lucid.Float64), "float64"),
        (nn.Linear(2, 3).requires_grad_(False), "frozen"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            DistributedDataParallel(odd if is_odd else nn.Linear(2, 3))
    for usual, odd, complaint in [
        (nn.ReLU(), nn.Tanh(), r"layer '0' \(ReLU\(\)\) where rank \d has layer '0' \(Tanh"),
        (nn.Conv1d(1, 1, 1), nn.Conv1d(1, 1, 1, stride=2), "stride"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            DistributedDataParallel(nn.Sequential(odd if is_odd else usual))
    with pytest.raises(ValueError, match=r"broadcast_buffers=False where .*=True"):
        DistributedDataParallel(mlp(), broadcast_buffers=is_odd)


class Branches(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList([nn.Linear(5, 2) for _ in range(4)])

    def forward(self, x, head):
        return self.heads[head](x)


@scenario
def unused_parameters(rank, size):
    wrapper, bare = wrapped_and_bare(Branches(), bucket_cap_mb=0)
    check_backward(wrapper, bare, lambda model, r: model(rows(r), r).square().sum())
    assert wrapper.module.heads[3].weight.grad is None
    check_backward(wrapper, bare, lambda model, r: model(rows(r), 3).square().sum())
    assert wrapper.module.heads[0].weight.grad is None


@scenario
def accumulation(rank, size):
    wrapper, bare = wrapped_and_bare(Branches())
    with wrapper.no_sync():
        for _ in range(rank + 1):
            wrapper(rows(rank), 0).sum().backward()
    assert_close(wrapper.module.heads[0].bias.grad, np.full(2, 4.0 * (rank + 1)))
    for r in range(size):
        (bare(rows(r), 0).sum() * (r + 1) / size).backward()
    for _ in range(2):
        check_backward(wrapper, bare, lambda model, r: model(rows(r), 1).sum(), clear=False)


@scenario
def buckets_leave_before_backward_ends(rank, size):
    wrapper, events, reduce = DistributedDataParallel(mlp(), bucket_cap_mb=0), [], Channel.reduce
    # Meeting half-way makes sure that every rank has begun the pass.
    wrapper.module[2].weight.register_hook(lambda *_: dist.barrier())
    wrapper.module[0].weight.register_hook(lambda *_: events.append("first layer"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Channel, "reduce", lambda *args: events.append("sent") or reduce(*args))
        squares(wrapper, rank).backward()
    assert events.index("first layer") >= 2


@scenario
def freezing_and_casting_after_wrapping(rank, size):
    model = mlp()
    model[0].requires_grad_(False)
    wrapper, bare = wrapped_and_bare(model)
    check_backward(wrapper, bare, squares)
    for network in (model, bare):
        network.requires_grad_(False)
        network[0].requires_grad_(True)
    check_backward(wrapper, bare, squares)
    for dtype in ("float64", "float16"):
        for network in (model, bare):
            network.requires_grad_(True).to(dtype)
        check_backward(wrapper, bare, lambda model, r, t=dtype: model(rows(r, t)).sum())
    model[0] = nn.Linear(5, 33)
    with pytest.raises(RuntimeError, match="replaced a parameter"):
        wrapper(rows(0))


@scenario
def unfrozen_parameters_are_averaged_without_a_call_of_the_wrapper(rank, size):
    # A copy of a frozen model has never required a gradient.
    wrapper, bare = wrapped_and_bare(copy.deepcopy(mlp().requires_grad_(False)))
    assert not any(parameter.requires_grad for parameter in wrapper.parameters())
    for network in (wrapper, bare):
        network.to("float64").requires_grad_(True)
    check_backward(wrapper.module, bare, squares)


@scenario
def the_wrapper_in_use_decides_on_no_sync(rank, size):
    old, bare = wrapped_and_bare(mlp())
    new = DistributedDataParallel(old.module)
    for wrapper in (new, old):
        wrapper.zero_grad()
        bare.zero_grad()
        with wrapper.no_sync():
            squares(wrapper, rank).backward()
        squares(bare, rank).backward()
        assert_same_grads(wrapper, bare)
        check_backward(wrapper, bare, squares)


@scenario
def two_wrappers_in_one_pass(rank, size):
    parts = [nn.Linear(5, 5), mlp()]
    both = nn.Sequential(*[DistributedDataParallel(part, bucket_cap_mb=0) for part in parts])
    check_backward(both, copy.deepcopy(nn.Sequential(*parts)), squares)


@scenario
def a_nested_pass_adds_to_buckets_that_have_left(rank, size):
    def loss_of(model, r):
        def again(*_):
            if isinstance(model, DistributedDataParallel):
                dist.barrier()
            with lucid.enable_grad():
                scale = 1 if isinstance(model, DistributedDataParallel) else 1 / size
                for _ in range(2):
                    (squares(model, r + 5) * scale).backward()

        x = leaf(rows(r).data)
        x.register_hook(again)
        return model(x).sum()

    check_backward(*wrapped_and_bare(mlp(), bucket_cap_mb=0), loss_of)


@scenario
def a_caught_failure_in_backward_reaches_every_rank(rank, size):
    wrapper, bare = wrapped_and_bare(mlp(), bucket_cap_mb=0)
    remove = wrapper.module[0].weight.register_hook(lambda *_: 1 / (rank - 1) and None)
    with pytest.raises(ZeroDivisionError if rank == 1 else RuntimeError):
        squares(wrapper, rank).backward()
    remove()
    check_backward(wrapper, bare, squares)


@scenario
def buffers_follow_rank_0(rank, size):
    for follows in (True, False):
        wrapper, bare = wrapped_and_bare(nn.BatchNorm1d(5), broadcast_buffers=follows)
        squares(wrapper, rank).backward()
        bare(rows(0 if follows else rank))
        assert_close(wrapper.module.running_mean, bare.running_mean, 0)


@scenario
def copies_average_and_dropped_wrappers_do_not(rank, size):
    wrapper, bare = wrapped_and_bare(mlp())
    for twin in (copy.deepcopy(wrapper), pickle.loads(pickle.dumps(wrapper))):
        check_backward(twin, bare, squares)
    wrapper = copy.copy(wrapper)
    check_backward(wrapper, bare, squares)
    if rank == 0:
        wrapper(rows(0))
    model = wrapper.module
    del wrapper
    for network in (model, bare):
        network.zero_grad()
        squares(network, rank).backward()
    assert_same_grads(model, bare)


@scenario
def all_reduce(rank, size):
    def values(r, dtype):
        return (noise(r, 3, 4) * 9 + 9).astype(dtype)

    ops = {"sum": np.sum, "mean": np.mean, "min": np.min, "max": np.max}
    cases = [(dtype, op) for dtype in ("f2", "f4", ">f8") for op in ops]
    for dtype, op in [*cases, ("i8", "sum"), ("u1", "max"), ("?", "min"), ("c8", "mean")]:
        array = values(rank, dtype)
        view = array.T if rank else np.ascontiguousarray(array.T)
        assert dist.all_reduce(view, op) is view
        expected = ops[op]([values(r, dtype).T for r in range(size)], axis=0)
        np.testing.assert_allclose(view, expected, rtol=2e-3)
    assert dist.all_reduce(lucid.tensor(float(rank)), "max").item() == size - 1
    assert dist.all_reduce(np.zeros((0, 3))).shape == (0, 3)
    assert (dist.all_reduce(np.ones(1 << 20, np.float32)) == size).all()
    assert dist.all_reduce(0.5 if rank else 0) == (size - 1) / 2
    assert dist.all_reduce(rank, "mean") == (size - 1) / 2
    assert dist.all_reduce(2**62) == size * 2**62
    for op, extreme in ("min", 0), ("max", size - 1):
        # Each rank has its NaN in another place, and none has one in the last.
        spotted = np.where(np.arange(size + 1) == rank, np.nan, rank)
        np.testing.assert_array_equal(dist.all_reduce(spotted, op), [np.nan] * size + [extreme])

    x = leaf([1.0, 2.0])
    square = x * x
    dist.all_reduce(x)
    with pytest.raises(lucid.BackwardError, match="changed in place"):
        square.backward()


@scenario
def broadcast_and_all_gather(rank, size):
    last = size - 1
    for array in (noise(rank, 3, 4), noise(rank, 4, 3).T, noise(rank)):
        tensor, expected = lucid.Tensor(array), dist.all_gather(array)[last]
        assert dist.broadcast(tensor, last) is tensor
        np.testing.assert_array_equal(array, expected)
    assert dist.broadcast({"from": rank}, last) == {"from": last}
    assert dist.broadcast(np.full(2, rank) if rank else None, 1).tolist() == [1, 1]
    with pytest.raises(ValueError, match=r"shape \(0,\), got float64 of shape \(1,\) on rank 1"):
        dist.broadcast(np.zeros(rank))

    gathered = dist.all_gather(leaf(noise(rank, rank, 2)) * 1)
    for r, tensor in zip(range(size), gathered, strict=True):
        assert not tensor.requires_grad and tensor.data.flags.writeable
        assert_close(tensor, noise(r, r, 2), 0)


@scenario
def calls_that_differ_raise_on_every_rank(rank, size):
    with pytest.raises(RuntimeError, match=r"shape \(1,\).* and rank 1 at .*shape \(2,\)"):
        dist.all_reduce(np.zeros(rank + 1))
    wrapper, bare = wrapped_and_bare(mlp())
    with pytest.raises(RuntimeError, match=r"rank 0 is at barrier\(\) and rank 1 at backward"):
        squares(wrapper, rank).backward() if rank else dist.barrier()
    check_backward(wrapper, bare, squares)


@scenario
def long_transfers_go_in_pieces(rank, size):
    class Narrow:
        """A communicator that takes no message of more than 256 bytes."""

        def __init__(self, communicator):
            self.communicator = communicator

        def __getattr__(self, name):
            def call(*args):
                arrays = [arg[0] if isinstance(arg, tuple) else arg for arg in args]
                assert (
                    name == "Iallgather"
                    or max(getattr(a, "nbytes", 0) for a in (0, *arrays)) <= 256
                )
                return getattr(self.communicator, name)(*args)

            return call

    link, values = _job.current_link(), np.arange(301.0)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(_link, "_PIECE_BYTES", 256)
        for channel in link.control, link.gradients:
            patch.setattr(channel, "_communicator", Narrow(channel._communicator))
        assert_close(dist.all_reduce(values + rank, "max"), values + size - 1)
        assert_close(dist.broadcast(values + rank, 1), values + 1)
        assert dist.broadcast(None if rank else "x" * 999) == "x" * 999
        assert dist.all_gather("x" * 500 * rank) == ["x" * 500 * other for other in range(size)]
        check_backward(*wrapped_and_bare(mlp()), squares)


@scenario
def ranks_share_the_cores(rank, size):
    assert lucid.get_num_threads() == max(1, _kernels.count_usable_cores() // size)


@scenario
def child_processes_know_the_rank_but_cannot_talk(rank, size):
    if rank == 1:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            assert child.submit(dist.rank).result() == 1
            with pytest.raises(RuntimeError, match="child of rank 1"):
                child.submit(dist.barrier).result()
    loader = DataLoader(range(4), 2, num_workers=1)
    assert [batch.tolist() for batch in loader] == [[0, 1], [2, 3]]


@scenario
def sparse_gradients_stay_sparse(rank, size):
    layers = {"words": nn.Embedding(50, 5, sparse=True), "bags": nn.EmbeddingBag(9, 5, sparse=True)}
    layers |= {"unused": nn.Embedding(3, 5, sparse=True), "head": mlp()}
    wrapper, bare = wrapped_and_bare(nn.ModuleDict(layers))

    def loss_of(model, rank):
        parts = getattr(model, "module", model)
        x = parts["words"](lucid.tensor([7, 10 + rank, 7]))
        x = x + parts["bags"](lucid.tensor([[1, 2]])) if rank else x
        return parts["head"](x).square().sum()

    for clear in (True, False):
        check_backward(wrapper, bare, loss_of, clear)
    assert layers["words"].weight.grad.rows.tolist() == [7, *range(10, 10 + size)]
    assert_same_on_all_ranks([layers[name].weight.grad.values for name in ("words", "bags")])
