"""Jobs of several real ranks."""

import numpy as np
import pytest

import lucid
from tests.distributed.jobs import needs_mpi, run_ranks
from tests.distributed.scenarios import SCENARIOS
from tests.support import ROOT

pytestmark = needs_mpi


@pytest.fixture(scope="module", params=[2, 3], ids="{} ranks".format)
def finished_job(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    code = "from tests.distributed.scenarios import run_all; run_all()"
    return request.param, folder, run_ranks(request.param, code, folder)


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(finished_job, name):
    ranks, folder, job = finished_job
    assert len(list(folder.glob(f"{name}.*"))) == ranks, job.stdout


def test_job_ends_cleanly(finished_job):
    job = finished_job[2]
    assert job.returncode == 0, job.stdout


def test_exception_ends_the_job_with_its_traceback(tmp_path):
    code = """
        def read_batch():
            raise KeyError("no such sample")
        read_batch() if dist.rank() == 1 else signal.pause()
    """
    job = run_ranks(3, code, tmp_path)
    assert job.returncode != 0
    for part in ("rank 1 of 3 failed", "in read_batch", "KeyError: 'no such sample'"):
        assert part in job.stdout


def test_exception_before_init_ends_the_job_too(tmp_path):
    code = """
        import os, signal
        import lucid.distributed
        if "1" in (os.getenv("PMI_RANK"), os.getenv("PMIX_RANK")):
            open("missing.txt")
        signal.pause()
    """
    job = run_ranks(2, code, tmp_path, prelude="")
    assert job.returncode != 0 and "FileNotFoundError" in job.stdout


def test_rank_that_exits_early_does_not_hang_the_job(tmp_path):
    code = """
        model = dist.DistributedDataParallel(lucid.nn.Linear(2, 2))
        for _ in range(2 - dist.rank()):
            model(lucid.ones(1, 2)).sum().backward()
    """
    job = run_ranks(2, code, tmp_path)
    assert job.returncode != 0
    assert "rank 1 has exited while rank 0 waits" in job.stdout


def test_example_resumes_on_other_ranks_after_one_is_killed(tmp_path):
    (tmp_path / "text").write_text("\n".join(f"{n} squared is {n * n}" for n in range(24)))

    def run_example(ranks, checkpoint, fatal_step=None):
        code = f"""
            import itertools, runpy
            steps, step = itertools.count(1), lucid.optim.Adam.step
            def step_or_die(optimizer):
                if next(steps) == {fatal_step} and dist.rank() == 1:
                    os.kill(os.getpid(), signal.SIGKILL)
                step(optimizer)
            lucid.optim.Adam.step = step_or_die
            lucid.set_default_dtype(lucid.Float64)  # Adam magnifies float32's rounding.
            sys.argv[1:] = "--text=text --epochs=3 --batch-size=12".split()
            sys.argv.append("--checkpoint={checkpoint}")
            runpy.run_path({str(ROOT / "examples/distributed.py")!r}, run_name="__main__")
        """
        return run_ranks(ranks, code, tmp_path)

    assert run_example(2, "broken.lcd", fatal_step=3).returncode != 0
    assert lucid.load(tmp_path / "broken.lcd")["epochs"] == 1
    resumed, unbroken = run_example(3, "broken.lcd"), run_example(1, "whole.lcd")
    assert resumed.returncode == unbroken.returncode == 0, resumed.stdout + unbroken.stdout
    assert "resuming after epoch 1" in resumed.stdout
    ours, expected = (lucid.load(tmp_path / name)["model"] for name in ("broken.lcd", "whole.lcd"))
    for name in expected:
        np.testing.assert_allclose(ours[name], expected[name], rtol=0, atol=1e-8)


def test_a_chosen_thread_count_stands_and_workers_know_the_rank_before_init(tmp_path):
    code = """
        import lucid
        from lucid import distributed as dist
        cores = lucid.get_num_threads()
        lucid.set_num_threads(cores)
        ask = lambda _: (dist.rank(), dist.world_size())
        options = {"num_workers": 1, "multiprocessing_context": "fork"}
        (told,) = lucid.data.DataLoader([0], collate_fn=ask, **options)
        assert told == (dist.rank(), 2)
        assert lucid.get_num_threads() == cores
    """
    job = run_ranks(2, code, tmp_path, prelude="")
    assert job.returncode == 0, job.stdout
