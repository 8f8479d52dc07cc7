"""`SummaryWriter`, for numbers, histograms, pictures and text."""

import io
import os
import socket
import time
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

import lucid.torch as torch
from lucid._base.arrays import Array
from lucid.torch._errors import missing_from, refuse
from lucid.torch.utils.tensorboard._events import EventFile, message
from lucid.torch.utils.tensorboard.summary import hparams
from lucid.torch.vision.utils import make_grid

__all__ = ["SummaryWriter"]

_Step = int | None
_Time = float | None
# The key of field 2 as a 32-bit float, and the code of a tensor of strings.
_SIMPLE_VALUE, _STRINGS = b"\x15", 7


def _array(values: Any) -> Array:
    return values.numpy(force=True) if isinstance(values, torch.Tensor) else np.asarray(values)


def _scalar(value: Any) -> bytes:
    if (array := _array(value)).size != 1:
        raise AssertionError(f"a scalar must be one number, got shape {array.shape}")
    with np.errstate(over="ignore"):
        return _SIMPLE_VALUE + array.astype("<f4").tobytes()


def _histogram(values: Array, bins: Any) -> bytes:
    if not values.size:
        raise ValueError("a histogram needs values, got none")
    if isinstance(bins, str) and bins == "tensorflow":
        positive = 1e-12 * 1.1 ** np.arange(774)
        bins = np.concatenate([-positive[::-1], [0], positive])
    counts, edges = np.histogram(values, bins)
    used = np.flatnonzero(counts) if counts.any() else [0]
    # A bucket is known by its upper edge, so an empty one gives the first its lower edge.
    buckets = edges[used[0] : used[-1] + 2], np.append(0, counts[used[0] : used[-1] + 1])
    totals = values.min(), values.max(), values.size, values.sum(), values @ values
    fields: list[float | bytes] = [
        *map(float, totals),
        *[x.astype("<f8").tobytes() for x in buckets],
    ]
    return message(*enumerate(fields, 1))


def _picture(values: Array, dataformats: str) -> bytes:
    from PIL import Image

    if len(axes := dataformats.upper()) != values.ndim:
        raise AssertionError(f"a picture must have the axes {dataformats}, got {values.shape}")
    lacking = "".join([axis for axis in "NC" if axis not in axes])
    batch = np.einsum(f"{lacking}{axes}->NCHW", values[(None,) * len(lacking)])
    pixels = batch.astype(np.float32) * (1 if values.dtype == np.uint8 else 255)
    grid = make_grid(torch.from_numpy(pixels), padding=0).numpy().clip(0, 255).astype(np.uint8)
    Image.fromarray(grid.transpose(1, 2, 0)).save(png := io.BytesIO(), "PNG")
    channels, height, width = grid.shape
    return message((1, height), (2, width), (3, channels), (4, png.getvalue()))


class SummaryWriter:
    """Writes to `log_dir`, by default a new folder under "runs". Nothing is held back."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: int = 120,
        filename_suffix: str = "",
    ) -> None:
        refuse("SummaryWriter", purge_step=purge_step is not None)
        name = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir, self.filename_suffix = log_dir or os.path.join("runs", name), filename_suffix
        self._files: dict[str, EventFile] = {}
        self._file()

    def _file(self, subfolder: str = "") -> EventFile:
        if subfolder not in self._files:
            folder = os.path.join(self.log_dir, subfolder)
            self._files[subfolder] = EventFile(folder, self.filename_suffix)
        return self._files[subfolder]

    _get_file_writer = _file  # Training frameworks write hyperparameters through it.

    def get_logdir(self) -> str | os.PathLike[str]:
        """Return the folder."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log a number."""
        refuse("add_scalar", double_precision=new_style and double_precision)
        self._file().add(tag, _scalar(scalar_value), global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: _Step = None,
        walltime: _Time = None,
    ) -> None:
        """Log numbers for one chart, each as a run of its own."""
        for tag, value in tag_scalar_dict.items():
            file = self._file(f"{main_tag.replace('/', '_')}_{tag}")
            file.add(main_tag, _scalar(value), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: _Step = None,
        bins: Any = "tensorflow",
        walltime: _Time = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a histogram. By default each bin is a tenth wider than the one nearer to zero."""
        refuse("add_histogram", max_bins=max_bins is not None)
        content = message((5, _histogram(_array(values).astype(float).ravel(), bins)))
        self._file().add(tag, content, global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log a picture of bytes, or of floats from 0 to 1. This needs Pillow."""
        content = message((4, _picture(_array(img_tensor), dataformats)))
        self._file().add(tag, content, global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: _Step = None,
        walltime: _Time = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of pictures, in rows of eight."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_text(
        self, tag: str, text_string: str, global_step: _Step = None, walltime: _Time = None
    ) -> None:
        """Log Markdown."""
        shape, plugin = message((2, message((1, 1)))), message((1, message((1, "text"))))
        content = message((8, message((1, _STRINGS), (2, shape), (8, text_string))), (9, plugin))
        self._file().add(f"{tag}/text_summary", content, global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: object = None,
        run_name: str | None = None,
        global_step: _Step = None,
    ) -> None:
        """Log a run's settings and its results, in a folder of their own."""
        summaries = hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        results = {name: _scalar(value) for name, value in metric_dict.items()}
        file = self._file(run_name or str(time.time()))
        for summary in (*summaries, *results.items()):
            file.add_summary(summary, global_step)

    def flush(self) -> None:
        """Do nothing: all is written already."""

    close = flush

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __getattr__(self, name: str) -> Any:
        return missing_from("SummaryWriter")(name)
