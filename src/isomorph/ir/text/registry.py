"""The classes that the generic syntax `!Class(field, ...)` can name. No text makes the reader import."""

from typing import Any

from isomorph.ir.base import Value
from isomorph.ir.graph import ValueNode
from isomorph.ir.shapes import DimExpr
from isomorph.structure.printing import brief
from isomorph.structure.traversal import reachable


def name_of(cls: Any) -> str:
    """The name of a class in the text."""
    name: str = cls.__layout__.name
    return name.removeprefix("isomorph.ir.")


def _is_our_base(cls: type) -> bool:
    """Whether Isomorph subclasses `cls`. Such a class is abstract, so an instance of it would not work."""
    below: list[type] = type.__subclasses__(cls)
    return any(each.__module__.startswith("isomorph.") for each in below)


class ClassRegistry:
    """The concrete classes of values that exist when the registry is made, by name."""

    def __init__(self) -> None:
        self._by_name: dict[str, set[type]] = {}
        roots: list[Any] = [Value, ValueNode, DimExpr]
        for cls in reachable(roots, type.__subclasses__):
            # The fields alone do not say which instance of a variable or a dag node is meant.
            if cls.__layout__.kind in ("tree", "singleton") and not _is_our_base(cls):
                self._by_name.setdefault(name_of(cls), set()).add(cls)

    def find(self, name: str) -> Any:
        found = self._by_name.get(name, ())
        if len(found) != 1:
            problem = "several classes have the name" if found else "found"
            raise ValueError(
                f"expected one class of ir values that is no variable or dag node; {problem} {brief(name)}"
            )
        return next(iter(found))
