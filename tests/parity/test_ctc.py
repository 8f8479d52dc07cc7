import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import lucid
from tests.support import assert_close, noise

torch = pytest.importorskip("torch")


@given(
    lengths=st.lists(st.tuples(st.integers(1, 30), st.integers(0, 12)), min_size=1, max_size=6),
    blank=st.integers(0, 4),
    reduction=st.sampled_from(["mean", "sum", "none"]),
    joined=st.booleans(),
)
def test_loss_and_gradient_through_log_softmax(dtype, lengths, blank, reduction, joined):
    input_lengths, target_lengths = zip(*lengths, strict=True)
    targets = (np.random.default_rng(0).integers(1, 5, (len(lengths), 12)) + blank) % 5
    if joined:
        targets = targets[np.arange(12) < np.array(target_lengths)[:, None]]
    results = []
    for library in (lucid, torch):
        x = library.tensor(noise(0, 30, len(lengths), 5, dtype=dtype) * 3, requires_grad=True)
        criterion = library.nn.CTCLoss(blank, reduction, zero_infinity=True)
        log_probs = library.nn.functional.log_softmax(x, 2)
        loss = criterion(log_probs, library.tensor(targets), input_lengths, target_lengths)
        loss.sum().backward()
        results.append((loss, x.grad))
    for actual, expected in zip(*results, strict=True):
        assert_close(actual, expected)
