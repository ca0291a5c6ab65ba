"""GGUF, versions 2 and 3: typed metadata, a list of tensors, and their aligned bytes."""

import re
import struct
from typing import Any

import numpy as np

from isomorph.formats.checkpoint.ggml import PLAIN_TYPES, QUANTISED_TYPES
from isomorph.formats.checkpoint.model import Blocks
from isomorph.formats.checkpoint.read.tree import Contents, Part
from isomorph.formats.containers.file import TensorFile
from isomorph.formats.containers.json import twice
from isomorph.formats.containers.tensors import dtype_named, element_count
from isomorph.programs.errors import ModelError, cannot_decide, placed
from isomorph.programs.named.values import Typed

# By their numbers in a file: the names of the types of values, and their codes for `struct`.
_NUMBERS = {0: ("u8", "B"), 1: ("i8", "b"), 2: ("u16", "H"), 3: ("i16", "h"), 4: ("u32", "I")}
_NUMBERS |= {5: ("i32", "i"), 6: ("f32", "f"), 7: ("bool", "?")}
_NUMBERS |= {10: ("u64", "Q"), 11: ("i64", "q"), 12: ("f64", "d")}
_STRING, _ARRAY = 8, 9
_LENGTH = struct.Struct("<Q")
_HEADER_BYTES, _DEEPEST = 1 << 28, 8
# The largest vocabularies have 1.5 million items in their arrays. A key, a tensor or an inner array costs
# about as much time as 32 items.
_MOST_ITEMS, _ITEMS_PER_ENTRY = 1 << 23, 32
# The keys that only describe the file. Any other counts, also one that we do not know.
_DESCRIPTIVE = re.compile(
    r"split\.(no|count|tensors\.count)|general\.(alignment|file_type|name|author|version|organization|finetune"
    r"|basename|description|quantized_by|size_label|url|doi|uuid|repo_url|tags|languages"
    r"|(license|source|base_model|datasets?)(\..*)?)"
)
# What loaders look for in `general.name`. By the first two, llama.cpp strips the space after a special token,
# and by the third that before a mask. By the others, transformers chooses the architecture.
_WORDS_IN_A_NAME = re.compile(r"phi-3|phi3|modern-bert|umt5|^mistral\Z", re.IGNORECASE)


class _Header:
    """A cursor over the start of a file, which is read in growing steps."""

    def __init__(self, file: TensorFile) -> None:
        self._file, self._data, self.at = file, b"", 0
        self._items = 0

    def count(self, cost: int = 1, code: str = "Q") -> int:
        """The number of items that follow. Too many are refused before one is read."""
        [count] = self.numbers(code)
        self._items += cost * count
        if self._items > _MOST_ITEMS:
            self._file.check(self.at, count, "the header")
            raise ModelError(f"the header has too many keys, tensors or items: {count:,} more")
        return int(count)

    def numbers(self, code: str, count: int = 1) -> tuple[Any, ...]:
        start = self.at
        self.at = self._reach(start + count * struct.calcsize(f"<{code}"))
        return struct.unpack_from(f"<{count}{code}", self._data, start)

    def strings(self, count: int) -> list[str]:
        """A vocabulary is most of a header, so this loop makes no call that it can spare."""
        self._file.check(self.at, 8 * count, "the header")
        found, at, data, length = [], self.at, self._data, _LENGTH.unpack_from
        for _ in range(count):
            start = at + 8
            if start > len(data) or (at := start + length(data, at)[0]) > len(data):
                self._reach(start)
                at = self._reach(start + length(self._data, start - 8)[0])
                data = self._data
            found.append(data[start:at].decode("utf-8", "surrogateescape"))
        self.at = at
        return found

    def value(self, kind: int, depth: int = 0) -> Any:
        if kind == _STRING:
            return self.strings(1)[0]
        if kind != _ARRAY:
            name, code = _number_type(kind)
            return Typed(name, self.numbers(code)[0])
        [kind] = self.numbers("I")
        count = self.count(_ITEMS_PER_ENTRY if kind == _ARRAY else 1)
        if kind == _STRING:
            return Typed("string", tuple(self.strings(count)))
        if kind != _ARRAY:
            name, code = _number_type(kind)
            return Typed(name, self.numbers(code, count))
        if depth == _DEEPEST:
            raise ModelError(f"arrays may be nested {_DEEPEST} deep")
        return [self.value(kind, depth + 1) for _ in range(count)]

    def _reach(self, end: int) -> int:
        if end > len(self._data):
            self._file.check(0, end, "the header")
            if end > _HEADER_BYTES:
                raise ModelError(f"the header may have {_HEADER_BYTES >> 20} MiB")
            self._data = self._file.read(0, min(2 * end + (1 << 16), self._file.size, _HEADER_BYTES), "")
        return end


def _number_type(kind: int) -> tuple[str, str]:
    if kind not in _NUMBERS:
        raise cannot_decide(f"unknown type of value {kind}")
    return _NUMBERS[kind]


def read_gguf(file: TensorFile) -> Contents:
    header = _Header(file)
    _, version = header.numbers("I", 2)
    if version not in (2, 3):
        raise cannot_decide(f"GGUF version {version}" if version & 0xFFFF else "a big-endian GGUF file")
    tensor_count, value_count = header.count(_ITEMS_PER_ENTRY), header.count(_ITEMS_PER_ENTRY)
    values: dict[Any, Any] = {}
    for _ in range(value_count):
        [key] = header.strings(1)
        if key in values:
            raise twice(key)
        try:
            values[key] = header.value(header.numbers("I")[0])
        except ModelError as error:
            raise placed(key, error) from error
    listed = []
    for _ in range(tensor_count):
        [name], shape = header.strings(1), header.numbers("Q", header.count(code="I"))[::-1]
        (kind,), (offset,) = header.numbers("I"), header.numbers("Q")
        listed.append((offset, 0 not in shape, name, kind, shape))
    metadata = {key: values.pop(key) for key in list(values) if _DESCRIPTIVE.fullmatch(key)}
    tensors = _tensors(file, header.at, sorted(listed), whole_number(metadata, "general.alignment", 32))
    # Tensors and values are two tables, so one key may stand in both.
    values = {Part(f"value {key}") if key in tensors else key: value for key, value in values.items()}
    title = metadata.get("general.name")
    words = {word.lower(): True for word in _WORDS_IN_A_NAME.findall(title)} if type(title) is str else {}
    return Contents(values | tensors, metadata, {"words in general.name": words} if words else {})


def whole_number(metadata: dict[str, Any], key: str, default: int) -> int:
    found = metadata.get(key, Typed("", default))
    if type(found) is not Typed or type(found.value) is not int:
        raise ModelError(f"{key} is not an integer")
    return found.value


def _tensors(file: TensorFile, header_size: int, listed: list[Any], alignment: int) -> dict[str, Any]:
    if alignment < 1 or alignment & alignment - 1:
        raise ModelError(f"general.alignment is {alignment}, which is no power of two")
    base, at = header_size + -header_size % alignment, 0
    tensors = {}
    for offset, _, name, kind, shape in listed:
        if name in tensors:
            raise twice(name)
        try:
            if offset != at:
                raise ModelError(f"its offset is {offset:,}, but those before it end at {at:,}")
            tensors[name], size = _tensor(file, base + offset, kind, shape)
        except ModelError as error:
            raise placed(f"tensor {name}", error) from error
        at += size + -size % alignment
    if (spare := file.size - base - at) > 0:
        raise ModelError(f"the file has {spare:,} bytes that belong to no tensor")
    return tensors


def _tensor(file: TensorFile, start: int, kind: int, shape: tuple[int, ...]) -> tuple[Any, int]:
    """The tensor, and its size in bytes."""
    count = element_count(shape)
    if kind in PLAIN_TYPES:
        dtype = dtype_named(PLAIN_TYPES[kind])
        size = count * dtype.itemsize
        return np.ndarray(shape, dtype, file.view(start, size, "it")), size
    if kind not in QUANTISED_TYPES:
        raise cannot_decide(f"unknown type {kind}")
    name, elements, block_size, _ = QUANTISED_TYPES[kind]
    if not shape or shape[-1] % elements:
        raise ModelError(f"a row of {name} needs a multiple of {elements} elements")
    size = count // elements * block_size
    return Blocks(name, shape, file.view(start, size, "it")), size
