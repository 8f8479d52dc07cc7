import pytest

from bench.library import noise


@pytest.mark.row("100 modules that do nothing", target=1.0)
@pytest.mark.parametrize("hooks", ["no hooks", "forward hooks"])
def test_call(lib, measure, hooks):
    model = lib.nn.Sequential(*(lib.nn.Identity() for _ in range(100)))
    if hooks == "forward hooks":
        for module in model:
            module.register_forward_hook(lambda module, args, output: None)
    x = lib.tensor(noise(0, 4))
    measure(lambda: model(x))
