"""What `torch.save` writes: a zip archive with one pickle, and an entry for each storage that it names."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.checkpoint.read.pickles import Global, Pickles, Reduce
from isomorph.formats.checkpoint.read.tree import Contents
from isomorph.formats.containers.archive import Archive, Entries
from isomorph.formats.containers.pytorch import enter_folder, strided
from isomorph.formats.containers.tensors import DTYPES, dtype_named
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.programs.named.values import Encoded
from isomorph.structure.tensors.content import block_indices
from isomorph.structure.tensors.scratch import Bytes

_STORAGES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16", "Bool": "bool"},
    **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8"},
    **{"Byte": "uint8", "Untyped": "uint8"},
    **{"ComplexDouble": "complex128", "ComplexFloat": "complex64"},
    **{"QInt8": "int8", "QUInt8": "uint8", "QInt32": "int32"},
}
# The dtypes that NumPy lacks, and the size of an element.
_RAW = {"complex32": 4, "bits16": 2}
_RAW |= dict.fromkeys(("float4_e2m1fn_x2", "bits8", "bits1x8", "bits2x4", "bits4x2"), 1)


class Storage(NamedTuple):
    """An entry of the archive that the pickle names. It is not touched unless a tensor needs it."""

    archive: Entries
    entry: str
    kind: str  # "Float", for `torch.FloatStorage`.
    length: int
    part: slice = slice(None)

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.kind not in _STORAGES:
            raise cannot_decide(f"a storage of the class {self.kind[:80]}Storage")
        return dtype_named(_STORAGES[self.kind])

    def elements(self) -> Any:
        dtype = self.dtype
        if (found := self.archive.size(self.entry)) != (size := self.length * dtype.itemsize):
            raise ModelError(f"{self.entry} has {found:,} bytes, and the pickle says {size:,}")
        return self.archive.content(self.entry).view(dtype)[self.part]


def read_pytorch(archive: Archive) -> Contents:
    enter_folder(archive)
    if "constants.pkl" in archive.entries:
        raise ModelError(
            "this is a TorchScript file, which Isomorph does not read: save its state_dict() with "
            "torch.save, or export it to ONNX"
        )
    return Contents(Pickles(partial(storage_named, archive)).read_entry(archive, "data.pkl"), {})


def storage_named(archive: Entries, identity: Any) -> Storage:
    """The storage for a persistent id. The device that it was on does not count."""
    match identity:
        case (
            "storage",
            Global("torch" | "torch.storage" | "torch.cuda", name),
            str(key),
            str(),
            int(length),
        ):
            if name.endswith("Storage") and 0 <= length < 1 << 63:
                return Storage(archive, f"data/{key}", name.removesuffix("Storage"), length)
    raise cannot_decide("the pickle refers to something other than a storage")


def tensor_of(layout: tuple[Any, ...], dtype: Global | None = None, bits: Any = None) -> Any:
    """The tensor that a storage, an offset, a shape and strides describe, with its lazy `bits` applied."""
    match layout:
        case (Storage() as storage, int(offset), [*shape], [*strides]) if len(shape) == len(strides):
            data, name = storage.elements(), dtype.name if dtype else ""
        case _:
            raise ModelError("a tensor needs a storage, an offset, a shape and as many strides")
    if dtype and (dtype.module != "torch" or name not in {*DTYPES, *_RAW}):
        raise cannot_decide(f"unknown dtype {str(dtype)[:80]}")
    element = np.dtype(f"V{_RAW[name]}") if name in _RAW else dtype_named(name) if name else data.dtype
    array = strided(data.view(np.uint8), storage.entry, element, shape, strides, offset)
    storage.archive.spend(array.nbytes)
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


def _lazy_operations(bits: Any) -> list[Any]:
    if bits is None:
        return []
    operations = {"conj": np.conjugate, "neg": np.negative}
    if type(bits) is not Reduce or bits.name != "builtins.dict":
        raise ModelError("its metadata is not a dict")
    if any(type(key) is not str or key not in operations or value is not True for key, value in bits.entries):
        raise cannot_decide("it has metadata other than the conjugate and negation bits")
    return [operations[key] for key in dict(bits.entries)]


def _copied(archive: Entries, array: Any, operations: Any = ()) -> Any:
    def blocks() -> Iterator[Bytes]:
        for index in block_indices(array.shape, array.itemsize):
            block = np.ascontiguousarray(array[index])
            for operation in operations:
                block = operation(block)
            yield block.reshape(-1).view(np.uint8)

    copy = np.ndarray(array.shape, array.dtype, archive.scratch.keep(array.nbytes, blocks))
    copy.flags.writeable = False
    return copy
