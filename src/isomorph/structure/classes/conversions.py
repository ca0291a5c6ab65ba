"""Rebuilding a changed node through the `__new__` of its class, so that its conversions apply.

A `__new__` need not take the fields: it may parse a text, scale its argument or draw a serial number. So it
is first given the fields of the old node, and is used only if it gives those back.
"""

from inspect import BoundArguments, Signature, signature
from typing import Any
from weakref import WeakKeyDictionary

from isomorph.structure._engine import ABSENT, NodeLayout
from isomorph.structure.classes.rebuilding import is_unchanged

_signatures: WeakKeyDictionary[type, Signature] = WeakKeyDictionary()


def converted(layout: NodeLayout, node: object, values: list[Any]) -> Any:
    """A node like `node` whose fields have these values, as far as `__new__` leaves them so."""
    cls, names = type(node), layout.field_names
    old = dict(zip(names, layout.field_values(node), strict=True))
    new = dict(zip(names, values, strict=True))
    try:
        twin, passed = _call(cls, old)
        again = dict(zip(names, layout.field_values(twin), strict=True))
    except Exception:  # Whatever it raises, it does not take these fields.
        return layout.from_values(values)
    reproduced = {name for name in names if is_unchanged(old[name], again[name])}
    if not passed <= reproduced:
        return layout.from_values(values)
    made, passed = _call(cls, new)
    # What `__new__` neither takes nor computes is carried over, and so is what the caller has set by name.
    carried = {name for name in new.keys() - passed if name not in reproduced or new[name] is not old[name]}
    if not carried or type(made) is not cls:
        return made
    held = zip(names, layout.field_values(made), strict=True)
    return layout.from_values([new[name] if name in carried else value for name, value in held])


def _call(cls: Any, fields: dict[str, Any]) -> tuple[object, set[str]]:
    """Call a class with those of the fields that it takes. Returns the result, and their names.

    A parameter takes the field of its name or, if it is required, the next one that no parameter names.
    """
    if cls not in _signatures:
        _signatures[cls] = signature(cls)
    parameters = _signatures[cls].parameters
    given = {name: value for name, value in fields.items() if value is not ABSENT}
    unnamed = [name for name in given if name not in parameters]
    arguments: dict[str, Any] = {}
    for name, parameter in parameters.items():
        if name in given:
            arguments[name] = given[name]
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments[name], unnamed = {each: given[each] for each in unnamed}, []
        elif parameter.kind is parameter.VAR_POSITIONAL:
            positional = [each for each in unnamed if each in cls.__match_args__]
            arguments[name] = [given[each] for each in positional]
            unnamed = [each for each in unnamed if each not in positional]
        elif parameter.default is parameter.empty and unnamed:
            arguments[name] = given[unnamed.pop(0)]
    bound = BoundArguments(_signatures[cls], arguments)
    return cls(*bound.args, **bound.kwargs), given.keys() - unnamed
