"""The nodes that a snapshot is made of. They hold only each other and atoms, so any snapshot can be saved."""

from typing import Any

from isomorph.structure import Node, field


class Value(Node, name="isomorph.caching.Value"):
    """Something with parts whose identity does not count, such as a tuple. `label` is for messages."""

    kind: str
    label: str = field(role="ignore", default="")
    parts: tuple[Any, ...] = field(late=True, default=...)


class Object(Value, kind="dag", name="isomorph.caching.Object"):
    """Something whose identity counts: a mutable value, a function or a class. Cycles pass through these."""


class Attribute(Node, name="isomorph.caching.Attribute"):
    name: str
    value: object


class Entry(Node, name="isomorph.caching.Entry"):
    key: object
    value: object


class Input(Node, name="isomorph.caching.Input"):
    """What a function gets from outside: a global, a captured variable, an import, a file or a variable of
    the environment. `attributes` are those that the function goes on to read of it.
    """

    name: str = field(role="ignore")
    value: object
    attributes: tuple[str, ...] = ()


class Body(Node, name="isomorph.caching.Body"):
    """A code object and those nested in it, without names and lines. `instructions` is a digest."""

    parameters: tuple[str, ...]
    constants: tuple[Any, ...]
    instructions: str


class Installed(Node, name="isomorph.caching.Installed"):
    """Something of an installed package or of the standard library."""

    name: str
    release: str


class Summary(Node, name="isomorph.caching.Summary"):
    """Stands for what is not stored, such as a tensor's elements, a secret or a lock."""

    text: str
    digest: str = ""


class Guarded(Node, name="isomorph.caching.Guarded"):
    """A use of something that a snapshot cannot account for, such as `eval`. See guard.py."""

    what: str
    reason: str = field(role="ignore")


ABSENT, IGNORED, STREAM = Summary("absent"), Summary("ignored"), Summary("a standard stream")
