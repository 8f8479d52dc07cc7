"""Each op of the tables and each classifier freezes, and is saved right or refused."""

import re

import numpy as np
import pytest

import lucid
from lucid import nn
from lucid._capture.recorder import CaptureError
from lucid.deploy import freeze, load
from tests.composed.calls import EVERY_ROW
from tests.deploy.cases import assert_same, values
from tests.models.zoo import MEMBERS
from tests.support import noise

REFUSALS = re.compile("reads the values|changes the model's state")
# Random draws, and ops that only gradients use.
UNSAVED = re.compile(r"has no op for (random_|\w+_(factors|grad|variate)|(uniform|result|tied) )")


def trials():
    rows = [row for row in EVERY_ROW if not row.name.startswith("slopes")]
    for number, row in enumerate(rows):
        yield pytest.param(row, id=row.name, marks=[pytest.mark.slow] * bool(number % 5))


def inputs_for(row, shapes, seed):
    arrays = [np.asarray(row.domain(noise(seed + i, *shape))) for i, shape in enumerate(shapes)]
    return [lucid.tensor(array.astype(np.float32)) for array in arrays]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("row", list(trials()))
def test_an_op_is_right_or_refused(tmp_path, row):
    for shapes in row.shapes:
        try:
            frozen = freeze(row.function, *inputs_for(row, shapes, 1))
        except CaptureError as error:
            assert REFUSALS.search(str(error)), error
            continue
        try:
            loaded = load(frozen.save(tmp_path / "model.safetensors"))
        except ValueError as error:
            assert UNSAVED.search(str(error)), error
            continue
        given = inputs_for(row, shapes, 50)
        lucid.random.seed(0)
        assert_same(loaded(*given), row.function(*given), 1e-4)


CLASSIFIERS = [*MEMBERS][: [*MEMBERS].index("BERT")]


@pytest.mark.parametrize(
    "name", [pytest.param(x, marks=[pytest.mark.slow] * (x != "ResNet")) for x in CLASSIFIERS]
)
def test_classifiers(tmp_path, name):
    model, (_, *image) = MEMBERS[name].build(), MEMBERS[name].inputs[0]
    for module in model.modules():
        if isinstance(module, nn.BatchNorm2d):
            module.momentum = 1.0
    with lucid.no_grad():  # So that the signal neither dies nor grows on its way.
        model(values(8, *image))
    loaded = load(freeze(model, values(1, *image)).save(tmp_path / "model.safetensors"))
    assert_same(loaded(values(3, *image)), model.eval()(values(3, *image)), 1e-3)
