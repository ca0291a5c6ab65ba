"""Makes a tree into two tables, of its tensors and of its other values, under names that spell their paths.

A string key is joined with a dot, and any other stands in brackets: `optimizer.state[0].exp_avg`. Each
container is an entry too, and a key that could be mistaken for a path is quoted. So only equal trees give
equal tables. Sharing is unfolded.

A state dict is copied into a model key by key, so only its keys and values count. An object, such as a whole
module, is used as it stands. Inside one, further entries give the order of each dict, the tensors that
require a gradient, and which tensors, dicts and lists are one and the same.
"""

import json
import re
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.checkpoint.model import Record
from isomorph.formats.checkpoint.read.objects import PLAIN, opened
from isomorph.formats.checkpoint.read.pickles import Global, Pickled, Reduce
from isomorph.formats.checkpoint.read.tree import Branch, Part
from isomorph.formats.containers.json import twice
from isomorph.programs.errors import ModelError, cannot_decide, placed
from isomorph.programs.named.values import Typed

ROOT = "[root]"
_DEEPEST, _LONGEST_KEY, _KEY_DEPTH, _INT_BITS = 200, 4096, 4, 8192
# Names and values together may take this many characters, plus this multiple of the size of the files.
_SPARE, _GROWTH, _MOST = 1 << 24, 16, 1 << 29
_COST_OF_AN_ENTRY = 64
_STEP = re.compile(r"[.\[]")


class _Entry(NamedTuple):
    name: str
    branch: Branch
    above: tuple[Any, ...]  # Itself and then, if it has parts, the values that hold it.
    is_in_object: bool = False


class Tables:
    """The entries of trees. `size` is that of the files, which bounds how far sharing may unfold."""

    def __init__(self, size: float) -> None:
        self.tensors: dict[str, Any] = {}
        self.values: dict[str, Any] = {}
        self.metadata: dict[str, Any] = {}
        self._allowance = min(_SPARE + _GROWTH * size, _MOST)

    def add(self, tree: Any) -> "Tables":
        if type(tree) is dict and all(
            _is_mapped(each) and _step(key, "") is key for key, each in tree.items()
        ):
            self.tensors |= tree  # The usual file, which may have tens of thousands.
            return self
        stack = [_Entry("", _opened(ROOT, tree), (tree.result if type(tree) is Pickled else tree,))]
        places: dict[int, list[str]] = defaultdict(list)  # Of each tensor, dict and list inside objects.
        while stack:
            entry = name, branch, above, is_in_object = stack.pop()
            self._spend(len(name))
            if branch.tensor is not None:
                self.tensors[name or ROOT] = branch.tensor
            if is_in_object and (branch.tensor is not None or branch.is_dict or type(above[0]) is list):
                places[id(above[0])].append(name)
                if branch.requires_grad:
                    self._set(f"{name}[requires_grad]", True)
            if branch.value is not ... and (name or not branch.is_dict):
                self._set(name or ROOT, branch.value)
            if branch.metadata is not None:
                self.metadata[f"{name}._metadata".lstrip(".")] = branch.metadata
            if branch.parts:
                self._spend(_COST_OF_AN_ENTRY * len(branch.parts))
                stack += reversed(self._parts(entry))
        for first, *others in map(sorted, places.values()):
            for name in others:
                self._set(f"{name}[tied to]", first)
        return self

    def _set(self, name: str, value: Any) -> None:
        self._spend(_size(value, name))
        self.values[name] = value

    def _parts(self, entry: _Entry) -> list[_Entry]:
        name, branch, above, is_in_object = entry
        kind = branch.value.kind if type(branch.value) is Record else ""
        is_in_object |= kind.startswith(("object", "call"))
        if len(above) > _DEEPEST:
            raise placed(name, ModelError(f"values may be nested {_DEEPEST} deep"))
        found: dict[str, _Entry] = {}
        levels = {id(each): level for level, each in enumerate(above, 1)}
        for key, part in branch.parts or ():
            step = _step(key, name)
            if step in found:
                raise twice(_joined(name, step))
            if type(part) is not tuple and id(part) in levels:
                inner = Branch(value=Record("cycle", f"{levels[id(part)]} up"))
            else:
                inner = _opened(_joined(name, step), part)
            # Opening has copied these already, so they are paid for now.
            self._spend(len(name) + len(step) + len(inner.parts or ()) + _copied(inner))
            found[step] = _Entry(step, inner, (part, *above) if inner.parts else (part,), is_in_object)
        if is_in_object and (branch.is_dict or kind.endswith("with entries")):
            keys = zip(found, branch.parts or (), strict=True)
            if len(order := [step for step, (key, _) in keys if type(key) is not Part]) > 1:
                self._set(f"{name}[order]", order)
        holders = {step for step, each in found.items() if each.branch.parts is not None}
        return [
            _Entry(
                _joined(name, _unmistakable(step, holders) if holders else step), inner, inside, is_in_object
            )
            for step, inner, inside, _ in found.values()
        ]

    def _spend(self, size: int) -> None:
        self._allowance -= size
        if self._allowance < 0:
            raise ModelError("its values are too many, once those that are shared are repeated: try --key")


def select(tree: Any, key: str) -> Any:
    """The entry of this name, which may be a path with dots, or None. One without parts keeps its name."""
    rest = key
    for _ in range(_DEEPEST):
        branch = _opened(ROOT, tree)
        keyed = [(name, part) for name, part in branch.parts or () if type(name) is str]
        name = max((n for n, _ in keyed if f"{rest}.".startswith(f"{n}.")), key=len, default=None)
        if name is None:
            break
        tree, *others = (part for each, part in keyed if each == name)
        if others:
            raise twice(name)
        if name == rest:
            return {key: tree} if _opened(key, tree).parts is None else tree
        rest = rest[len(name) + 1 :]
    return None


def _is_mapped(value: Any) -> bool:
    return type(value) is np.ndarray and not (value.flags.writeable or value.dtype.hasobject)


def _opened(name: str, value: Any) -> Branch:
    try:
        return opened(value)
    except ValueError as error:
        raise placed(name, error) from error


def _joined(name: str, step: str) -> str:
    return f"{name}.{step}" if name and not step.startswith("[") else name + step


def _step(key: Any, name: str) -> str:
    if type(key) is str and len(key) <= _LONGEST_KEY:
        return _quoted(key) if key[:1] in ("", '"', "[") else key
    try:
        return f"[{key.name if type(key) is Part else _key_text(key, _KEY_DEPTH)}]"
    except ValueError as error:
        raise placed(name or ROOT, error) from error


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


def _unmistakable(step: str, holders: set[str]) -> str:
    """Quote a key that starts as the names inside one of its siblings do."""
    is_plain = step[0] not in '"['
    return (
        _quoted(step)
        if is_plain and any(step[: at.start()] in holders for at in _STEP.finditer(step))
        else step
    )


def _key_text(key: Any, depth: int) -> str:
    """For a plain value, a class, or a tuple or a call of those, such as a member of an enum."""
    text, parts = "", None
    if type(key) is tuple:
        parts = key
    elif type(key) is Global:
        text = repr(Record("name", str(key)))
    elif (branch := opened(key)).parts is None and type(branch.value) in {*PLAIN, Typed}:
        value = branch.value
        if _size(value, "a key") > _LONGEST_KEY:
            text = " " * (_LONGEST_KEY + 1)
        else:  # Names go into fingerprints, so a narrow float keeps all its digits here.
            text = f"{value.type} {value.value!r}" if type(value) is Typed else repr(value)
    elif (
        type(key) is Reduce
        and key.name
        and key.arguments
        and len(branch.parts or ()) == 1
        and branch.tensor is None
        and branch.value.name
    ):
        text, parts = repr(branch.value), key.arguments
    if (not text and parts is None) or (parts and not depth):
        raise cannot_decide("it has a key that is not a plain value")
    if parts is not None:
        text += "("
        for part in parts:
            if len(text) <= _LONGEST_KEY:
                text += f"{_key_text(part, depth - 1)},"
        text += ")"
    if len(text) > _LONGEST_KEY:
        raise ModelError(f"a key may have {_LONGEST_KEY:,} characters")
    return text


def _copied(branch: Branch) -> int:
    """The size of a list, of bytes, or of an array that stands in a pickle."""
    value: Any = branch.value if branch.tensor is None else getattr(branch.tensor, "base", None)
    return len(value) if type(value) in (list, tuple, bytes) else 0


def _size(value: Any, name: str) -> int:
    """About how long its text is."""
    if type(value) is Record:
        return len(value.name)
    if type(value) is Typed:  # GGUF shares nothing, and a NumPy scalar is small.
        return _size(value.value, name) if type(value.value) in PLAIN else 1
    size = 0
    for item in value if type(value) in (list, tuple) else (value,):
        if type(item) is int and item.bit_length() > _INT_BITS:
            raise placed(name, ModelError(f"an integer may have {_INT_BITS:,} bits"))
        size += (
            len(item) if type(item) in (str, bytes) else item.bit_length() // 8 if type(item) is int else 1
        )
    return size
