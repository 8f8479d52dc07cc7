"""The manual's table of the names in `lucid.torch` is current."""

import pytest

import lucid.torch

torch = pytest.importorskip("torch")


@pytest.mark.skipif(
    torch.__version__.split(".")[:2] != lucid.torch.__version__.split(".")[:2],
    reason="the table counts the names of one release",
)
def test_the_table_is_current():
    from tools.torch_names import PAGE, current_page

    assert PAGE.read_text(encoding="utf-8") == current_page(), "run python -m tools.torch_names"
