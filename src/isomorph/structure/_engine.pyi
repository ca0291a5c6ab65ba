from collections.abc import Callable
from typing import Any

from .fields import Field, Kind, Role
from .paths import AccessPath

ABSENT: object
KINDS: tuple[Kind, ...]

class Layout:
    name: str
    shape: str
    kind: Kind
    names: tuple[str, ...]
    roles: tuple[Role | None, ...]
    compared: tuple[int, ...]
    read: Callable[[Any], Any] | None
    rebuild: Callable[..., Any] | None
    named: bool
    frozen: bool
    opaque: bool
    dynamic: bool
    skippable: bool
    description: bytes
    base: Layout | None
    def __init__(
        self,
        name: str,
        shape: str,
        *,
        kind: Kind = ...,
        names: tuple[str, ...] = ...,
        roles: tuple[Role | None, ...] | None = ...,
        read: Callable[[Any], Any] | None = ...,
        rebuild: Callable[..., Any] | None = ...,
        named: bool = ...,
        frozen: bool = ...,
        opaque: bool = ...,
        dynamic: bool = ...,
        stored: bool = ...,
        skippable: bool = ...,
        foreign: bool = ...,
    ) -> None: ...

class NodeBase: ...

class NodeLayout(Layout):
    fields: tuple[Field, ...]
    def attach(
        self,
        cls: type,
        fields: tuple[Field, ...],
        members: list[Any],
        intern: Callable[[object, tuple[object, ...]], object] | None,
        direct: bool,
    ) -> None: ...
    def construct(self, args: tuple[object, ...], keywords: dict[str, object]) -> Any: ...
    def field_values(self, node: object) -> tuple[Any, ...]: ...

def enable_direct_calls(metaclass: type) -> None: ...
def forget(address: int) -> None: ...
def layout_of(cls: type) -> Layout: ...
def take_apart(value: object) -> tuple[Layout, tuple[Any, ...], tuple[Any, ...]]: ...
def same_bytes(left: object, right: object) -> bool: ...
def constant_hash(value: object) -> int | None: ...
def structural_equal(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> bool: ...
def structural_hash(value: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> int: ...
def fingerprint(value: object, map_free_vars: bool = False, skip_tensor_content: bool = False) -> str: ...
def get_first_structural_mismatch(
    lhs: object, rhs: object, map_free_vars: bool = False, skip_tensor_content: bool = False
) -> tuple[AccessPath, AccessPath] | None: ...
