import threading

import pytest

import lucid
from lucid import nn, profiler
from lucid.profiler import OpTime
from tests.support import assert_close, leaf, noise


@pytest.fixture
def costly(monkeypatch):
    """`costly(x, forward, backward)` is an op that takes those seconds on a clock of its own."""
    now = [0.0]
    monkeypatch.setattr(profiler, "perf_counter", lambda: now[0])

    class Costly(lucid.autograd.Function):
        @staticmethod
        def forward(ctx, x, forward, backward):
            now[0] += forward
            ctx.seconds = backward
            return x

        @staticmethod
        def backward(ctx, grad):
            now[0] += ctx.seconds
            return grad, None, None

    return Costly.apply


def test_times_go_to_their_op_and_direction(costly):
    with lucid.profiler() as profile:
        costly(costly(leaf([1.0]), 1, 10).exp(), 2, 20).backward()
    assert profile.ops() == [OpTime("Costly", 2, 3, 2, 30), OpTime("exp", 1, 0, 1, 0)]
    assert profile.elapsed == 33
    lines = [line.split() for line in str(profile).splitlines()]
    assert lines[2] == ["Costly", "2", "3000.000", "30000.000", "33000.000", "100.0%"]
    assert lines[-1] == ["Outside", "ops", "0.000", "0.0%"]
    assert profile.table(limit=1).splitlines()[3].split()[:3] == ["1", "more", "1"]


def test_inner_ops_are_not_counted_twice(costly):
    class Outer(lucid.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return costly(x, 5, 0)

    with profiler.profile() as profile:
        Outer.apply(lucid.ones(1))
    assert profile.ops() == [OpTime("Costly", 1, 5), OpTime("Outer", 1, 0)]


def test_only_the_block_and_its_thread_count(costly):
    with profiler.profile() as profile:
        out = costly(leaf([1.0]), 1, 10)
        other = threading.Thread(target=costly, args=(lucid.ones(1), 100, 0))
        other.start()
        other.join()
    out.backward()
    with profile:
        costly(out, 2, 0)
    assert profile.ops() == [OpTime("Costly", 2, 3)]
    assert profile.elapsed == 103


def test_results_and_flops_are_unchanged():
    model, x = nn.Sequential(nn.Linear(3, 4), nn.GRU(4, 2)), leaf(noise(0, 5, 2, 3))

    def step():
        x.grad = None
        with lucid.count_flops() as counter:
            model(x)[0].sum().backward()
        return x.grad, counter.total

    gradient, flops = step()
    with lucid.profiler() as outer, lucid.profiler() as inner:
        profiled_gradient, profiled_flops = step()
    assert_close(profiled_gradient, gradient, 0)
    assert profiled_flops == flops
    for profile in outer, inner:
        assert {op.name: op.backward_calls for op in profile.ops()}["linear"] == 1


def test_an_error_ends_it():
    with pytest.raises(RuntimeError, match="already running"), lucid.profiler() as profile, profile:
        pass
    lucid.ones(1).exp()
    assert profile.ops() == []
    assert "All ops" in profile.table()
    with pytest.raises(ValueError, match="sort_by"):
        profile.table("name")
