"""`python -m lucid.torch` and `install`."""

import functools
import multiprocessing
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy
import pytest
import safetensors

import lucid

SCRIPT = """
    import sys
    import torch
    from torch.utils.data import DataLoader, Dataset
    import neighbour

    class Names(Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            import torch.nn.functional as F
            return F.relu(torch.tensor(index - 0.5)), sys.modules["torch"].__name__

    if __name__ == "__main__":
        loader = DataLoader(Names(), 2, num_workers=1, multiprocessing_context=sys.argv[1])
        ((values, names),) = loader
        print(values.tolist(), *names, neighbour.Linear is torch.nn.Linear)
        sys.exit(7)
"""


def python(*arguments):
    home = Path(lucid.__file__).parent.parent  # So that the child imports the lucid under test.
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=home, capture_output=True, text=True)


@pytest.mark.parametrize("method", multiprocessing.get_all_start_methods())
def test_a_script_and_its_workers_get_the_layer(tmp_path, method):
    (script := tmp_path / "train.py").write_text(textwrap.dedent(SCRIPT))
    (tmp_path / "neighbour.py").write_text("from torch.nn.modules.linear import Linear")
    done = python("-m", "lucid.torch", script, method)
    assert (done.stdout, done.returncode) == ("[0.0, 0.5] lucid.torch lucid.torch True\n", 7), done


def test_a_module_gets_its_arguments():
    statement = "import torch; assert torch.__name__ == 'lucid.torch'"
    done = python("-m", "lucid.torch", "-m", "timeit", "-n", "1", "-r", "1", statement)
    assert done.stdout.startswith("1 loop"), done


def test_install():
    program = """
        import importlib.metadata, importlib.util, sys, types
        import lucid.torch

        assert "torch" not in sys.modules
        sys.modules["torch"] = types.ModuleType("torch")
        try:
            lucid.torch.install()
        except RuntimeError as error:
            print(error)
        del sys.modules["torch"]
        lucid.torch.install()
        lucid.torch.install()

        import torch.backends.cudnn as cudnn
        import torchvision.transforms.functional
        from torch.cuda.amp import GradScaler
        from torch.optim.adam import Adam

        assert Adam is lucid.torch.optim.Adam and torchvision is lucid.torch.vision
        assert importlib.metadata.version("torch") == lucid.torch.__version__
        assert importlib.util.find_spec("torch.utils.checkpoint")
        assert importlib.util.find_spec("torch.package") is None
        assert not [name for name, module in sys.modules.items()
                    if name.split(".")[0] == "torch" and not module.__name__.startswith("lucid")]
        print("done")
    """
    done = python("-c", textwrap.dedent(program))
    assert "before the first import of torch" in done.stdout and "done" in done.stdout, done


@pytest.mark.parametrize(("arguments", "text"), [([], "usage"), (["absent.py"], "absent.py")])
def test_bad_commands(arguments, text, capsys):
    from lucid.torch.__main__ import main

    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert text in capsys.readouterr().err


def test_what_packages_import_at_their_top(tmp_path):
    (tmp_path / "torchaudio" / "_extension").mkdir(parents=True)
    (tmp_path / "torchaudio" / "_extension" / "__init__.py").write_text("raise OSError('compiled')")
    (tmp_path / "torchaudio" / "__init__.py").write_text("from . import _extension")
    program = """
        import torch
        import torch.distributed.fsdp.wrap
        from functorch import vmap
        from torch._dynamo.exc import TorchDynamoException
        from torch.distributed.tensor import DTensor
        from torch.nn.utils.weight_norm import WeightNorm
        from torch.utils.cpp_extension import load
        from torchaudio._extension import _IS_TORCHAUDIO_EXT_AVAILABLE, fail_if_no_align
        from torchvision.ops import DeformConv2d
        from torchvision.ops.stochastic_depth import StochasticDepth
        import torchvision

        assert vmap is torch.vmap and not _IS_TORCHAUDIO_EXT_AVAILABLE
        assert not isinstance(torch.ones(1), DTensor) and type(torch.ones(1)).__module__ == "torch"
        assert callable(torch.nn.utils.weight_norm) and callable(torchvision.ops.stochastic_depth)
        for lacking in (load, DeformConv2d, fail_if_no_align(len)):
            try:
                lacking()
            except NotImplementedError as error:
                print(str(error).partition(" is not")[0])
    """
    (script := tmp_path / "train.py").write_text(textwrap.dedent(program))
    done = python("-m", "lucid.torch", script)
    assert done.stdout.splitlines() == [
        "torch.utils.cpp_extension.load",
        "torchvision.ops.DeformConv2d",
        "torchaudio's compiled len",
    ], done


@pytest.mark.skipif(sys.platform == "win32", reason="links need privileges")
def test_without_pytorch_installed(tmp_path):
    # Without `site`, only the packages in this folder can be found.
    for module in (lucid, numpy, safetensors):
        for each in Path(module.__file__).parents[1].glob(f"{module.__name__}*"):
            (tmp_path / each.name).symlink_to(each)
    program = "import torch; print(torch.nn.Linear(2, 3)(torch.ones(2)).shape)"
    command = [sys.executable, "-S", "-E"]
    run = functools.partial(subprocess.run, cwd=tmp_path, capture_output=True, text=True)
    assert "No module named 'torch'" in run([*command, "-c", program]).stderr
    done = run([*command, "-m", "lucid.torch", "-c", program])
    assert done.stdout == "torch.Size([3])\n", done


def test_the_readmes_program_learns():
    script = Path(__file__).parents[2] / "examples" / "pytorch_tagger.py"
    done = python("-m", "lucid.torch", str(script), "--epochs", "1")
    guess, learnt = (float(word[:-1]) for word in done.stdout.split() if word.endswith("%"))
    assert guess < 85 and learnt > 95


def test_a_module_may_mention_missing_names_as_it_loads(tmp_path):
    package = """
        import torch

        BUILD, HAS_COND = torch.__config__.show(), hasattr(torch, "cond")

        class Mine(torch.nn.Unheard):
            def run(self, x: torch.package.Importer):
                return torch.cond is None
    """
    (tmp_path / "package.py").write_text(textwrap.dedent(package))
    program = "import package; print(package.BUILD, package.HAS_COND); package.Mine.run(1, 2)"
    (script := tmp_path / "train.py").write_text(program)
    done = python("-m", "lucid.torch", script)
    assert done.stdout == "lucid.torch False\n" and "torch.cond is not supported" in done.stderr


def test_only_a_bare_import_is_put_off():
    program = """
        import importlib.util
        import torch.package.glob_group
        from torch import cond
        from torch.nn import Unheard
        from torch.sparse.semi_structured import Layout

        class Mine(Unheard):
            def run(self, layout: Layout | None = Layout.DENSE): ...

        print(hasattr(torch, "cond"), hasattr(torch.nn, "Unheard"), hasattr(Mine, "other"))
        print(importlib.util.find_spec("torch.monitor"), isinstance(1, Unheard))
        for use in (cond, Mine, Layout.DENSE, lambda: bool(Layout)):
            try:
                use()
            except NotImplementedError as error:
                print(str(error).partition(" is not")[0])
        try:
            from torch.nn import Unheard
        except ImportError:
            print("no name")
        try:
            import torch.monitor
        except ImportError:
            print("no module")
    """
    done = python("-m", "lucid.torch", "-c", textwrap.dedent(program))
    assert done.stdout.splitlines() == [
        "False False False",
        "None False",
        "torch.cond",
        "torch.nn.Unheard",
        "torch.sparse.semi_structured.Layout.DENSE",
        "torch.sparse.semi_structured.Layout",
        "no name",
        "no module",
    ], done
