"""What TensorBoard reads from the logs of `lucid.torch` and of PyTorch."""

import importlib
import io

import numpy as np
import pytest

from tests.parity.test_torch_optim import in_both
from tests.parity.test_torch_tools import noise

reader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
Image = pytest.importorskip("PIL.Image")


def test_logs(tmp_path):
    def program(t):
        folder, x = tmp_path / t.__name__, noise(t, 10, 1, 3, 4).requires_grad_()
        with importlib.import_module(f"{t.__name__}.utils.tensorboard").SummaryWriter(
            folder
        ) as log:
            for step, loss in enumerate([0.5, x.sum(), np.float32(3)]):
                log.add_scalar("loss", loss, 200 * step, 1.5)
            log.add_scalars("by/part", {"train": 1, "test": 2}, 7, 2.5)
            log.add_histogram("x", x - 0.2, 3, walltime=1)
            log.add_image("picture", x[:3, 0])
            log.add_image("picture", (x[0, 0] * 255).byte(), 1, dataformats="HW")
            log.add_images("picture", x, 2)
            log.add_text("note", "é" * 100)
        whole, part = (reader.EventAccumulator(str(folder / name)) for name in ("", "by_part_test"))
        whole.Reload(), part.Reload()
        scalars = [vars(each) for each in whole.Scalars("loss") + part.Scalars("by/part")]
        files = [io.BytesIO(each.encoded_image_string) for each in whole.Images("picture")]
        text = list(whole.Tensors("note/text_summary")[0].tensor_proto.string_val)
        histogram = vars(whole.Histograms("x")[0].histogram_value)
        return scalars, [np.array(Image.open(file)) for file in files], text, histogram

    in_both(program)


def test_hyperparameters(tmp_path):
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    def program(t):
        folder = tmp_path / t.__name__
        with importlib.import_module(f"{t.__name__}.utils.tensorboard").SummaryWriter(
            folder
        ) as log:
            log.add_hparams({"depth": 3, "name": "a", "bias": True}, {"loss": 0.5}, run_name="one")
        events = reader.EventAccumulator(str(folder / "one")).Reload()
        parts = events.PluginTagToContent("hparams")
        whole = HParamsPluginData.FromString(parts["_hparams_/experiment"]).experiment
        start = HParamsPluginData.FromString(parts["_hparams_/session_start_info"])
        values = sorted(map(str, start.session_start_info.hparams.items()))
        names = [each.name for each in whole.hparam_infos], whole.metric_infos[0].name.tag
        return sorted(parts), values, names, events.Scalars("loss")[0].value

    in_both(program)
