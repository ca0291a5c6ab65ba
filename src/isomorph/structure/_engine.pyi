from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal

from isomorph.structure.classes.rebuilding import Edit
from isomorph.structure.fields import Field, Kind, Role
from isomorph.structure.paths import AccessPath

ABSENT: object
ACTIONS: dict[str, int]
KINDS: tuple[Kind, ...]
CACHED_HASH_SLOT: str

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
    label: Callable[[Any], str] | None
    identity: Callable[[Any], Hashable] | None
    binds: bool
    unordered: tuple[str, ...]
    fault: str | None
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
        imitates: Callable[[Layout], bool] | None = ...,
        label: Callable[[Any], str] | None = ...,
        identity: Callable[[Any], Hashable] | None = ...,
    ) -> None: ...

class KeptWrappers:
    def __enter__(self) -> None: ...
    def __exit__(self, *error: object) -> None: ...

class NodeBase: ...

class NodeLayout(Layout):
    cls: type | None
    fields: tuple[Field, ...]
    field_names: tuple[str, ...]
    def attach(
        self,
        cls: type,
        fields: tuple[Field, ...],
        members: list[Any],
        intern: Callable[[object, tuple[object, ...]], object] | None,
        direct: bool,
    ) -> None: ...
    def construct(self, args: tuple[object, ...], keywords: dict[str, object]) -> Any: ...
    def from_values(self, values: list[Any]) -> Any: ...
    def fill(self, node: object, values: tuple[Any, ...]) -> Any: ...
    def edited(self, node: object, values: list[Any]) -> Any: ...
    def replaced(self, node: object, changes: dict[str, object]) -> Any: ...
    def field_values(self, node: object) -> tuple[Any, ...]: ...

class Walker:
    def __init__(self, root: object, post: bool, classes: object, prune: object, paths: bool) -> None: ...
    def __iter__(self) -> Walker: ...
    def __next__(self) -> Any: ...

class Term:
    value: Any
    layout: Layout
    sort: Literal["tree", "bound", "binder", "free", "dag", "local", "key", "name"]
    parts: tuple[Any, ...]
    variable: Term
    owner: int
    home: int
    slot: int
    height: int
    is_scoped: bool
    is_pattern: bool
    is_repeat: bool
    captures: bool
    form: int
    anchor: int
    new: Any
    def with_ignored(self, parts: list[Any]) -> list[Any]: ...

class Resolver:
    terms: list[Term]
    unscoped: list[Term]
    owners: list[Term]
    binders: dict[Term, Term]
    def __init__(self, brought: dict[int | str, list[Any]] | None = None) -> None: ...
    def explore(self, root: object) -> Any: ...
    def inside(self, value: object) -> Term: ...

class Cursor:
    value: Any
    binder: Hashable
    group: Hashable
    read: object
    event: str
    is_name: bool
    is_def: bool
    count: int
    def __init__(self, root: object) -> None: ...
    def advance(self) -> bool: ...
    def enter(self) -> Layout | None: ...
    def visible(self, start: int = 0) -> list[tuple[Any, Hashable]]: ...
    def depth_of(self, symbol: object) -> int: ...
    def path(self) -> AccessPath: ...

class ScopeView:
    def binder(self, variable: object) -> Any: ...

class Pattern:
    free: tuple[Any, ...]
    tests: dict[Any, Hashable]
    def __init__(
        self,
        value: object,
        actions: bytes,
        verify: Callable[..., bool] | None,
        presets: dict[str, object] | None,
        free: tuple[Any, ...],
        tests: dict[Any, Hashable],
    ) -> None: ...
    def match(self, value: object) -> dict[str, Any] | None: ...

class Template:
    free: tuple[Any, ...]
    def __init__(
        self,
        holes: tuple[str, ...],
        steps: tuple[Any, ...],
        result: int,
        rename: Callable[..., dict[int, str]] | None,
        free: tuple[Any, ...],
        is_built: bool,
    ) -> None: ...

class Case:
    rule: Any
    pattern: Pattern
    template: Any
    def __init__(self, rule: object, pattern: Pattern, when: object, template: object) -> None: ...

class Decision:
    cases: tuple[Case, ...]
    path: tuple[int, ...] | None
    asks_value: bool
    asked: Any
    def __init__(
        self,
        cases: tuple[Case, ...],
        path: tuple[int, ...] | None,
        asks_value: bool,
        asked: object,
        keys: Iterable[Hashable],
    ) -> None: ...

class RuleSet:
    def __init__(
        self,
        root: Decision,
        symbols: tuple[Any, ...],
        grow: Callable[[Decision, Hashable], Decision],
        uncaptured: Callable[..., object],
        spans: Callable[[type, type], object],
    ) -> None: ...
    def __call__(self, node: object) -> Any: ...

class Sharer:
    def __init__(
        self, pinned: object, key_of: Callable[[Any], Hashable], atom_key: Callable[[Any], Hashable]
    ) -> None: ...
    def __call__(self, old: object, value: object) -> object: ...

class Summary:
    shape: int
    head: int
    size: int
    blanks: tuple[Any, ...]
    binders: tuple[Term, ...] | None
    parts: list[int]
    lists_all: bool
    def with_shape(self, shape: int) -> Summary: ...

class Summariser:
    skip: bool
    made: list[Summary]
    met: list[Any]
    def of(self, part: object) -> Summary: ...

class Agreement:
    def __init__(
        self,
        summaries: tuple[Summariser, Summariser],
        partners: tuple[dict[int, Any], dict[int, Any]],
        scopes: dict[int, Any],
        one_sided: tuple[dict[int, Any], dict[int, Any]],
        handled: dict[type, Any],
    ) -> None: ...
    def passes(self, x: object, y: object) -> bool: ...
    def passes_below(self, x: object, y: object) -> bool: ...

class HookReader:
    def __init__(
        self, structure: object, role_of: object, fault: Callable[[Any, str], Exception]
    ) -> None: ...
    def __call__(self, value: object) -> Any: ...

def holders_of(terms: Iterable[Term]) -> dict[Term, list[Term]]: ...
def order_changes(
    root: Term, binders: dict[Term, Term], replaced: object, copied: object, same: object
) -> tuple[list[Term], bool]: ...
def make_changes(order: list[Term], changed: set[Term] | None, keeps_equal: bool) -> list[Term]: ...
def path_to_part(term: Term, at: int, path: AccessPath) -> AccessPath | None: ...
def first_paths(root: Term, wanted: Container[Term]) -> list[tuple[Term, AccessPath]]: ...
def plainly_same(x: object, y: object) -> bool: ...
def alignment_cost(
    steps: Iterable[tuple[int | None, int | None]],
    items: tuple[Sequence[Summary], Sequence[Summary]],
    known: tuple[dict[int, Any], dict[int, Any]],
    met: tuple[dict[int, Any], dict[int, Any]],
) -> float: ...
def source_of(part: Any) -> Any: ...
def form_of(part: object, numbers: dict[Hashable, int], atom_key: object) -> int: ...
def number_forms(
    terms: list[Term], numbers: dict[Hashable, int], atom_key: object, irregular_key: object
) -> list[Term]: ...

class Flat:
    kinds: list[tuple[type, Layout]]
    leaves: list[Any]
    odd: list[int]
    values: list[Any]
    relinked: list[int]
    codes: bytes
    has_cycle: bool
    count: int
    root: int

def flatten(
    root: object,
    whole: bool = True,
    check: Callable[[Any], object] | None = None,
    links: dict[int, Any] | None = None,
) -> Flat: ...
def assemble(
    kinds: Sequence[tuple[type, Layout, tuple[str, ...]]],
    leaves: list[Any],
    codes: object,
    count: int,
    root: int,
    kept: list[Any] | None = None,
) -> Any: ...
def build_value(
    cls: type,
    layout: Layout,
    names: tuple[str, ...],
    parts: list[Any],
    exactly: bool,
    edit: Edit | None = None,
) -> Any: ...
def rewrite_once(
    root: object,
    fn: Callable[..., object],
    classes: object,
    with_old: bool = False,
    keeps_equal: bool = False,
    top_down: bool = False,
    prune: object = None,
    declarations: dict[int | str, object] | None = None,
    limit: int | None = None,
) -> tuple[Any, dict[int, Any], bool]: ...
def rebuilt(value: object, children: list[Any]) -> Any: ...
def counted_parts(value: object, known: Layout) -> tuple[Layout, tuple[Any, ...]]: ...
def match_plainly(pattern: object, value: object) -> dict[str, Any] | None: ...
def is_member(value: object) -> bool: ...
def test_key(part: object, asks_value: bool) -> Hashable: ...
def declare_holes(cls: type, search: Callable[[object], bool]) -> None: ...
def is_shallow(value: object) -> bool: ...
def fill_copy(node: object, memo: dict[int, Any], deepcopy: object, plain_hook: object) -> Any: ...
def track_tuple(items: tuple[Any, ...]) -> None: ...
def results_of(node: NodeBase) -> dict[Any, Any]: ...
def variables(value: object, map_free_vars: bool) -> tuple[Iterator[tuple[Any, bool]], list[Any] | None]: ...
def symbol_key(symbol: object) -> int | str: ...
def enable_direct_calls(metaclass: type) -> None: ...
def counts_as_node(value: object) -> bool: ...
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
