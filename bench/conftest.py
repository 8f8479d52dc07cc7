"""Runs each benchmark for one library, chosen by `--library`.

A benchmark is marked with its row of the table:

    @pytest.mark.row("matmul", target=0.9, peers=["numpy", "torch"], also=["onnxruntime"])

The row's ratio is against the fastest of `peers` (by default PyTorch), and each of `also` gets a
ratio of its own, which `also_target` applies to. A peer may be listed once per setting, as in
"torch:fused".
"""

import importlib
import time

import numpy as np
import pytest

from bench.library import Library, as_array

WARM_UP_SECONDS = 0.1


def pytest_addoption(parser):
    parser.addoption("--library", default="lucid", help="the library to measure")
    parser.addoption("--threads", type=int, default=2, help="the threads that it may use")


def pytest_configure(config):
    config.addinivalue_line("markers", "row(name, target, peers, also): a row of the table")


def row_of(node):
    mark = node.get_closest_marker("row")
    return {"name": mark.args[0], "target": None, "peers": ["torch"], "also": [], **mark.kwargs}


def pytest_generate_tests(metafunc):
    row = row_of(metafunc.definition)
    chosen = metafunc.config.getoption("library")
    labels = [x for x in ["lucid", *row["peers"], *row["also"]] if x.split(":")[0] == chosen]
    metafunc.parametrize("lib", labels, indirect=True)


@pytest.fixture
def lib(request):
    return Library(request.param, request.config.getoption("threads"))


@pytest.fixture
def torch(lib):
    return importlib.import_module("lucid.torch") if lib.is_lucid else lib.module


def fingerprint(results):
    """A norm and some evenly spaced values of each result, for comparing libraries."""
    if not isinstance(results, tuple | list):
        results = [] if results is None else [results]
    prints = []
    for result in results:
        values = as_array(result).ravel().astype(np.float64)
        samples = values[:: max(1, len(values) // 16) | 1]
        prints.append([float(np.sqrt(np.mean(values * values))), *samples.tolist()])
    return prints


@pytest.fixture
def measure(benchmark, request, lib):
    """`measure(step)` times `step()`, whose first results must agree between libraries.

    `flops` or `traffic` (bytes) per step add the share of the machine's measured peak.
    """

    def run(step, *, flops=None, traffic=None, tolerance=1e-3):
        parameters = request.node.callspec.params
        benchmark.extra_info.update(
            row=row_of(request.node),
            case=", ".join(str(value) for key, value in parameters.items() if key != "lib"),
            label=parameters["lib"],
            values=fingerprint(step()),
            tolerance=tolerance,
            flops=flops,
            traffic=traffic,
        )
        start = time.perf_counter()
        while time.perf_counter() - start < WARM_UP_SECONDS:
            step()
        benchmark(step)

    return run
