"""What a capture notes, and what it refuses."""

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._capture.recorder import CaptureError
from lucid._capture.running import capture, replay
from lucid.nn._trace import capture_module


def test_steps_have_their_op_options_and_module_path():
    model = nn.Sequential(nn.Flatten(), nn.Sequential(nn.Linear(6, 2)))
    graph = capture_module(model, [lucid.ones(4, 2, 3)], {}, strict=True)
    flatten, linear = graph.root.steps()
    assert (flatten.path, linear.path, linear.flops) == ("0", "1.0", 2 * 4 * 6 * 2)
    assert linear.sources == [flatten] and graph.outputs == graph.results[linear]
    assert linear.operands[1].constant is model[1][0].weight.data
    assert replay(graph, [lucid.ones(9, 2, 3)])[0].shape == (9, 2)


def test_writes_and_draws_happen_again_in_a_replay():
    def function(x):
        total = lucid.zeros(2)
        total[1:].add_(x.sum())
        return [total, lucid.random.rand(2)]

    graph = capture(function, [lucid.ones(3)])
    first, second = (replay(graph, [lucid.ones(5)]) for _ in range(2))
    assert first[0].tolist() == second[0].tolist() == [0, 5]
    assert first[1].tolist() != second[1].tolist()


@pytest.mark.parametrize(
    "read",
    [lambda x: 1 if x.sum() > 0 else 2, lambda x: x.data[0], lambda x: x.tolist(), np.asarray],
)
def test_reading_a_value_raises_with_the_users_line(read):
    with pytest.raises(CaptureError, match=r"test_capture\.py:\d+ reads the values"):
        capture(lambda x: [x * read(x * 2)], [lucid.ones(1)])
