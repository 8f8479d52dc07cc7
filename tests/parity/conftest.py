import pytest


def pytest_pycollect_makemodule():
    """Skip the whole folder, since its files import helpers from each other."""
    pytest.importorskip("torch")
