"""What `torch.save` writes: a zip archive with one pickle, and an entry for each storage that it names."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.checkpoint.read.pickles import MOST_BYTES, Call, Global, Pickle
from isomorph.formats.checkpoint.read.tree import Contents, dtype_named
from isomorph.formats.containers.archive import Archive
from isomorph.formats.containers.file import element_count
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.programs.named.values import Encoded
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.scratch import Bytes

_STORAGES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16", "Bool": "bool"},
    **{
        "Long": "int64",
        "Int": "int32",
        "Short": "int16",
        "Char": "int8",
        "Byte": "uint8",
        "Untyped": "uint8",
    },
    **{"ComplexDouble": "complex128", "ComplexFloat": "complex64"},
    **{"QInt8": "int8", "QUInt8": "uint8", "QInt32": "int32"},
}
# The dtypes that have no class of storage. NumPy lacks some: for those, the size of an element.
_NEWER = {"uint16", "uint32", "uint64", "float8_e8m0fnu"}
_NEWER |= {f"float8_{each}" for each in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")}
_RAW = {
    "complex32": 4,
    "float4_e2m1fn_x2": 1,
    "bits16": 2,
    "bits8": 1,
    "bits1x8": 1,
    "bits2x4": 1,
    "bits4x2": 1,
}


class Storage(NamedTuple):
    """An entry of the archive that the pickle names. It is not touched unless a tensor needs it."""

    archive: Archive
    entry: str
    kind: str  # "Float", for `torch.FloatStorage`.
    length: int

    def elements(self) -> Any:
        if self.kind not in _STORAGES:
            raise cannot_decide(f"a storage of the class {self.kind[:80]}Storage")
        data, dtype = self.archive.content(self.entry), dtype_named(_STORAGES[self.kind])
        if len(data) != (size := self.length * dtype.itemsize):
            raise ModelError(f"{self.entry} has {len(data):,} bytes, and the pickle says {size:,}")
        return data.view(dtype)


def read_pytorch(archive: Archive, folder: str) -> Contents:
    """`folder` is the one in the archive that holds all, with its slash."""
    names = {name.lower() for name in archive.entries}
    if len(names) < len(archive.entries):  # PyTorch finds an entry whatever its case.
        raise ModelError("the archive holds two entries whose names differ only in case")
    if f"{folder}constants.pkl" in archive.entries:
        raise ModelError(
            "this is a TorchScript file, which Isomorph does not read: save its state_dict() with "
            "torch.save, or export it to ONNX"
        )
    if f"{folder}byteorder" in archive.entries and archive.read(f"{folder}byteorder", 8) != b"little":
        raise cannot_decide("its tensors are not little-endian")
    data = archive.read(f"{folder}data.pkl", MOST_BYTES + 1)
    return Contents(Pickle(data, partial(_storage, archive, folder)).run(), {})


def _storage(archive: Archive, folder: str, identity: Any) -> Storage:
    match identity:
        case (
            "storage",
            Global("torch" | "torch.storage" | "torch.cuda", name),
            str(key),
            str(),
            int(length),
        ):
            if name.endswith("Storage") and 0 <= length < 1 << 63:
                return Storage(archive, f"{folder}data/{key}", name.removesuffix("Storage"), length)
    raise cannot_decide("the pickle refers to something other than a storage")


def tensor_of(layout: tuple[Any, ...], dtype: Global | None = None, bits: Any = None) -> Any:
    """The tensor that a storage, an offset, a shape and strides describe, with its lazy `bits` applied."""
    match layout:
        case (Storage() as storage, int(offset), [*shape], [*strides]) if len(shape) == len(strides):
            count = element_count(shape)
        case _:
            raise ModelError("a tensor needs a storage, an offset, a shape and as many strides")
    if not all(type(each) is int and 0 <= each < 1 << 63 for each in (offset, *strides)):
        raise ModelError("its offset or a stride is negative, too large or no integer")
    data, name = storage.elements(), dtype.name if dtype else ""
    if dtype and (dtype.module != "torch" or name not in {*_NEWER, *_RAW, *_STORAGES.values()}):
        raise cannot_decide(f"unknown dtype {str(dtype)[:80]}")
    element = np.dtype(f"V{_RAW[name]}") if name in _RAW else dtype_named(name) if name else data.dtype
    width = element.itemsize
    steps = [step * width * (size > 1 and count > 0) for size, step in zip(shape, strides, strict=True)]
    end = (offset + 1) * width + sum((size - 1) * step for size, step in zip(shape, steps, strict=True))
    if count and end > data.nbytes:
        raise ModelError(f"it would end at byte {end:,} of {storage.entry}, which has {data.nbytes:,}")
    storage.archive.spend(count * width)
    array = np.ndarray(shape, element, data.view(np.uint8), offset * width * (count > 0), steps)
    if operations := _lazy_operations(bits):
        if element.kind not in "fci" and element.name != "bfloat16":
            raise cannot_decide(f"a lazy conjugation or negation of {name or element}")
        return _copied(storage.archive, array, operations)
    if name not in _RAW:
        return array
    return raw_tensor(
        name, array.shape, array if array.flags.c_contiguous else _copied(storage.archive, array)
    )


def raw_tensor(dtype: str, shape: tuple[int, ...], elements: Any) -> Encoded:
    """For a dtype that NumPy lacks. Pairs of 4-bit floats are counted singly, as safetensors does."""
    data = elements.reshape(-1).view(np.uint8)
    if dtype == "float4_e2m1fn_x2" and shape:
        return Encoded("f4_e2m1fn", (*shape[:-1], 2 * shape[-1]), data)
    return Encoded(dtype, shape, data)


def is_known_dtype(name: str) -> bool:
    """Whether NumPy or ml_dtypes has this dtype of PyTorch."""
    return name in _NEWER or name in _STORAGES.values()


def _lazy_operations(bits: Any) -> list[Any]:
    if bits is None:
        return []
    operations = {"conj": np.conjugate, "neg": np.negative}
    if type(bits) is not Call or bits.name != "builtins.dict":
        raise ModelError("its metadata is not a dict")
    if any(type(key) is not str or key not in operations or value is not True for key, value in bits.entries):
        raise cannot_decide("it has metadata other than the conjugate and negation bits")
    return [operations[key] for key in dict(bits.entries)]


def _copied(archive: Archive, array: Any, operations: Any = ()) -> Any:
    def blocks() -> Iterator[Bytes]:
        for index in block_indices(array.shape, array.itemsize):
            block = np.ascontiguousarray(array[index])
            for operation in operations:
                block = operation(block)
            yield block.reshape(-1).view(np.uint8)

    copy = np.ndarray(array.shape, array.dtype, archive.scratch.keep(array.nbytes, blocks))
    copy.flags.writeable = False
    return copy
