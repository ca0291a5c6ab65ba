"""Shapes, whose dimensions may be known, unknown or symbolic."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, TypeAlias

from isomorph.ir.checks import as_int, as_str, as_tuple, put, wrong
from isomorph.ir.content import Content
from isomorph.structure import Node, field
from isomorph.structure.printing import brief


class Dim(Node, kind="var", name="isomorph.ir.Dim"):
    """A symbolic dimension. It is a variable: two called ``N`` are two dimensions."""

    name: str = field(role="ignore")

    def __post_init__(self) -> None:
        as_str(self.name, "the name of a Dim")

    def __str__(self) -> str:
        return self.name


class DimExpr(Content, name="isomorph.ir.DimExpr"):
    """A formula over dimensions, as literal text and variables: ``DimExpr(("2*", n, "+1"))``."""

    parts: tuple[str | Dim, ...]

    if TYPE_CHECKING:

        def __init__(self, parts: Iterable[str | Dim]) -> None: ...

    def __post_init__(self) -> None:
        parts = as_tuple(self.parts, "the parts of a DimExpr")
        for part in parts:
            if type(part) is not str and not isinstance(part, Dim):
                raise wrong("a part of a DimExpr", "a str or a Dim", part)
        put(self, "parts", parts)

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


# None is an unknown dimension; as a whole shape it is an unknown rank.
Dimension: TypeAlias = int | Dim | DimExpr | None
Shape: TypeAlias = tuple[Dimension, ...] | None


def as_size(size: object) -> int:
    result = as_int(size, "a dimension")
    if result < 0:
        raise ValueError(f"a dimension cannot be {brief(result)}: an unknown one is None")
    return result


def as_shape(shape: object) -> Shape:
    if shape is None:
        return None
    return tuple(
        [d if d is None or isinstance(d, Dim | DimExpr) else as_size(d) for d in as_tuple(shape, "a shape")]
    )


def shape_text(shape: Shape) -> str:
    return "[...]" if shape is None else f"[{','.join('?' if d is None else str(d) for d in shape)}]"


def admits(shape: Shape, sizes: tuple[int, ...]) -> bool:
    """Whether an array of these sizes could have `shape`."""
    if shape is None:
        return True
    return len(shape) == len(sizes) and all(
        d == size for d, size in zip(shape, sizes, strict=True) if isinstance(d, int)
    )


def join_shapes(a: Shape, b: Shape) -> Shape:
    """Keep the dimensions that agree. Ranks that are both known must be equal."""
    if a is None or b is None:
        return None
    return tuple([x if x == y else None for x, y in zip(a, b, strict=True)])
