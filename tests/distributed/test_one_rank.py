"""What needs no MPI: a script started plainly, bad arguments, and the sharing of cores."""

import runpy

import numpy as np
import pytest

import lucid
from lucid import distributed as dist
from lucid import nn
from lucid.distributed import _job
from lucid.distributed._buckets import fill_buckets
from lucid.distributed._job import share_of_cores
from tests.support import ROOT, leaf, run_python

WITHOUT_MPI = "import sys; sys.modules['mpi4py'] = None; from lucid import distributed as dist; "


def test_plain_script_is_one_rank_and_needs_no_mpi():
    done = run_python(WITHOUT_MPI + "dist.init(); print(dist.rank(), dist.world_size())")
    assert done.stdout.split() == ["0", "1"], done.stderr


def test_launched_script_without_mpi_says_what_to_install():
    done = run_python(WITHOUT_MPI + "dist.init()", PMI_SIZE="2")
    assert done.returncode != 0 and "pip install mpi4py mpich" in done.stderr


def test_collectives_give_back_the_value():
    x = leaf([1.0, 2.0])
    dist.barrier()
    assert dist.all_reduce(x, "mean") is x and dist.broadcast(x) is x
    assert dist.all_reduce(3) == 3 and dist.all_gather("text") == ["text"]
    (gathered,) = dist.all_gather(x)
    assert gathered.tolist() == x.tolist() == [1, 2]
    assert not gathered.requires_grad and not np.shares_memory(gathered.data, x.data)


def test_wrapper_acts_as_the_model():
    model = nn.Linear(2, 3).eval()
    wrapper = dist.DistributedDataParallel(model)
    assert not wrapper.training and list(wrapper.state_dict()) == ["weight", "bias"]
    with wrapper.no_sync():
        wrapper(lucid.ones(4, 2)).sum().backward()
    wrapper(lucid.ones(4, 2)).sum().backward()
    assert model.bias.grad.tolist() == [8, 8, 8]


def wrap(*args, **options):
    return dist.DistributedDataParallel(*args, **options)


@pytest.mark.parametrize(
    ("call", "error", "complaint"),
    [
        (lambda: dist.all_reduce(1, "median"), ValueError, "op must be one of"),
        (lambda: dist.all_reduce([1]), TypeError, "value must be .* got list"),
        (lambda: dist.all_reduce(np.array(["a"])), TypeError, "of numbers, got an array of <U1"),
        (lambda: dist.all_reduce(np.arange(2), "mean"), TypeError, "hold its mean, got int64"),
        (lambda: dist.all_reduce(np.ones(2, bool)), TypeError, "hold its sum, got bool"),
        (lambda: dist.all_reduce(1j, "max"), TypeError, "hold its max"),
        (lambda: dist.all_reduce(np.broadcast_to(1.0, 2)), ValueError, "read-only"),
        (lambda: dist.broadcast(1, src=1), ValueError, "src must be at most 0"),
        (lambda: wrap(len), TypeError, "module must be a Module"),
        (lambda: wrap(wrap(nn.ReLU())), ValueError, "only once"),
        (lambda: wrap(nn.ReLU(), bucket_cap_mb=-1), ValueError, "bucket_cap_mb"),
    ],
)
def test_bad_arguments(call, error, complaint):
    with pytest.raises(error, match=complaint):
        call()


@pytest.mark.parametrize(
    ("bindings", "usable", "threads"),
    [
        ([range(8)] * 2, 8, 4),
        ([range(8)] * 3, 8, 2),
        ([range(2)] * 3, 2, 1),
        ([range(4), range(4, 8)], 4, 4),
        ([range(4), range(4), range(4, 8), range(4, 8)], 4, 2),
        ([range(32), range(32, 64)], 8, 4),
    ],
)
def test_share_of_cores(bindings, usable, threads):
    assert share_of_cores(set(bindings[0]), [set(cores) for cores in bindings], usable) == threads


def test_buckets_hold_one_dtype_and_close_when_full():
    sizes = [(2, "f4"), (1, "f8"), (3, "f4"), (9, "f4"), (1, "f4")]
    buckets = fill_buckets([lucid.Tensor(np.zeros(*size)) for size in sizes], capacity=16)
    assert [[t.size for t in bucket.tensors] for bucket in buckets] == [[1], [2, 3], [9], [1]]


def test_example_resumes_from_the_checkpoint_that_it_accepts(tmp_path, monkeypatch, capsys):
    (tmp_path / "text").write_text("one line")
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["distributed.py", "--text=text", *arguments])
        runpy.run_path(str(ROOT / "examples/distributed.py"), run_name="__main__")

    # `save` would add a suffix, and the next start would look for the file without it.
    with pytest.raises(SystemExit):
        run("--checkpoint=run")
    assert "--checkpoint must end in" in capsys.readouterr().err
    for epochs in (1, 2):
        run(f"--epochs={epochs}", "--checkpoint=new/run.safetensors")
    assert "resuming after epoch 1" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("variables", "started"),
    [
        ("SLURM_STEP_NUM_TASKS=1", 1),
        ("SLURM_STEP_NUM_TASKS=4", 4),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0", 1),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.7.0", 1),
        ("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=prterun@1", None),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0 PMI_ID=1", None),
        ("SLURM_STEP_NUM_TASKS=1 PMI_SIZE=1 PMI_RANK=0 OMPI_COMM_WORLD_SIZE=3", 3),
        ("SLURM_STEP_NUM_TASKS=4 PMIX_RANK=0 OMPI_COMM_WORLD_SIZE=1", 1),
    ],
)
def test_the_innermost_launcher_tells_the_size(monkeypatch, variables, started):
    monkeypatch.setattr(_job.os, "environ", dict(pair.split("=") for pair in variables.split()))
    assert _job._ranks_started() == started
