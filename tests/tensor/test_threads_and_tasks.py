"""Autograd beside other threads and tasks, and over several passes."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lucid
from tests.support import leaf


def test_threads_that_share_a_leaf_add_up_all_their_gradients():
    weight = leaf(np.zeros(100_000, "float32"))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda _: (weight * 2).sum().backward(), range(600)))
    assert np.unique(weight.grad).tolist() == [1200]


def test_no_grad_covers_a_coroutine_and_not_the_tasks_beside_it():
    @lucid.no_grad()
    async def decorated():
        await asyncio.sleep(0)
        return lucid.grad_enabled()

    async def with_a_block():
        with lucid.no_grad():
            await asyncio.sleep(0)
            return lucid.grad_enabled()

    async def plain():
        return lucid.grad_enabled()

    async def together():
        return await asyncio.gather(decorated(), with_a_block(), plain())

    assert inspect.iscoroutinefunction(decorated)
    assert asyncio.run(together()) == [False, False, True] and lucid.grad_enabled()


def test_no_grad_covers_an_async_generator_and_not_its_reader():
    @lucid.no_grad()
    async def produce():
        for _ in range(2):
            await asyncio.sleep(0)
            yield lucid.grad_enabled()

    async def read():
        return [(inside, lucid.grad_enabled()) async for inside in produce()]

    assert asyncio.run(read()) == [(False, True)] * 2


@pytest.mark.parametrize("cut", [lambda x: x.unbind(), lambda x: x.T.split(1), lambda x: x[::-1]])
def test_views_serve_one_pass_after_another(cut):
    x = leaf([1.0, 2.0])
    for piece in cut(x):
        (piece * piece).sum().backward()
    assert x.grad.tolist() == [2, 4]


def test_a_freed_graph_suggests_both_remedies():
    state = leaf(1.0).exp()
    state.backward()
    with pytest.raises(lucid.BackwardError, match=r"detach\(\).*retain_graph"):
        (state * 2).backward()
