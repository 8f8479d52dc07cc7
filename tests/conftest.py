import collections
import os
import random

import hypothesis
import pytest

import lucid
from lucid import _kernels
from lucid._base import generator as _generator

hypothesis.settings.register_profile(
    "quick",
    derandomize=True,
    max_examples=30,
    deadline=None,
    database=None,
    suppress_health_check=list(hypothesis.HealthCheck),
)
hypothesis.settings.register_profile(
    "thorough", hypothesis.settings.get_profile("quick"), derandomize=False, max_examples=1000
)
hypothesis.settings.load_profile("quick")
pytest.register_assert_rewrite("tests.support")

# A test that asks for three threads must get them, on any machine and in a child process too.
os.environ["LUCID_DYNAMIC"] = "0"
_kernels.set_dynamic_teams(False)


def pytest_addoption(parser):
    parser.addoption("--cases", type=int, help="run only this many cases of each test function")


def pytest_collection_modifyitems(config, items):
    if (most := config.getoption("cases")) is None:
        return
    functions = collections.defaultdict(list)
    for item in items:
        functions[item.nodeid.partition("[")[0]].append(item)
    items[:] = [
        item
        for name, cases in functions.items()
        for item in random.Random(name).sample(cases, min(most, len(cases)))
    ]


def pytest_runtest_setup(item):
    if os.name != "posix" and item.get_closest_marker("posix"):
        pytest.skip("needs Linux or macOS")


@pytest.fixture(autouse=True)
def fresh_runtime():
    """Seed the library, and undo what a test does to the runtime's settings."""
    isa, threads = _kernels.get_isa(), lucid.get_num_threads()
    _generator.reseed(0)
    yield
    _kernels.set_isa(isa)
    lucid.set_num_threads(threads)
    lucid.set_float32_matmul_precision("highest")


@pytest.fixture(params=_kernels.supported_isas())
def isa(request, fresh_runtime):
    """Run the test on every instruction set that this CPU has."""
    _kernels.set_isa(request.param)
    return request.param


@pytest.fixture(params=["float32", "float64"])
def dtype(request):
    return request.param
