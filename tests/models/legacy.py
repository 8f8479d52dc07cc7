"""The keys and shapes of lucid-dl's state dicts, and values to put in them."""

import functools
import json
import lzma
import math
import zlib
from pathlib import Path

import numpy as np

from tests.support import noise


@functools.cache
def legacy_shapes():
    """The keys and shapes that lucid-dl 2.12 saves for each factory, with default arguments."""
    packed = Path(__file__).with_name("lucid_dl_keys.json.xz").read_bytes()
    return json.loads(lzma.decompress(packed))


def filled(shapes):
    """A state dict whose values depend only on their keys and shapes, and keep a signal alive."""
    state = {}
    for key, shape in shapes:
        values = noise(zlib.crc32(key.encode()), min(math.prod(shape), 10007), dtype="float32")
        if key.endswith(("gamma", "beta")):
            values /= 2
        elif len(shape) > 1:
            values *= math.sqrt(4 / math.prod(shape[1:]))
        elif key.endswith(("running_var", "weight")):
            values = 1 + values / 4
        else:
            values /= 16
        state[key] = np.resize(values, shape)
    return state
