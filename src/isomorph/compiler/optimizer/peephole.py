"""Peephole rules and constant folding. Each sees one call of a primitive, with simplified operands."""

from collections.abc import Callable
from typing import Any

from isomorph import ir
from isomorph.compiler.graphs import arguments_of, graph_in
from isomorph.compiler.operations import OPERATIONS, primitive_name

Node = ir.GraphNode
# Makes a call of a primitive, to which the rules apply in turn.
Make = Callable[..., Node]

_SCALARS = (ir.BoolImm, ir.IntImm, ir.FloatImm, ir.StringImm, ir.NoneValue)
_LARGEST_EXPONENT = 64
# These raise, or may take long on small operands.
_COSTLY = frozenset({"raise", "field_index", "formatted", "lshift", "math.factorial", "math.comb"})
_LONGEST_SUM = 16  # Of environments, for a look-up to be taken into its terms.


def simplified(name: str, operands: tuple[Node, ...], make: Make) -> Node | ir.Value | None:
    """What to use in place of the call, if anything."""
    arity, rule = _RULES.get(name, (None, None))
    found = rule(make, *operands) if rule and arity == len(operands) else None
    return _folded(name, operands) if found is None else found


def _scalar(node: Node) -> tuple[Any] | None:
    """The Python value of a constant, in a tuple, since it may be None."""
    if (
        type(node) is ir.ValueNode
        and isinstance(node.value, _SCALARS)
        and getattr(node.value, "bits", 64) == 64
    ):
        return (ir.get_value(node.value),)
    return None


def _folded(name: str, operands: tuple[Node, ...]) -> ir.Value | None:
    """The constant result of a built-in primitive on constant scalars, if it is cheap to compute."""
    operation = OPERATIONS.get(name)
    values = [scalar[0] for scalar in map(_scalar, operands) if scalar is not None]
    # NumPy's results are not Python's numbers, and a user's primitive may be slow.
    if operation is None or name.startswith("np.") or not operation.takes_zero or len(values) < len(operands):
        return None
    if name in _COSTLY or (name == "mul" and str in map(type, values)):
        return None
    if name == "pow" and any(type(each) is int and abs(each) > _LARGEST_EXPONENT for each in values[1:]):
        return None
    try:
        result = operation.run(*values)
        return ir.make_value(result) if type(result) in (bool, int, float) else None
    except (ArithmeticError, LookupError, TypeError, ValueError, AttributeError):
        return None  # It is left to fail if it ever runs.


def _is_zero(node: Node) -> bool:
    """Whether `node` is the symbolic zero or the empty environment."""
    return arguments_of(node, "zero") is not None or (type(node) is ir.ValueNode and node.value == ir.newenv)


def _items(node: Node) -> tuple[Node | ir.Value, ...] | None:
    """The elements, if `node` is a literal tuple or list."""
    if type(node) is ir.ValueNode:
        return node.value.value if isinstance(node.value, ir.ValueTuple) else None
    found = arguments_of(node, "make_tuple")
    return arguments_of(node, "make_list") if found is None else found


def _getitem(make: Make, container: Node, index: Node) -> Node | ir.Value | None:
    if _is_zero(container):
        return make("zero")
    items, key = _items(container), _scalar(index)
    if key is None:
        return None
    if items is not None and type(key[0]) is int and -len(items) <= key[0] < len(items):
        return items[key[0]]
    entries = arguments_of(container, "make_dict")
    if entries is not None and all(map(_scalar, entries[::2])):
        return dict(zip(map(_scalar, entries[::2]), entries[1::2], strict=True)).get(key)
    return None


def _unpack(_: Make, container: Node, count: Node) -> Node | None:
    items = _items(container)
    is_tuple = items is not None and arguments_of(container, "make_list") is None
    return container if is_tuple and _scalar(count) == (len(items or ()),) else None


def _len(_: Make, container: Node) -> ir.Value | None:
    items = _items(container)
    return None if items is None else ir.IntImm(len(items))


def _switch(_: Make, condition: Node, then: Node, otherwise: Node) -> Node | None:
    known = _scalar(condition)
    return None if known is None else then if known[0] else otherwise


def _sum(_: Make, a: Node, b: Node) -> Node | None:
    return b if _is_zero(a) else a if _is_zero(b) else None


def _absorbing(*positions: int) -> Callable[..., Node | None]:
    """The rule for a primitive whose result is zero if an operand at one of these positions is."""
    return lambda make, *operands: make("zero") if any(_is_zero(operands[i]) for i in positions) else None


def _env_getitem(make: Make, env: Node, key: Node, default: Node) -> Node | None:
    """Resolve a look-up through the writes and sums that built the environment.

    Equal constants are one node here, so two keys are equal only if they are the same node.
    """
    found: list[Node] = []
    terms = [env]
    for term in terms:
        while (entry := arguments_of(term, "env_setitem")) and type(entry[1]) is type(key) is ir.ValueNode:
            if entry[1] is key:
                found.append(entry[2])
                break
            term = entry[0]
        else:
            parts = arguments_of(term, "env_add") or arguments_of(term, "grad_add")
            if parts and _is_zero(default) and len(terms) < _LONGEST_SUM:
                terms += parts
            elif not _is_zero(term):
                if term is env:
                    return None
                found.append(make("env_getitem", term, key, default))
    total = found[0] if found else default
    for term in found[1:]:
        total = make("grad_add", total, term)
    return total


def _env_setitem(_: Make, env: Node, key: Node, value: Node) -> Node | None:
    return env if _is_zero(env) and _is_zero(value) else None


def _settle(_: Make, d: Node) -> Node | None:
    """Drop a `settle` whose operand cannot be `Deferred`: only gradients of indexing make one.

    The other primitives that are listed may pass one on.
    """
    terms = [d]
    for term in terms:
        name = primitive_name(term) if type(term) is ir.CNode else None
        if name == "grad_add" and len(terms) < _LONGEST_SUM:
            terms += arguments_of(term, name) or ()
        elif name in (None, "grad_add", "scatter_later", "getitem", "env_getitem", "switch"):
            return None
    return d


def _is_none(expected: bool) -> Callable[..., ir.Value | None]:
    """The rule for `a is None` or `a is not None`, where `a` is a function or a literal sequence."""

    def rule(_: Make, a: Node, b: Node) -> ir.Value | None:
        known = _scalar(b) == (None,) and (graph_in(a) is not None or _items(a) is not None)
        return ir.BoolImm(not expected) if known else None

    return rule


# Each rule with its number of operands. A call with another number is left to fail if it ever runs.
_RULES: dict[str, tuple[int, Callable[..., Node | ir.Value | None]]] = {
    "getitem": (2, _getitem),
    "unpack": (2, _unpack),
    "len": (1, _len),
    "items_of": (1, lambda _, container: None if _items(container) is None else container),
    "switch": (3, _switch),
    "settle": (1, _settle),
    "is_": (2, _is_none(True)),
    "is_not": (2, _is_none(False)),
    "grad_add": (2, _sum),
    "env_add": (2, _sum),
    "env_getitem": (3, _env_getitem),
    "env_setitem": (3, _env_setitem),
    "mul": (2, _absorbing(0, 1)),
    "div": (2, _absorbing(0)),
    "neg": (1, _absorbing(0)),
    "unbroadcast": (2, _absorbing(0)),
}
