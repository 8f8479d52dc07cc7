"""What holds with or without the extra `gpu`."""

from tests.support import run_python


def test_the_cpu_never_imports_mlx():
    done = run_python("""
        import sys
        import lucid, lucid.torch as torch
        model = lucid.nn.LSTM(2, 2).to("cpu")
        model(lucid.ones(3, 1, 2, device="cpu"))[0].sum().eval().backward()
        lucid.nn.utils.clip_grad_norm(model, 1)
        lucid.optim.Adam(model).step()
        lucid.empty_cache()
        torch.nn.Linear(2, 2).to("cpu")(torch.ones(2))
        torch.mps.synchronize(), torch.mps.empty_cache()
        assert not [name for name in sys.modules if name.startswith(("mlx", "lucid._gpu"))]
    """)
    assert done.returncode == 0, done.stderr


def test_without_the_extra_the_error_says_how_to_get_it():
    done = run_python("""
        import sys
        sys.modules["mlx"] = None
        import lucid, lucid.demo, lucid.torch as torch
        for call, kind in [
            (lambda: lucid.ones(1, device="gpu"), lucid.UnknownDeviceError),
            (lambda: lucid.nn.ReLU().to("gpu"), lucid.UnknownDeviceError),
            (lambda: torch.ones(1).to("mps"), lucid.UnknownDeviceError),
            (lambda: lucid.demo.main(["--device", "gpu"]), SystemExit),
        ]:
            try:
                call()
            except kind as error:
                print(error)
    """)
    assert done.stdout.count("pip install 'lucid-cpu[gpu]'") == 4, done.stderr
