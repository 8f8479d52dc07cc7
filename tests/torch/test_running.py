"""`python -m lucid.torch` and `install`."""

import multiprocessing
import subprocess
import sys
import textwrap

import pytest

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
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)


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
        assert importlib.util.find_spec("torch.ao") is None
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
