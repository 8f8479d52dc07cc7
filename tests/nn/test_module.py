import copy
import pickle
from collections import OrderedDict

import numpy as np
import pytest

import lucid
from lucid import nn
from tests.support import assert_close, noise


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Linear(2, 2)
        self.scale = nn.Parameter(np.float32([2]))
        self.second = nn.Linear(2, 2, bias=False)
        self.second.weight = self.first.weight
        self.register_buffer("count", np.int64([0]))
        self.register_buffer("table", np.float32([1, 2]), persistent=False)
        self.again = self.first

    def forward(self, x):
        return self.second(self.first(x)) * self.scale


def names(pairs):
    return [name for name, _ in pairs]


def test_members_are_listed_once_own_first():
    model = nn.Sequential(Block())
    block = model[0]
    assert names(model.named_parameters()) == ["0.scale", "0.first.weight", "0.first.bias"]
    assert names(block.named_parameters("net", recurse=False)) == ["net.scale"]
    assert names(model.named_buffers()) == ["0.count", "0.table"]
    assert names(model.named_modules()) == ["", "0", "0.first", "0.second"]
    assert names(block.named_children()) == ["first", "second"]
    assert list(model.modules()) == [model, block, block.first, block.second]
    assert list(block.children()) == [block.first, block.second]
    assert [id(b) for b in model.buffers()] == [id(block.count), id(block.table)]
    assert list(model.buffers(recurse=False)) == []
    assert (model.parameter_size, block.count_parameters(recurse=False)) == (7, 1)


def test_get_submodule():
    model = nn.Sequential(Block())
    assert model.get_submodule("0.second") is model[0].second
    assert model.get_submodule("") is model
    with pytest.raises(AttributeError, match=r"'0\.scale'.*Block has no child 'scale'"):
        model.get_submodule("0.scale")


def test_assignment_replaces_moves_and_removes_members():
    block = Block()
    block.first = nn.Linear(2, 1, bias=False)
    assert names(block.named_children()) == ["first", "second", "again"]
    block.scale = nn.Buffer([3.0])
    block.second = None
    block.again = abs
    del block.count
    assert list(block.state_dict()) == ["scale", "first.weight"]
    assert block.second is None and not hasattr(block, "count")


def test_buffer_stays_a_buffer_when_a_tensor_or_array_is_assigned():
    block = Block()
    block.count = block.count + 1
    block.table = np.float32([5, 6])
    assert type(block.count) is type(block.table) is nn.Buffer
    assert block.state_dict()["count"].tolist() == [1]
    assert "table" not in block.state_dict()


def test_parameter_cannot_turn_into_a_plain_tensor_by_accident():
    block = Block()
    with pytest.raises(TypeError, match="scale must be a Parameter or None, got Tensor"):
        block.scale = block.scale * 2
    assert type(block.scale) is nn.Parameter


def test_setattr_raw_keeps_a_value_out_of_the_module():
    block, teacher = Block(), nn.Linear(1, 1)
    block.setattr_raw("teacher", teacher)
    block.setattr_raw("scale", 2.0)
    assert block.teacher is teacher
    assert names(block.named_parameters()) == ["first.weight", "first.bias"]


def test_property_setter_receives_a_module():
    class WithHead(nn.Module):
        head = property(lambda self: self.fc, lambda self, value: setattr(self, "fc", value))

    model = WithHead()
    model.head = nn.Linear(1, 1, bias=False)
    assert list(model.state_dict()) == ["fc.weight"]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda m: m.add_module("child", abs), TypeError),
        (lambda m: m.add_module("a.b", nn.Module()), ValueError),
        (lambda m: m.add_module("train", nn.Module()), ValueError),
        (lambda m: m.register_parameter("p", lucid.Tensor([1.0])), TypeError),
        (lambda m: m.register_parameter(0, None), TypeError),
        (lambda m: m.register_buffer("", [1.0]), ValueError),
        (lambda m: m.train("eval"), TypeError),
        (lambda m: m.to(np.int32), TypeError),
        (lambda m: m(1), NotImplementedError),
    ],
)
def test_bad_call_is_refused(call, error):
    module = nn.Module()
    with pytest.raises(error):
        call(module)
    assert not module.state_dict() and module.training


@pytest.mark.parametrize(
    "use",
    [
        lambda m: setattr(m, "fc", nn.Linear(1, 1)),
        lambda m: setattr(m, "w", nn.Parameter([1.0])),
        lambda m: m.register_buffer("b", [1.0]),
        lambda m: m.register_forward_hook(print),
        lambda m: list(m.parameters()),
        lambda m: m.state_dict(),
        lambda m: m(),
    ],
)
def test_forgetting_super_init_is_explained(use):
    class Forgetful(nn.Module):
        def __init__(self):
            self.size = 3

    with pytest.raises(AttributeError, match=r"Forgetful.__init__ must call super\(\).__init__"):
        use(Forgetful())


def test_both_of_two_module_bases_keep_their_members():
    class Both(Block, nn.ModuleDict):
        def __init__(self):
            Block.__init__(self)
            nn.ModuleDict.__init__(self, {"extra": nn.Linear(1, 1)})

    assert Both().parameter_size == 9


def test_train_and_eval_reach_every_descendant_through_overrides():
    class AlwaysEvaluating(nn.Module):
        def train(self, mode=True):
            return super().train(False)

    model = nn.Sequential(Block(), AlwaysEvaluating())
    assert not any(module.training for module in model.eval().modules())
    assert [module.training for module in model.train().modules()] == [True] * 4 + [False]


def test_apply_visits_the_parent_first_and_sees_what_it_adds():
    model, seen = nn.Sequential(nn.Linear(1, 1)), []

    def visit(module):
        seen.append(type(module))
        if module is model:
            model.append(nn.Module())

    assert model.apply(visit) is model
    assert seen == [nn.Sequential, nn.Linear, nn.Module]


def test_freezing_and_zero_grad():
    block, x = Block(), lucid.Tensor(noise(0, 3, 2))
    assert not block.requires_grad_(False)(x).requires_grad
    block.first.requires_grad_()
    block(x).backward()
    assert block.scale.grad is None and block.first.bias.grad.any()
    block.zero_grad(set_to_none=False)
    assert block.scale.grad is None and block.first.bias.grad.tolist() == [0, 0]
    block.zero_grad()
    assert all(p.grad is None for p in block.parameters())


def test_to_converts_floats_in_place_and_training_goes_on():
    block, x = Block(), lucid.Tensor(noise(0, 3, 2))
    weight = block.first.weight
    block(x).backward()
    once = weight.grad.copy()
    assert block.to(lucid.Float64).to("cpu") is block
    assert block.second.weight is weight
    assert weight.data.dtype == weight.grad.dtype == block.table.data.dtype == np.float64
    assert block.count.data.dtype == np.int64
    block(x).backward()
    assert_close(weight.grad, 2 * once, 1e-6)
    assert block.to(dtype="float16").scale.data.dtype == np.float16
    with pytest.raises(lucid.UnknownDeviceError):
        block.to("tpu")


def test_parameter_made_under_no_grad_requires_a_gradient():
    with lucid.no_grad():
        assert nn.Linear(1, 1).weight.requires_grad
    assert not nn.Parameter([1.0], requires_grad=False).requires_grad


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_copy_keeps_ties_and_frozen_flags_and_trains_alone(clone):
    block, x = Block().eval(), lucid.Tensor(noise(0, 3, 2))
    block.scale.requires_grad = False
    with lucid.no_grad():
        twin = clone(block)
    assert twin.second.weight is twin.first.weight is list(twin.parameters())[1]
    assert twin.again is twin.first and not twin.training
    assert [(type(p), p.requires_grad) for p in twin.parameters()] == [
        (nn.Parameter, trained) for trained in (False, True, True)
    ]
    assert list(twin.state_dict()) == list(block.state_dict())
    assert not np.shares_memory(twin.first.weight.data, block.first.weight.data)
    twin(x).backward()
    assert block.first.weight.grad is None
    block(x).backward()
    assert_close(twin.first.weight.grad, block.first.weight.grad)


def test_shallow_copy_shares_members_but_not_the_list_of_them():
    block = Block()
    twin = copy.copy(block)
    twin.extra = nn.Parameter([1.0])
    assert twin.first is block.first
    assert (twin.parameter_size, block.parameter_size) == (8, 7)


def test_repr_nests_and_auto_repr_shows_attributes():
    @nn.auto_repr("rate", "mode")
    class Noise(nn.Module):
        rate, mode = 0.5, "soft"

    model = nn.Sequential(OrderedDict(noise=Noise(), rest=nn.ModuleList([nn.Module()])))
    assert repr(model).splitlines() == [
        "Sequential(",
        "  (noise): Noise(rate=0.5, mode='soft')",
        "  (rest): ModuleList(",
        "    (0): Module()",
        "  )",
        ")",
    ]
    with pytest.raises(TypeError, match="attr_names must be strings"):
        nn.auto_repr(Noise)
    with pytest.raises(TypeError, match="subclass of Module"):
        nn.auto_repr("a")(int)


def test_a_tensor_assigned_to_a_parameters_data_or_grad_gives_its_array():
    layer = nn.Linear(2, 1, bias=False)
    layer.weight.data = lucid.tensor([[1.0, 2.0]])
    layer.weight.grad = 10 * layer.weight
    lucid.optim.SGD(layer, lr=0.5).step()
    assert type(layer.weight.data) is type(layer.weight.grad) is np.ndarray
    assert layer(lucid.ones(1, 2)).item() == -12
    buffer = nn.Buffer([0.0])
    buffer.data = lucid.ones(1)
    assert type(buffer.data) is np.ndarray and buffer.item() == 1
