"""Reading what `torch.save` wrote, without PyTorch: its zip format and the one before it."""

import io
import math
import re
import zipfile
import zlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from lucid._base.arrays import Array
from lucid.serialization._numpy_pickles import NUMPY_BUILDERS
from lucid.serialization._python_pickles import PYTHON_BUILDERS
from lucid.serialization._source import BFLOAT16, FormatError, Source, check_shape, read_values
from lucid.serialization._unpickler import Deferred, Name, Unpickler
from lucid.serialization._values import DTYPES

__all__ = ["read", "recognizes"]

# Turns the builders of what a pickle may name into others.
_Adapter = Callable[[dict[str, Any]], Mapping[str, Any]]

_ZIP_START = b"PK\x03\x04"
# The older format's magic number, as the binary protocols pickle it and as the first two do.
_OLD_START = re.compile(rb"(?s)\x80[\2-\5](\x95.{8})?\x8a\x0a|L119547037146038")
_TEXT_ID = re.compile(
    r"\('storage', <class 'torch\.([\w.]+)'>, '(\w+)', '[\w:]+', (\d+)(, None)?\)"
)

_STORAGE_CLASSES = {
    "BoolStorage": "bool",
    "ByteStorage": "uint8",
    "CharStorage": "int8",
    "ShortStorage": "int16",
    "IntStorage": "int32",
    "LongStorage": "int64",
    "HalfStorage": "float16",
    "BFloat16Storage": "bfloat16",
    "FloatStorage": "float32",
    "DoubleStorage": "float64",
    "ComplexFloatStorage": "complex64",
    "ComplexDoubleStorage": "complex128",
    "storage.UntypedStorage": "uint8",
}

# What a run's settings may name. No tensor of these dtypes can be read.
_CONSTANTS = """
    contiguous_format preserve_format channels_last channels_last_3d
    per_tensor_affine per_tensor_symmetric per_channel_affine per_channel_symmetric
    per_channel_affine_float_qparams qint8 qint32 quint8 quint4x2 quint2x4 complex32
    float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz float8_e8m0fnu float4_e2m1fn_x2
    Tensor nn.parameter.Parameter
    BoolTensor ByteTensor CharTensor ShortTensor IntTensor LongTensor
    HalfTensor BFloat16Tensor FloatTensor DoubleTensor
""".split()  # noqa: SIM905


class _ElementType(Name):
    """One of PyTorch's dtypes or storage classes. As a value it becomes the dtype's name."""

    def __init__(self, name: str) -> None:
        super().__init__(f"torch.{name}")
        self.dtype = BFLOAT16 if name == "bfloat16" else DTYPES[name]


class _Storage(Deferred):
    """The memory behind one or more tensors. Its values are read after the pickle."""

    def __init__(self, element: _ElementType, count: int) -> None:
        self.dtype = element.dtype
        (self.count,) = check_shape([count])
        self.values: Array | None = None

    def make(self) -> Any:
        return super().make() if self.values is None else self.values


class _View(Deferred):
    """A tensor: a strided view of a storage. Offset and strides count elements."""

    def __init__(
        self, source: Source, storage: Any, layout: tuple[Any, ...], marks: Any, element: Any = None
    ) -> None:
        if type(element) is Name:
            raise FormatError(f"it holds a tensor of the unsupported dtype {element.make()}")
        if type(storage) is not _Storage or not isinstance(element, _ElementType | None):
            raise FormatError("it holds a damaged tensor")
        self._source = source
        self._storage = storage
        self._element = element
        offset, shape, strides = layout
        (self._offset,) = check_shape([offset])
        self._shape, self._strides = check_shape(shape), check_shape(strides)
        self._marks = marks or {}

    def make(self) -> Array:
        values = self._storage.make()
        if self._element is not None:
            if self._element.dtype == BFLOAT16:
                raise FormatError("it holds a damaged tensor")
            values = values.view(self._element.dtype)
        count = math.prod(self._shape)
        if count == 0:
            return np.empty(self._shape, values.dtype)
        axes = list(zip(self._shape, self._strides, strict=True))
        span = 1 + sum((size - 1) * stride for size, stride in axes)
        if self._offset + span > len(values):
            raise FormatError("it holds a tensor that reaches outside its storage")
        strides = [stride * values.itemsize if size > 1 else 0 for size, stride in axes]
        array: Array = np.ndarray(self._shape, values.dtype, values[self._offset :], 0, strides)

        # An expanded view has elements that share memory, and PyTorch conjugates and negates by
        # marking a view. All these become arrays of their own.
        negate, conjugate = self._marks.get("neg"), self._marks.get("conj")
        if count > span or negate or conjugate:
            self._source.memory.spend(array.nbytes)
            array = array.copy()
            if negate:
                np.negative(array, out=array)
            if conjugate:
                np.conjugate(array, out=array)
        return array


def _device_name(kind: Any, index: Any = None) -> str:
    if type(kind) is not str or not isinstance(index, int | None):
        raise FormatError("it holds a damaged device")
    return kind if index is None else f"{kind}:{index}"


def _text(value: Any) -> str:
    if type(value) is not str:
        raise FormatError("it holds a damaged name")
    return value


def _storage(storages: dict[str, _Storage], persistent_id: Any) -> _Storage:
    # Protocol 0 has only the text that the id prints as.
    if type(persistent_id) is str and (found := _TEXT_ID.fullmatch(persistent_id)):
        element = _ElementType(_STORAGE_CLASSES[found[1]])
        persistent_id = "storage", element, found[2], None, int(found[3])
    kind, element, key, _device, count, *view = persistent_id
    if kind != "storage" or type(element) is not _ElementType or type(key) is not str:
        raise FormatError("it holds something other than tensors and plain values")
    if any(view):
        raise FormatError("it holds a view of a storage, which PyTorch 0.4 stopped writing")
    return storages.setdefault(key, _Storage(element, count))


class _Contents:
    """The main pickle of a file, and the storages that it refers to."""

    def __init__(self, source: Source, pickled: Source, adapt: _Adapter) -> None:
        def tensor(storage: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> _View:
            # The rest is requires_grad, hooks and perhaps the marks.
            return _View(source, storage, (offset, shape, strides), rest[2] if rest[2:] else None)

        def typed_tensor(storage: Any, offset: Any, shape: Any, strides: Any, *rest: Any) -> _View:
            marks = rest[3] if rest[3:] else None
            return _View(source, storage, (offset, shape, strides), marks, element=rest[2])

        def with_attributes(rebuild: Any, kind: Any, arguments: Any, attributes: Any) -> _View:
            if rebuild not in (tensor, typed_tensor) or len(arguments) > 16:
                raise FormatError("it holds a damaged tensor")
            return rebuild(*arguments)

        allowed = {
            **NUMPY_BUILDERS,
            **PYTHON_BUILDERS,
            **{f"torch.{name}": Name(f"torch.{name}") for name in _CONSTANTS},
            **{f"torch.{name}": _ElementType(name) for name in (*DTYPES, "bfloat16")},
            **{f"torch.{cls}": _ElementType(name) for cls, name in _STORAGE_CLASSES.items()},
            "torch._utils._rebuild_tensor": tensor,
            "torch._utils._rebuild_tensor_v2": tensor,
            "torch._utils._rebuild_tensor_v3": typed_tensor,
            "torch._utils._rebuild_parameter": lambda data, *_: data,
            "torch._utils._rebuild_parameter_with_state": lambda data, *_: data,
            "torch._utils._rebuild_device_tensor_from_numpy": lambda data, *_: data,
            "torch._utils._rebuild_device_tensor_from_cpu_tensor": lambda data, *_: data,
            "torch._tensor._rebuild_from_type": with_attributes,
            "torch._tensor._rebuild_from_type_v2": with_attributes,
            "torch.serialization._get_layout": _text,
            "torch.torch_version.TorchVersion": _text,
            "torch.Size": check_shape,
            "torch.device": _device_name,
        }
        self.storages: dict[str, _Storage] = {}
        self._unpickler = Unpickler(pickled, adapt(allowed), partial(_storage, self.storages))
        self._parsed = self._unpickler.parse()

    def finish(self) -> Any:
        """The saved object, once every storage has its values."""
        return self._unpickler.finish(self._parsed)


def _read_zip(source: Source, archive: zipfile.ZipFile, adapt: _Adapter) -> Any:
    names = [name for name in archive.namelist() if name.partition("/")[2] == "data.pkl"]
    if len(names) != 1:
        raise FormatError("it is a zip file, but not one that PyTorch saved")
    folder = names[0].removesuffix("data.pkl")

    def opened(name: str, size: int | None = None) -> Any:
        member = archive.getinfo(folder + name)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise FormatError(f"its part {name!r} is compressed in a way that PyTorch's are not")
        if size not in (None, member.file_size):
            raise FormatError(f"its part {name!r} should have {size} bytes, not {member.file_size}")
        source.memory.spend(member.file_size)
        if not member.CRC:
            del member.CRC  # PyTorch can be told to skip checksums; so can zipfile, like this.
        return archive.open(member)

    if folder + "byteorder" in archive.namelist():
        with opened("byteorder") as file:
            _check_little_endian(file.read(6) == b"little")
    with opened("data.pkl") as file:
        pickled = file.read(source.size + 1)
        if len(pickled) > source.size:
            raise FormatError("it claims far more values than a file of its size can hold")
    contents = _Contents(source, Source(source.path, io.BytesIO(pickled)), adapt)
    for key, storage in contents.storages.items():
        with opened(f"data/{key}", storage.count * storage.dtype.itemsize) as file:
            storage.values, _ = read_values(file, storage.dtype, storage.count)
    return contents.finish()


def _read_old(source: Source, adapt: _Adapter) -> Any:
    _magic, _version, system = (Unpickler(source, {}).load() for _ in range(3))
    _check_little_endian(system["little_endian"] is True)
    contents = _Contents(source, source, adapt)
    for key in Unpickler(source, {}).load():
        storage = contents.storages.get(key) if type(key) is str else None
        if storage is None or int.from_bytes(source.read(8), "little") != storage.count:
            raise FormatError("it is damaged: a storage has the wrong name or size")
        storage.values = source.read_values(storage.dtype, storage.count)
    return contents.finish()


def _check_little_endian(is_little: bool) -> None:
    if not is_little:
        raise FormatError("it was saved on a big-endian machine, which is not supported")


def recognizes(head: bytes) -> bool:
    """Whether a file that starts with these bytes looks like PyTorch's."""
    return head.startswith(_ZIP_START) or bool(_OLD_START.match(head))


def read(source: Source, adapt: _Adapter = dict) -> Any:
    """Read the saved object, with arrays for its tensors."""
    head = source.peek(16)
    if _OLD_START.match(head):
        return _read_old(source, adapt)
    if not head.startswith(_ZIP_START):
        raise FormatError("it is not a file that PyTorch saved")
    try:
        with zipfile.ZipFile(source.file) as archive:
            return _read_zip(source, archive, adapt)
    # zipfile seeks wherever a damaged directory points, and refuses odd flags with a RuntimeError.
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError) as error:
        raise FormatError(f"it is truncated or damaged ({error!s:.200})") from None
