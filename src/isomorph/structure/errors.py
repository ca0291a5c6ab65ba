"""What the engine raises when it cannot understand a value."""

from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    from isomorph.structure.paths import AccessPath


class StructureError(ValueError):
    """A value cannot be compared, hashed or rebuilt. `path` leads to the place, where that is known.

    >>> import isomorph as iso
    >>> try:
    ...     iso.structural_hash([1, object()])
    ... except iso.StructureError as error:
    ...     print(error.path)
    <root>[1]
    """

    path: "AccessPath | None" = None

    def _at(self, path: "AccessPath | None") -> Self:
        """Set `path`, and return the error."""
        self.path = path
        return self

    def __str__(self) -> str:
        cause = super().__str__()
        return cause if self.path is None else f"at {self.path._abridged()}: {cause}"


class UnsupportedTypeError(StructureError, TypeError):
    """The engine does not know what the instances of a class are made of."""


class CycleError(StructureError):
    """A value contains itself other than through a dag node or a variable."""
