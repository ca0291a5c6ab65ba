"""The guard against what would make a snapshot a lie, such as `eval` or a file that was not declared.

The walk marks each such use. A class counts with all its methods, though, and most large ones have some
method that opens a file. So a mark is refused only if its code may run, by rapid type analysis: a method
may run once code that may run has mentioned its name.
"""

import builtins
import importlib
import io
import os
import sys
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from isomorph.caching.libraries import READERS
from isomorph.caching.snapshot.bytecode import OPENS
from isomorph.caching.snapshot.nodes import Attribute, Entry, Guarded, Input, Installed, Object, Value
from isomorph.structure import StructureError, UnsupportedTypeError
from isomorph.structure.printing import brief

FILES = "declare the files that it reads with files="
ENVIRONMENT = "declare the variables that it reads with env="
# For these two a result is not stored. They are no reason to refuse a snapshot.
CLOCK = "that reads the clock"
UNWATCHED = "no recording can see what that reads"
UNKNOWN = "unknown"  # The `what` of an object of unknown kind, which is refused wherever it stands.
_RUNS_TEXT = "it runs code that no snapshot shows"
_BY_STRING = "it finds code or data by a string"
READS_STDIN = "no snapshot shows what comes from there; pass that as an argument"
_OBJECTS: list[tuple[object, str, str]] = [
    (builtins.eval, "eval", _RUNS_TEXT),
    (builtins.exec, "exec", _RUNS_TEXT),
    (builtins.globals, "globals", _BY_STRING),
    (builtins.__import__, "__import__", _BY_STRING),
    (importlib.__import__, "importlib.__import__", _BY_STRING),
    (importlib.import_module, "importlib.import_module", _BY_STRING),
    (sys.modules, "sys.modules", _BY_STRING),
    (builtins.input, "input", READS_STDIN),
    (io.open, "open", FILES),
    (io.FileIO, "io.FileIO", FILES),
    (os.open, "os.open", FILES),
    *[
        (vars(os)[n], f"os.{n}", ENVIRONMENT)
        for n in ("environ", "environb", "getenv", "getenvb")
        if n in vars(os)
    ],
]
# By address, so that an alias or an entry of a table is known too.
GUARDED_OBJECTS = {id(thing): (name, reason) for thing, name, reason in _OBJECTS}
# By name, for those of modules that may not be loaded.
GUARDED_FUNCTIONS = {
    **dict.fromkeys(("runpy.run_path", "runpy.run_module"), _RUNS_TEXT),
    **dict.fromkeys(("pkgutil.resolve_name", "pydoc.locate"), _BY_STRING),
    "_frozen_importlib_external.spec_from_file_location": _BY_STRING,
    **dict.fromkeys(("bz2.open", "codecs.open", "gzip.open", "lzma.open"), FILES),
}
REASONS = dict(GUARDED_OBJECTS.values()) | GUARDED_FUNCTIONS
BY_NAME = dict.fromkeys(READERS, FILES) | REASONS  # For the modules that are not loaded.
GUARDED_ATTRIBUTES = {
    **dict.fromkeys(("f_globals", "__globals__"), _BY_STRING),
    **dict.fromkeys(("read_text", "read_bytes"), FILES),
}
# These count only in code that reaches a path object.
PATH_READERS = frozenset((OPENS, "iterdir", "rglob"))

# What libraries call on any object that is given to them.
_PROTOCOLS = ("read", "readline", "readinto", "write", "keys", "items", "values", "get", "send", "close")
_LISTS_MEMBERS = frozenset(("dir", "vars", "getmembers", "__dict__"))
_READS_ANNOTATIONS = frozenset(
    ("__annotations__", "annotation", "get_annotations", "get_type_hints", "fields")
)
_CALLS_NO_METHODS = ("builtins.", "abc.", "typing.")  # Other installed bases may call any by name.

Link = tuple[Any, str, Any]  # The link before, the step from there, and the node that it leads to.


def check(root: tuple[Any, ...], mentions: Mapping[int, frozenset[str]], has_unknown: bool) -> None:
    """Raise for the first mark that matters. `mentions` has those of each function, by its node's address."""
    for mark, link in _reached(root, mentions, has_unknown):
        if (mark.what == UNKNOWN) == has_unknown and not mark.reason.endswith((CLOCK, UNWATCHED)):
            raise (UnsupportedTypeError if has_unknown else StructureError)(
                f"cannot take a snapshot: {mark.reason}\n  {_chain(link)}\n"
                "If the result does not depend on a global or a parameter in this chain, name it in ignore="
            )


def problem(root: tuple[Any, ...], mentions: Mapping[int, frozenset[str]]) -> str | None:
    """For a snapshot that was not refused: why a result must not be stored under it."""
    for mark, link in _reached(root, mentions, False):
        advice = "\nIf the result does not depend on that, pass allow=['time']"
        return f"{mark.reason}\n  {_chain(link)}{advice if mark.reason.endswith(CLOCK) else ''}"
    return None


def _reached(
    root: tuple[Any, ...], mentions: Mapping[int, frozenset[str]], has_unknown: bool
) -> Iterator[tuple[Guarded, Link]]:
    """The marks in code that may run, or with `has_unknown` in any code."""
    _, function, declared, arguments = root
    queue: deque[Link] = deque(
        [(None, "", function), *[(None, f"argument {a.name}", a.value) for a in arguments]]
        + [(None, each.name, each.value) for each in declared]
    )
    seen: set[int] = set()
    mentioned = set(_PROTOCOLS)
    dormant: dict[str, list[Link]] = defaultdict(list)
    while queue:
        link = queue.popleft()
        node = link[2]
        if type(node) is Guarded:
            yield node, link
        if type(node) is str:
            mentioned.add(node)
        elif isinstance(node, Value) and id(node) not in seen:
            seen.add(id(node))
            mentioned |= mentions.get(id(node), frozenset())
            is_plain_class = node.kind == "class" and not _has_installed_base(node)
            for step, part, name in _steps(node):
                is_method = is_plain_class and name and not name.endswith("__")
                waits = (is_method or name == "__annotations__") and not has_unknown
                (dormant[name] if waits else queue).append((link, step, part))
        if not queue:
            for name in [name for name in dormant if _may_be_read(name, mentioned)]:
                queue += dormant.pop(name)


def _may_be_read(name: str, mentioned: set[str]) -> bool:
    if name == "__annotations__":
        return not _READS_ANNOTATIONS.isdisjoint(mentioned)
    if name in mentioned or not _LISTS_MEMBERS.isdisjoint(mentioned):
        return True
    # As in `getattr(self, "visit_" + kind)`.
    cuts = [at for at, letter in enumerate(name) if letter == "_" and at]
    starts = [name[: at + 1] + end for at in cuts for end in ("", "{}", "%s")]
    return "getattr" in mentioned and not mentioned.isdisjoint([*starts, *[name[at:] for at in cuts]])


def _has_installed_base(cls: Value) -> bool:
    ancestors = next((value.parts for _, value, name in _steps(cls) if name == "__mro__"), ())
    heads = [each.parts[0] if type(each) is Object else each for each in ancestors]
    return any(type(each) is Installed and not each.name.startswith(_CALLS_NO_METHODS) for each in heads)


def _steps(node: Value) -> Iterator[tuple[str, Any, str]]:
    """For each part: how a chain spells the step to it, the part, and its name if it is an attribute."""
    position = 0
    for part in node.parts:
        if type(part) is Attribute:
            yield f".{part.name}", part.value, part.name
        elif type(part) is Input:
            yield f" reads {part.name}", part.value, ""
        elif type(part) is Entry:
            if type(part.key) is not Guarded or part.key.what == UNKNOWN:  # `eval` as a key is not called.
                yield " has the key", part.key, ""
            yield f"[{'...' if isinstance(part.key, Value) else brief(part.key, 60)}]", part.value, ""
        else:
            is_self = type(part) is Guarded and len(node.parts) == 1  # Any other instance has its class too.
            yield f"[{position}]" if node.kind == "instance" and not is_self else "", part, ""
            position += 1


def _chain(link: Link) -> str:
    pieces = []
    while link is not None:
        link, step, node = link
        is_function = isinstance(node, Value) and node.kind == "function"
        pieces.append(f"{step}\n  {node.label}" if is_function else step or getattr(node, "label", ""))
    return "".join(reversed(pieces)).strip()
