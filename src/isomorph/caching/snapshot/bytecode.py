"""The form of a code object: its instructions without names and lines, and what they read from outside.

Variables are numbered as they are met, and jumps go by instruction. A global and the attributes read from it,
such as `config.N`, become one numbered `Reference`, whose value the snapshot supplies.
"""

import dis
import inspect
import os
import re
import weakref
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, Literal, NamedTuple

from isomorph.caching.snapshot.nodes import Body
from isomorph.structure import fingerprint

# These follow from the others, or vary with the layout of the source and with what its module imports.
_DROPPED = frozenset(
    ("NOP", "EXTENDED_ARG", "RESUME", "NOT_TAKEN", "PRECALL", "PUSH_NULL", "MAKE_CELL", "COPY_FREE_VARS")
)
_FLAGS = (
    inspect.CO_VARARGS
    | inspect.CO_VARKEYWORDS
    | inspect.CO_GENERATOR
    | inspect.CO_COROUTINE
    | inspect.CO_ITERABLE_COROUTINE
    | inspect.CO_ASYNC_GENERATOR
)
_SYNONYMS = {"LOAD_METHOD": "LOAD_ATTR", "LOAD_FAST_BORROW": "LOAD_FAST", "LOAD_FAST_CHECK": "LOAD_FAST"}
_COMMON_CONSTANTS = {repr(constant): constant for constant in (None, True, False, "", -1)}
_JUMPS = frozenset(dis.hasjrel + dis.hasjabs)
_VARIABLES = frozenset(dis.haslocal + dis.hasfree)
_IN_CLASS_BODY = ("LOAD_NAME", "LOAD_FROM_DICT_OR_GLOBALS", "LOAD_CLASSDEREF", "LOAD_FROM_DICT_OR_DEREF")
OPENS = ".open"  # A mention of the attribute, as against the built-in function or the word.
CALLS_NOW, READS_LEVEL = ".now()", ".level"


class Import(NamedTuple):
    """The arguments of `__import__`, and the attributes that the statement then takes from the module."""

    module: str
    names: tuple[str, ...] | None
    level: int
    path: tuple[str, ...] = ()


class Reference(NamedTuple):
    """A name that is not local, with the attributes that are read from it in a row.

    Of a "statement", an import whose uses are references of their own, it only counts whether it succeeds.
    `assigned` is an attribute that is then set or deleted. `literal` is a string that is looked up in it.
    """

    kind: Literal["global", "cell", "import", "statement"]
    source: Any  # A name, or an Import.
    attributes: tuple[str, ...] = ()
    assigned: str | None = None
    literal: str | None = None


class Form(NamedTuple):
    """All that is known of a code object without looking at any value."""

    body: Body
    references: tuple[Reference, ...]
    writes: tuple[str, ...]  # The globals and captured variables that it assigns or deletes.
    mentions: frozenset[str]  # The attributes and globals that it reads, and its strings.
    label: str  # For messages.
    names: tuple[Any, ...]  # What `body` leaves out: the names of locals, and of inner functions.


class _Instruction(NamedTuple):
    operation: str
    argument: Any
    offset: int
    is_variable: bool = False
    is_jump: bool = False


_forms: dict[int, tuple[Form, object]] = {}


def form_of(code: CodeType) -> Form:
    """The form of a code object, which is remembered for as long as that lives."""
    address = id(code)
    known = _forms.get(address)
    if known is None:
        forget = _forms.pop
        known = _forms[address] = _Reader(code).form(), weakref.ref(code, lambda _: forget(address, None))
    return known[0]


def _steps(code: CodeType) -> Iterator[_Instruction]:
    """The instructions that matter, with one spelling for each and with their arguments decoded."""
    for each in dis.get_instructions(code):
        name, at = each.opname, each.offset
        if name in _DROPPED:
            continue
        if each.opcode in _VARIABLES:
            if type(each.argval) is tuple:  # Two on one line are fused, as in STORE_FAST_LOAD_FAST.
                second = "STORE_FAST" if name.endswith("STORE_FAST") else "LOAD_FAST"
                yield _Instruction(name.partition("_")[0] + "_FAST", each.argval[0], at, True)
                yield _Instruction(second, each.argval[1], at, True)
            else:
                yield _Instruction(_SYNONYMS.get(name, name), each.argval, at, True)
        elif each.opcode in dis.hasconst:
            # Not `argval`, which `dis` leaves unknown for KW_NAMES.
            yield _Instruction("LOAD_CONST", code.co_consts[each.arg or 0], at)
            if name != "LOAD_CONST":
                yield _Instruction(name, None, at)
        elif name == "LOAD_SMALL_INT":
            yield _Instruction("LOAD_CONST", each.arg, at)
        elif name == "LOAD_COMMON_CONSTANT" and each.argrepr in _COMMON_CONSTANTS:
            yield _Instruction("LOAD_CONST", _COMMON_CONSTANTS[each.argrepr], at)
        elif name == "LOAD_SUPER_ATTR":
            yield _Instruction(f"{name} {(each.arg or 0) & 2}", each.argval, at)
        elif each.opcode in dis.hasname or each.opcode in _JUMPS:
            yield _Instruction(_SYNONYMS.get(name, name), each.argval, at, is_jump=each.opcode in _JUMPS)
        else:
            yield _Instruction(name, each.arg, at)


def _parameters(code: CodeType) -> tuple[str, ...]:
    starred = bool(code.co_flags & inspect.CO_VARARGS) + bool(code.co_flags & inspect.CO_VARKEYWORDS)
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


# The position of the code object that owns it, or -1 if it is captured from outside, and its name.
Variable = tuple[int, str]


class _Reader:
    """Makes the form of one code object, together with the functions and classes that it defines."""

    def __init__(self, root: CodeType) -> None:
        self.codes = [(root, {name: (-1, name) for name in root.co_freevars})]  # Each with what it captures.
        self.imports: dict[Variable, list[Import]] = defaultdict(list)
        self.stores: Counter[Variable] = Counter()
        self.variables: dict[Variable, int] = {}
        self.references: dict[Reference, int] = {}
        self.constants: list[object] = []
        self.writes: list[str] = []
        self.mentions: set[str] = set()
        self.names: list[object] = []

    def form(self) -> Form:
        # Two passes, since a variable that an import binds may be used earlier, or in an inner function.
        listings = [self._scan(position) for position, _ in enumerate(self.codes)]
        encoded = [self._encode(position, steps) for position, steps in enumerate(listings)]
        if self.mentions & {"locals", "vars"}:
            for imports in self.imports.values():
                for each in imports:
                    self._number(Reference("import", each))
        body = Body(_parameters(self.codes[0][0]), tuple(self.constants), fingerprint(encoded))
        mentions, root = frozenset(self.mentions), self.codes[0][0]
        label = f"{root.co_qualname}() in {os.path.basename(root.co_filename)}"
        return Form(body, tuple(self.references), tuple(self.writes), mentions, label, tuple(self.names))

    def _variable(self, position: int, name: str) -> Variable:
        return self.codes[position][1].get(name, (position, name))

    def _number(self, reference: Reference) -> int:
        return self.references.setdefault(reference, len(self.references))

    def _scan(self, position: int) -> list[_Instruction]:
        """The steps of one code object. Notes its inner code objects, and what its imports bind."""
        code = self.codes[position][0]
        self.names.append((code.co_name if position else "", code.co_varnames, code.co_cellvars))
        self.stores.update((position, name) for name in _parameters(code))
        steps: list[_Instruction] = []
        statement: Import | None = None
        # What a class body begins by storing.
        preamble = (
            ("__module__", "__name__"),
            ("__qualname__", code.co_qualname),
            ("__firstlineno__", code.co_firstlineno),
        )
        unbound = 0  # How many names it has yet to bind.

        def replace(count: int, step: _Instruction) -> None:
            """Put `step` in the place of the last `count` steps, where jumps to those will find it."""
            start = len(steps) - count
            steps[start:] = [step._replace(offset=steps[start].offset) if count else step]

        for step in _steps(code):
            operation, argument = step.operation, step.argument
            if operation == "LOAD_CONST" and isinstance(argument, CodeType):
                self.codes.append((argument, {n: self._variable(position, n) for n in argument.co_freevars}))
                if argument.co_consts and type(argument.co_consts[0]) is str:  # Perhaps its docstring.
                    self.names.append(argument.co_consts[0])
                # Its cells are loaded in the order of their names, and then made a tuple.
                cells = len(argument.co_freevars)
                replace(cells and cells + 1, step._replace(operation="CODE", argument=len(self.codes) - 1))
            elif operation == "IMPORT_NAME":
                statement = Import(argument, steps[-1].argument, steps[-2].argument)
                unbound = len(statement.names or (argument,))
                replace(2, step._replace(argument=None))
            elif operation == "IMPORT_FROM" and statement:
                statement = statement._replace(path=(*statement.path, argument))
                steps.append(step._replace(argument=None))
            elif operation.startswith("STORE_") and statement:
                if step.is_variable:
                    self.imports[self._variable(position, argument)].append(statement)
                    self.stores[self._variable(position, argument)] += 1
                number = self._number(Reference("statement" if step.is_variable else "import", statement))
                steps += [_Instruction("IMPORTED", number, step.offset), step]
                unbound -= 1
                statement = statement._replace(path=()) if unbound else None
            elif operation == "STORE_NAME" and steps and (argument, steps[-1].argument) in preamble:
                steps.pop()
            elif operation == "STORE_NAME" and argument == "__doc__" and steps[-1].operation == "LOAD_CONST":
                self.names.append(steps.pop().argument)
            else:
                if step.is_variable and operation.startswith("STORE_"):
                    self.stores[self._variable(position, argument)] += 1
                steps.append(step)
        return steps

    def _encode(self, position: int, steps: list[_Instruction]) -> object:
        code = self.codes[position][0]
        handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
        offsets = [step.offset for step in steps]
        places = [step.argument for step in steps if step.is_jump]
        places += [place for each in handlers for place in (each.start, each.end, each.target)]
        targets = {bisect_left(offsets, place) for place in places}
        for name in _parameters(code):
            self.variables[position, name] = len(self.variables)
        rows: list[Any] = []
        row_of: list[int] = []  # For each step. Several steps may make one row.
        while (at := len(row_of)) < len(steps):
            end = at + 1
            while end < len(steps) and steps[end].operation == "LOAD_ATTR" and end not in targets:
                end += 1
            attributes = tuple(step.argument for step in steps[at + 1 : end])
            # The name of an instance's class counts anyway, and messages often hold it.
            of_class = steps[at].operation == "CALL" and steps[at - 2][:2] == ("LOAD_GLOBAL", "type")
            for before, name in zip(("__class__" if of_class else "", *attributes), attributes, strict=False):
                if before != "__class__" or name not in ("__name__", "__qualname__"):
                    self.mentions.add(name)
            if "open" in attributes:
                self.mentions.add(OPENS)
            if "level" in attributes or steps[at][:2] == ("LOAD_ATTR", "level"):
                self.mentions.add(READS_LEVEL)
            if attributes[-1:] == ("now",) and end < len(steps) and steps[end].operation == "CALL":
                self.mentions.add(CALLS_NOW)
            row_of += [len(rows)] * (end - at)
            around = steps[max(at - 1, 0)], steps[min(end, len(steps) - 1)]
            rows.append(self._row(position, steps[at], attributes, *around))
        row_of.append(len(rows))

        def row_at(offset: int) -> int:
            return row_of[bisect_left(offsets, offset)]

        for at, step in enumerate(steps):
            if step.is_jump:
                rows[row_of[at]] += (row_at(step.argument),)
        guarded = {
            row: (row_at(each.target), each.depth, each.lasti)
            for each in handlers
            for row in range(row_at(each.start), row_at(each.end))
        }
        counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount
        return _parameters(code), counts, code.co_flags & _FLAGS, rows, guarded

    def _row(
        self,
        position: int,
        step: _Instruction,
        attributes: tuple[str, ...],
        before: _Instruction,
        then: _Instruction,
    ) -> tuple[Any, ...]:
        """The encoding of a step, and of the attributes that are read from its result."""
        operation, argument = step.operation, step.argument

        def refer(kind: Any, source: object) -> int:
            assigned = then.argument if then.operation in ("STORE_ATTR", "DELETE_ATTR") else None
            constant = before if then.operation == "CONTAINS_OP" else then
            is_text = constant.operation == "LOAD_CONST" and type(constant.argument) is str
            literal = constant.argument if is_text else None
            return self._number(Reference(kind, source, attributes, assigned, literal))

        # A class body looks in its own namespace first, so there the names count.
        spelled = (argument, attributes) if operation in _IN_CLASS_BODY else None
        if step.is_variable:
            variable, is_load = self._variable(position, argument), operation.startswith("LOAD_")
            imports = self.imports.get(variable, []) if is_load else []
            numbers = [refer("import", each) for each in imports]
            if variable[0] < 0 and is_load:
                return "READ", refer("cell", argument), spelled
            if variable[0] < 0:
                self.writes.append(argument)
            if imports and len(imports) == self.stores[variable]:
                attributes = ()  # It holds nothing else, so the references have them.
            number = self.variables.setdefault(variable, len(self.variables))
            return operation, number, numbers, attributes, spelled
        if operation == "LOAD_CONST":
            self.constants.append(argument)
            if type(argument) in (str, tuple, frozenset):
                texts = (argument,) if type(argument) is str else argument
                for text in texts:
                    if type(text) is str:  # It may be a format, such as "{0.__name__}".
                        self.mentions.update([text, *re.findall(r"(?<=\.)__\w+__(?=.*})", text)])
            return operation, attributes
        if operation in ("STORE_GLOBAL", "DELETE_GLOBAL"):
            self.writes.append(argument)
        elif type(argument) is str and operation.startswith("LOAD_"):
            if operation == "LOAD_ATTR" or not argument.startswith("__"):  # Not the module's own `__name__`.
                self.mentions.add(argument)
            if operation == "LOAD_GLOBAL" or spelled:
                return "READ", refer("global", argument), spelled
        return operation, None if step.is_jump else argument, attributes
