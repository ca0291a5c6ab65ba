"""A `.pt2` file: a zip archive of JSON and raw tensors. Nothing in it is ever unpickled."""

import re
import zlib
from functools import partial
from typing import Any

from isomorph.formats.containers.archive import Archive
from isomorph.formats.containers.json import check_json_size, parse_json
from isomorph.formats.containers.pytorch import enter_folder, strided
from isomorph.formats.containers.tensors import dtype_named, element_count
from isomorph.formats.pt2.read import schema
from isomorph.formats.pt2.read.tensors import Found, Stored
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.structure.tensors.content import RELEASE_FROM_BYTES
from isomorph.structure.tensors.mapped import release

_JSON_BYTES = 1 << 29
_SAVE_AGAIN = "load it in PyTorch 2.9 or later, and save it again"


class InArchive:
    """The one program in a file, and its tensors by their names."""

    def __init__(self, archive: Archive) -> None:
        if "serialized_exported_program.json" in archive.entries:
            raise cannot_decide(f"an old PyTorch wrote it, and pickled its weights: {_SAVE_AGAIN}")
        enter_folder(archive)
        self._archive, self._entries = archive, archive.entries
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
        storage = self._archive.content(path := f"data/{folder}/{payload.path_name}")
        # All tensors without contents are written as one empty entry, though they share nothing.
        stored = _stored(payload.tensor_meta, path if len(storage) else name, len(storage))
        if stored.nbytes and not len(storage):
            return stored, None
        view = strided(storage, path, stored.dtype, stored.shape, stored.strides, stored.offset)
        return stored, partial(self._array, view)

    def _array(self, view: Any) -> Any:
        self._archive.spend(view.nbytes)
        if view.nbytes >= RELEASE_FROM_BYTES:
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
        return parse_json(self._text(name), name)

    def _text(self, name: str) -> str:
        entry = self._archive.entry(name)
        check_json_size(entry.file_size, _JSON_BYTES, name)
        data = self._archive.read(name, _JSON_BYTES)
        if zlib.crc32(data) != entry.CRC:
            raise ModelError(f"{name} is damaged: its checksum is wrong")
        return str(data, "utf-8", "surrogateescape")


def _stored(meta: schema.TensorMeta, storage: str, storage_bytes: int) -> Stored:
    if meta.layout != schema.STRIDED:
        raise cannot_decide("it is not a dense tensor")
    shape, strides, (offset,) = map(_counts, (meta.sizes, meta.strides, [meta.storage_offset]))
    if len(shape) != len(strides):
        raise ModelError(f"it has {len(shape)} sizes and {len(strides)} strides")
    element_count(shape)
    dtype = dtype_named(schema.look_up(schema.DTYPES, meta.dtype, "dtype"))
    return Stored(storage, storage_bytes, dtype, shape, strides, offset)


def _counts(sizes: list[schema.Size]) -> tuple[int, ...]:
    numbers = [each.as_int for each in sizes]
    counts = tuple(each for each in numbers if isinstance(each, int) and 0 <= each < 1 << 63)
    if len(counts) < len(numbers):
        raise ModelError("a size, a stride or its offset is negative, too large or symbolic")
    return counts
