"""A `.pt2` file: a zip archive of JSON and raw tensors. Nothing in it is ever unpickled."""

import re
import struct
import zipfile
import zlib
from collections import Counter
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from isomorph.formats.pt2.read import schema
from isomorph.formats.pt2.read.tensors import Found, Stored, numpy_dtype
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.structure.tensors.content import RELEASE_FROM_BYTES
from isomorph.structure.tensors.mapped import map_file, release

_JSON_BYTES = 1 << 29
_MAP_FROM_BYTES = 1 << 16
# Inflated entries and expanded tensors together may take this much, plus this multiple of the file's size.
_SPARE_BYTES, _GROWTH = 1 << 27, 64
_MAX_RANK, _MAX_ELEMENTS = 32, 1 << 59
# What stands before an entry's data ends in the lengths of its name and of its padding, which follow.
_LOCAL_HEADER = struct.Struct("<26xHH")
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11  # Among an entry's flags.
_SAVE_AGAIN = "load it in PyTorch 2.9 or later, and save it again"


class Archive:
    """The one program in a file, and its tensors by their names."""

    def __init__(self, path: str) -> None:
        try:
            with zipfile.ZipFile(path) as directory:
                entries = [each for each in directory.infolist() if not each.filename.endswith("/")]
                starts = {each.header_offset for each in directory.infolist()}
        except (zipfile.BadZipFile, NotImplementedError) as error:
            raise ModelError(f"the archive is damaged or cut short: {error}") from error
        if 0 not in starts:  # `zipfile` has found the end of the sample inputs, an archive themselves.
            raise ModelError("the archive is damaged or cut short")
        if any(each.filename == "serialized_exported_program.json" for each in entries):
            raise cannot_decide(f"an old PyTorch wrote it, and pickled its weights: {_SAVE_AGAIN}")
        self._entries = _by_name(entries)
        file = Path(path)
        self._whole = (
            map_file(file)
            if file.stat().st_size >= _MAP_FROM_BYTES
            else np.frombuffer(file.read_bytes(), "u1")
        )
        self._allowance = _SPARE_BYTES + _GROWTH * len(self._whole)
        self._records: dict[str, Any] = {}
        self._check_kind()
        name = self._program_name()
        self.program = schema.exported(self._json(f"models/{name}.json"), f"models/{name}.json")
        self._payloads = {folder: self._config(folder, name) for folder in ("weights", "constants")}
        self.extra_files = [
            (key, each.CRC) for key, each in self._entries.items() if key.startswith("extra/")
        ]

    def tensor(self, name: str, in_state_dict: bool) -> Found:
        folder = "weights" if in_state_dict else "constants"
        payload = self._payloads[folder].get(name)
        if payload is None:
            raise ModelError("the archive lacks it")
        if payload.use_pickle or payload.tensor_meta is None:
            raise cannot_decide("it is pickled, as subclasses of Tensor are")
        record = self._record(path := f"data/{folder}/{payload.path_name}")
        # All tensors without contents are written as one empty entry, though they share nothing.
        stored = _stored(payload.tensor_meta, path if len(record) else name, len(record))
        if stored.nbytes and not len(record):
            return stored, None
        last = stored.offset + sum(
            (n - 1) * step for n, step in zip(stored.shape, stored.strides, strict=True)
        )
        if stored.nbytes and (needed := (last + 1) * stored.dtype.itemsize) > len(record):
            raise ModelError(f"{path} is too short: {len(record):,} bytes, {needed:,} needed")
        return stored, partial(self._array, stored, record)

    def _array(self, stored: Stored, record: Any) -> Any:
        if not stored.nbytes:
            return np.empty(stored.shape, stored.dtype)
        self._spend(stored.nbytes)
        width = stored.dtype.itemsize
        strides = [step * width * (n > 1) for n, step in zip(stored.shape, stored.strides, strict=True)]
        view = np.ndarray(stored.shape, stored.dtype, record, stored.offset * width, strides)
        if stored.nbytes >= RELEASE_FROM_BYTES:
            return view
        # The engine would not release so little, and reading it brings in many pages around it.
        small = view.copy()
        release(view)
        return small

    def _check_kind(self) -> None:
        if self._text("archive_format") != "pt2":
            raise ModelError("its archive_format is not pt2")
        if (version := self._text("archive_version")) != "0":
            raise cannot_decide(f"unknown archive_version {version[:20]!r}")
        if "byteorder" in self._entries and self._text("byteorder") != "little":
            raise cannot_decide("its tensors are not little-endian")
        if any(name.startswith(("data/aotinductor/", "data/executorch/")) for name in self._entries):
            raise cannot_decide("it holds compiled code: save the exported program alone")

    def _program_name(self) -> str:
        names = [found[1] for name in self._entries if (found := re.fullmatch(r"models/(.*)\.json", name))]
        if len(names) != 1:
            raise cannot_decide(f"it holds {len(names)} programs: save each in a file of its own")
        return names[0]

    def _config(self, folder: str, program: str) -> dict[str, schema.Payload]:
        if f"data/{folder}/{program}.pt" in self._entries:
            raise cannot_decide(f"its {folder} are pickled: {_SAVE_AGAIN}")
        name = f"data/{folder}/{program}_{folder}_config.json"
        return schema.convert(self._json(name), schema.Payloads, name).config

    def _json(self, name: str) -> Any:
        return schema.parse(self._text(name), name)

    def _text(self, name: str) -> str:
        if self._entry(name).file_size > _JSON_BYTES:
            raise ModelError(f"{name} may be at most {_JSON_BYTES >> 20} MiB")
        data = self._record(name).tobytes()
        if zlib.crc32(data) != self._entry(name).CRC:
            raise ModelError(f"{name} is damaged: its checksum is wrong")
        return str(data, "utf-8", "surrogateescape")

    def _entry(self, name: str) -> zipfile.ZipInfo:
        if name not in self._entries:
            raise ModelError(f"the archive lacks {name}")
        return self._entries[name]

    def _record(self, name: str) -> Any:
        """The bytes of an entry. PyTorch does not compress them, so they are as a rule a view of the file."""
        if name not in self._records:
            entry = self._entry(name)
            if entry.flag_bits & _ENCRYPTED or entry.compress_type not in (
                zipfile.ZIP_STORED,
                zipfile.ZIP_DEFLATED,
            ):
                raise ModelError(f"{name} is encrypted, or compressed in a way that PyTorch does not read")
            data = self._raw(name, entry)
            if entry.compress_type == zipfile.ZIP_DEFLATED:
                self._spend(entry.file_size)
                try:
                    data = np.frombuffer(zlib.decompressobj(-15).decompress(data, entry.file_size + 1), "u1")
                except zlib.error as error:
                    raise ModelError(f"{name} is damaged: {error}") from error
            if len(data) != entry.file_size:
                raise ModelError(f"{name} has {len(data):,} bytes, and the archive says {entry.file_size:,}")
            self._records[name] = data
        return self._records[name]

    def _raw(self, name: str, entry: zipfile.ZipInfo) -> Any:
        start = max(0, entry.header_offset)
        expected = entry.orig_filename.encode("utf-8" if entry.flag_bits & _UTF8_NAME else "cp437")
        view = self._whole[start : start + _LOCAL_HEADER.size + len(expected)]
        header = view.tobytes()
        release(view)
        if not header.startswith(b"PK\x03\x04") or header[_LOCAL_HEADER.size :] != expected:
            raise ModelError(f"{name} is not where the archive says")
        start += _LOCAL_HEADER.size + sum(_LOCAL_HEADER.unpack_from(header))
        return self._whole[start : start + entry.compress_size]

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise ModelError("the archive describes far more data than it holds")


def _by_name(entries: list[zipfile.ZipInfo]) -> dict[str, zipfile.ZipInfo]:
    """The entries by their names inside the archive's one folder, which is called after the file."""
    if len({each.filename.partition("/")[0] for each in entries}) > 1:
        raise ModelError("the entries of the archive are not in one folder")
    # PyTorch finds an entry whatever its case.
    for name, count in Counter(each.filename.lower() for each in entries).most_common(1):
        if count > 1:
            raise ModelError(f"the archive holds {name} twice")
    return {each.filename.partition("/")[2]: each for each in entries}


def _stored(meta: schema.TensorMeta, storage: str, storage_bytes: int) -> Stored:
    if meta.layout != schema.STRIDED:
        raise cannot_decide("it is not a dense tensor")
    shape, strides, (offset,) = map(_counts, (meta.sizes, meta.strides, [meta.storage_offset]))
    if len(shape) != len(strides):
        raise ModelError(f"it has {len(shape)} sizes and {len(strides)} strides")
    if len(shape) > _MAX_RANK or prod(max(1, n) for n in shape) >= _MAX_ELEMENTS:
        raise ModelError(f"a tensor may have {_MAX_RANK} dimensions, and fewer than 2^59 elements")
    dtype = numpy_dtype(schema.look_up(schema.DTYPES, meta.dtype, "dtype"))
    return Stored(storage, storage_bytes, dtype, shape, strides, offset)


def _counts(sizes: list[schema.Size]) -> tuple[int, ...]:
    numbers = [each.as_int for each in sizes]
    counts = tuple(each for each in numbers if isinstance(each, int) and 0 <= each < 1 << 63)
    if len(counts) < len(numbers):
        raise ModelError("a size, a stride or its offset is negative, too large or symbolic")
    return counts
