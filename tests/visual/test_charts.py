import re

import pytest

import lucid
from lucid import nn
from lucid.visual import build_module_mermaid_chart, build_tensor_mermaid_chart
from tests.support import leaf


def labels(chart):
    """Each node's and group's lines, by identifier."""
    found = re.findall(r'\b([ng]\d+)[\[(]+"([^"]*)"', chart)
    return {name: label.replace("<b></b>", "").split("<br/>") for name, label in found}


def arrows(chart):
    names = labels(chart)
    return sorted(f"{names[a][0]}>{names[b][0]}" for a, b in re.findall(r"(\w+) --> (\w+)", chart))


class Wired(nn.Module):
    def __init__(self, wiring, **parts):
        super().__init__()
        self.wiring = wiring
        for name, part in parts.items():
            self.add_module(name, part)

    def forward(self, *args, **kwargs):
        return self.wiring(self, *args, **kwargs)


def added_in_place(self, x):
    out = self.f(x)
    out += x
    return out


@pytest.mark.parametrize("branch", [nn.Linear(2, 2), nn.Dropout(), nn.Identity()], ids=repr)
def test_a_residual_has_both_its_paths(branch):
    chart = build_module_mermaid_chart(Wired(lambda m, x: m.f(x) + x, f=branch), (1, 2))
    assert arrows(chart) == ["add>output", "f>add", "input>add", "input>f"]


def test_in_place_ops_are_followed_and_spare_the_callers_input():
    chart = build_module_mermaid_chart(Wired(added_in_place, f=nn.Tanh()), (1, 2))
    assert arrows(chart) == ["add>output", "f>add", "input>add", "input>f"]
    x = lucid.ones(2)
    build_module_mermaid_chart(Wired(added_in_place, f=nn.Identity()), inputs=x)
    assert x.tolist() == [1, 1]


def test_reshapes_and_numpy_keep_a_path_whole():
    outside = Wired(lambda m, x: lucid.tensor(x.data * 2))
    model = Wired(lambda m, x: m.g(m.f(x).reshape(2, 1)), f=outside, g=nn.ReLU())
    assert arrows(build_module_mermaid_chart(model, (1, 2))) == ["f>g", "g>output", "input>f"]


def test_several_inputs_and_outputs():
    model, x = Wired(lambda m, a, b: (m.f(b), a), f=nn.ReLU()), lucid.ones(2)
    for given in {"input_shape": [(2,), (3,)]}, {"inputs": [x, x]}, {"inputs": {"a": x, "b": x}}:
        chart = build_module_mermaid_chart(model, **given)
        assert arrows(chart) == ["f>output 0", "input 0>output 1", "input 1>f"]


def test_depth_shapes_and_parameters():
    model = nn.Sequential({"a": nn.Sequential({"b": nn.Linear(2, 400)})})

    def middle(depth, **options):
        chart = build_module_mermaid_chart(model, (1, 2), depth=depth, **options)
        return list(labels(chart).values())[1:-1]

    assert middle(0) == [["Sequential"]]
    assert middle(1, show_params=True) == [["a", "Sequential", "1,200 parameters"]]
    assert middle(2, show_shapes=True) == [["a (Sequential)"], ["b", "Linear", "(1, 400)"]]


@pytest.mark.parametrize("depth", [1, 2])
def test_a_chain_of_like_modules_is_drawn_once(depth):
    blocks = [Wired(lambda m, x: m.f(x) + x, f=nn.Linear(2, 2)) for _ in range(3)]
    model = nn.Sequential(*blocks, nn.Linear(2, 3))
    chart = build_module_mermaid_chart(model, (1, 2), depth=depth, show_params=True)
    assert re.search("0 … 2.*Wired × 3.*18 parameters", chart)
    inside = (
        ["0 … 2>3", "input>0 … 2"] if depth == 1 else ["add>3", "f>add", "input>add", "input>f"]
    )
    assert arrows(chart) == sorted(["3>output", *inside])
    whole = build_module_mermaid_chart(model, (1, 2), depth=depth, collapse_repeats=False)
    assert whole.count("Wired") == 3


@pytest.mark.parametrize(
    "wiring", [lambda m, x: (m.f(x), m.g(x)), lambda m, x: m.g(h := m.f(x)) * h]
)
def test_like_modules_stay_apart_unless_they_are_a_plain_chain(wiring):
    model = Wired(wiring, f=nn.Linear(2, 2), g=nn.Linear(2, 2))
    assert build_module_mermaid_chart(model, (1, 2)).count("Linear") == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "got neither"),
        ({"input_shape": (1,), "inputs": lucid.ones(1)}, "got both"),
        ({"input_shape": (1,), "direction": "up"}, "direction"),
        ({"input_shape": (1,), "depth": -1}, "depth"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        build_module_mermaid_chart(nn.ReLU(), **options)


def test_names_are_escaped_without_loss():
    name = "".join(map(chr, range(32, 127))).replace(".", "") + "é\n"
    chart = build_module_mermaid_chart(nn.Sequential({name: nn.ReLU()}), (1,))
    written = list(labels(chart).values())[1][0]
    assert re.fullmatch(r"(#\d+;|[\w ,()])+", written)
    assert re.sub(r"#(\d+);", lambda code: chr(int(code[1])), written) == name[:-1] + "\\n"


def test_tensor_chart_has_each_node_once_and_spares_the_graph():
    x, weight = leaf([1.0, 2.0]), nn.Parameter([3.0, 4.0])
    hidden = x * weight
    loss = (hidden + hidden.exp()).sum()
    chart = build_tensor_mermaid_chart(loss, horizontal=True, title="Loss")
    assert chart.startswith("flowchart LR")
    assert arrows(chart) == [
        *("Parameter>multiply", "Tensor>multiply", "add>sum"),
        *("exp>add", "multiply>add", "multiply>exp"),
    ]
    for label in ["Loss"], ["Tensor", "(2,) float64"], ["sum", "()"]:
        assert label in labels(chart).values()
    loss.backward()
    assert x.grad is not None


def test_tensor_chart_of_a_constant_and_of_a_deep_graph():
    chart = build_tensor_mermaid_chart(lucid.ones(2))
    assert list(labels(chart).values()) == [["Tensor", "(2,) float32"]]
    x = leaf([1.0])
    for _ in range(3000):
        x = -x
    assert len(arrows(build_tensor_mermaid_chart(x))) == 3000
