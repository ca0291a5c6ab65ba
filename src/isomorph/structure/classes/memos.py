"""Tells a memo from state, by how the methods of a class assign an attribute.

An undeclared attribute with a leading underscore is a memo, with these exceptions:

- It is state, which counts and is kept, if `roles=` names it, or if a method with arguments gives it a value
  other than None, as a setter does. So is one that starts from a value that ignores the instance, such as a
  flag or an empty dict that others fill.
- It also counts if another method does so without testing it first. A rewrite leaves that one to the
  constructor.
- In a pydantic model or a registered plain class, it is a memo only if a method fills it on demand.
"""

import enum
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

from isomorph.structure.traversal import reachable

_SETTERS = ("setattr", "__setattr__")
_ENDS = ("STORE_", "POP_TOP", "RETURN_")  # The instructions that end a statement.
_TAKES_ANY_ARGUMENTS = 0x04 | 0x08  # CO_VARARGS and CO_VARKEYWORDS


class Assignment(enum.Flag):
    """The ways in which the methods of a class assign one attribute."""

    NEVER = 0
    CLEARED = enum.auto()  # To None.
    LAZY = enum.auto()  # After testing it, in a method without arguments.
    EAGER = enum.auto()  # Whatever it held, in a method without arguments.
    GIVEN = enum.auto()  # It need not follow from the instance, as in a method with arguments.


def is_private(name: str) -> bool:
    return name.startswith("_") and not (name.startswith("__") and name.endswith("__"))


def assignments(cls: type, name: str) -> Assignment:
    found = Assignment.NEVER
    for code in _methods_with(cls, name):
        found |= _assignments_in(code, name)
    return found


def is_mentioned(cls: type, name: str) -> bool:
    """Whether a method of the class reads or assigns this attribute."""
    return any(_methods_with(cls, name))


def _methods_with(cls: type, name: str) -> Iterator[CodeType]:
    members = [member for base in cls.__mro__ for member in vars(base).values()]
    for code in reachable(members, _inner_code, id):
        if type(code) is CodeType and (name in code.co_names + code.co_consts or _updates(code, name)):
            yield code


def _inner_code(member: Any) -> Iterator[object]:
    """What may hold more of a method's code: its accessors, what it decorates, and its nested functions."""
    if type(member) is CodeType:
        yield from member.co_consts
    elif isinstance(member, property):
        yield from (member.fget, member.fset)
    elif isinstance(member, classmethod | staticmethod):
        yield member.__func__
    elif isinstance(member, FunctionType):
        yield from (member.__code__, vars(member).get("__wrapped__"))
        for cell in member.__closure__ or ():
            with suppress(ValueError):  # The cell is empty.
                yield cell.cell_contents


def _updates(code: CodeType, name: str) -> bool:
    """Whether it may have `self.__dict__.update(name=value)`, whose keywords are one constant."""
    return "update" in code.co_names and any(type(each) is tuple and name in each for each in code.co_consts)


def _assignments_in(code: CodeType, name: str) -> Assignment:
    import dis

    has_arguments = code.co_argcount + code.co_kwonlyargcount > 1 or code.co_flags & _TAKES_ANY_ARGUMENTS
    as_state = Assignment.GIVEN if has_arguments else Assignment.EAGER
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    found, last_read = as_state if _updates(code, name) else Assignment.NEVER, len(steps)
    for at in (at for at, step in enumerate(steps) if type(step.argval) is str and step.argval == name):
        stored = _stored_value(steps, at)
        if stored is None:
            last_read = at
        elif _is_none(*steps[stored : stored + 2]):
            found |= Assignment.CLEARED
        elif not has_arguments and _is_test(steps[last_read:at]):
            found |= Assignment.GIVEN if _ignores_instance(steps, at) else Assignment.LAZY
        else:
            found |= as_state
    return found


def _is_test(steps: list[Any]) -> bool:
    """Whether the steps from reading an attribute to assigning it can pass over the assignment.

    A counter or a toggle reads it too, but then assigns it in any case. `self.name += ...` ends with a SWAP.
    """
    branches = any("JUMP" in step.opname or "RETURN" in step.opname for step in steps)
    return branches and steps[-1].opname != "SWAP"


def _ignores_instance(steps: list[Any], at: int) -> bool:
    """Whether the assignment at `at` is plainly of a value that reads no variable of the method."""
    ends = [i for i, step in enumerate(steps) if step.opname.startswith(_ENDS) or "JUMP" in step.opname]
    first = max((i + 1 for i in ends if i < at), default=0)
    statement = steps[first : min((i for i in ends if i >= at), default=at)]
    if len(statement) < 2 or any(step.is_jump_target for step in statement[1:]):
        return False  # The value has branches or loops.
    reads = sum(step.opname.count("LOAD_FAST") + (step.opname == "LOAD_DEREF") for step in statement)
    return reads == 1 and all(step.argval != "super" for step in statement)  # The one is `self`, the target.


def _is_none(value: Any, following: Any) -> bool:
    """A jump to the following instruction brings another value, as in `a if b else None`."""
    is_constant = value.opname in ("LOAD_CONST", "LOAD_COMMON_CONSTANT")  # Python 3.15 has the second.
    return is_constant and value.argrepr == "None" and not following.is_jump_target


def _stored_value(steps: list[Any], at: int) -> int | None:
    """Where the value is loaded that the attribute named at `at` is given. None if it is only read."""
    if steps[at].opname == "STORE_ATTR":  # self.name = value
        return at - 2
    if steps[at].opname != "LOAD_CONST" or at + 2 >= len(steps):
        return None
    if steps[at + 1].opname == "STORE_SUBSCR":  # self.__dict__["name"] = value
        return at - 3
    is_call = any(type(step.argval) is str and step.argval in _SETTERS for step in steps[max(at - 3, 0) : at])
    return at + 1 if is_call else None  # setattr(self, "name", value)
