"""A quick reader for text that is laid out as `to_text` writes it: one definition a line, no name twice.

Regular expressions take the lines apart, so the parser sees only the values that are no name or number, and
each spelling once. On any other layout, and on any error, this gives up and leaves the text to `reader.py`.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any

from isomorph.ir.graph import CNode, FuncGraph, GraphNode, ValueNode
from isomorph.ir.text.rules import GRAPH_GRAMMAR, Rules
from isomorph.ir.types.parsing import parse_tree, unquoted
from isomorph.structure.traversal import post_order

# These spell the terminals of the grammar, or a part of what they match.
_STRING = r'"(?:[^"\\\r\n]++|\\.)*+"'
_LABEL = rf"(?:(?:[\w.]++|[^\x00-\x7f\s])++|{_STRING})"
_WORD = r"[A-Za-z_][A-Za-z0-9_]*+"
_CALLEE = rf'[%@]{_LABEL}|(?:prim {_STRING}|{_WORD})(?:<(?:[^"<>#]++|{_STRING})*+>)?'

_DECLARATION = re.compile(rf"const (%{_LABEL}) = (.+)|free (.+)")
_HEADER = re.compile(rf"graph (@{_LABEL})\((.*)\) \{{")
_PARAMETER = re.compile(rf"(%{_LABEL})(?:: (.+))?")
_CALL = re.compile(rf"(%{_LABEL}) = ({_CALLEE})\((.*)\)")
_NUMBER = re.compile(r"-?[0-9]++(?:\.[0-9]++)?(?:e[-+][0-9]++)?")
_PRIMITIVE = re.compile(rf"(?!prim$){_WORD}")
_NAMES = re.compile(rf'([%@]{_LABEL})|{_STRING}|".*')
_NESTING = re.compile(r'["(\[{<#]')
_PUNCTUATION = re.compile(rf'{_STRING}|([(\[{{<])|([)\]}}>])|(, )|(["#])')
# Each use of such a value is built anew: a class may make variables, and tensors and runs spend a budget.
_UNSHARED = re.compile(r"[!{*]")

# The method that builds it; and its name, followed by the other texts that the method takes.
_Definition = tuple[Callable[..., object], tuple[str, ...]]


def read_lines(text: str) -> FuncGraph | None:
    """The first graph of `text`, or None if it takes the general reader."""
    try:
        return _LineReader(text).read(text.removeprefix("\ufeff"))
    except (TypeError, ValueError, OverflowError, KeyError):
        return None


def _parts(pattern: re.Pattern[str], text: str) -> tuple[Any, ...]:
    if found := pattern.fullmatch(text):
        return found.groups()
    raise ValueError("an unusual layout")


def _items(text: str) -> list[str]:
    """Split a list at its outermost commas."""
    if not _NESTING.search(text):
        return text.split(", ") if text else []
    items, depth, start = [], 0, 0
    for found in _PUNCTUATION.finditer(text):
        if (kind := found.lastindex) is None:
            continue
        if kind == 4:
            raise ValueError("a comment, or a string that does not end")
        depth += (kind == 1) - (kind == 2)
        if kind == 3 and not depth:
            items.append(text[start : found.start()])
            start = found.end()
    return [*items, text[start:]]


def _refuse_cycle(name: str) -> None:
    raise ValueError(f"{name} depends on itself")


class _LineReader(Rules):
    """Names are kept as they are spelled, so one that is quoted only at times is not found."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self._outer: dict[str, _Definition] = {}  # Parameters, constants and graphs.
        self._calls: dict[str, tuple[str, str, str]] = {}  # The graph, the callee and the arguments.
        self._count = 0  # Of the definitions.
        self._defined: dict[str, Any] = {}
        self._finished: dict[str, bool] = {}
        self._trees: dict[tuple[str, str], Any] = {}
        self._callees: dict[str, GraphNode] = {}
        self._values: dict[str, Any] = {}

    def read(self, text: str) -> FuncGraph:
        results = dict(self._scan(text))
        names = [*self._outer, *self._calls]
        distinct = {name[0] + unquoted(name[1:]) if '"' in name else name for name in names}
        if not results or len(distinct) != self._count:
            raise ValueError("no graph, or a name twice")
        for name in names:
            try:
                self._define(name)
            except KeyError:  # It needs a later line.
                for each in post_order([name], self._needs, self._finished, _refuse_cycle):
                    self._define(each)
        for name, result in results.items():
            if result != "?":
                self._defined[name].output = self._operand(result)
        first: FuncGraph = self._defined[next(iter(results))]
        return first

    def _scan(self, text: str) -> Iterator[tuple[str, str]]:
        """Note each definition, and give the name and the result of each graph."""
        stripped = (line.strip(" \t\r") for line in text.removeprefix("format 1\n").split("\n"))
        lines = (line for line in stripped if line and line[0] != "#")
        graph = ""
        for line in lines:
            if not graph and not line.startswith("graph"):
                name, value, free = _parts(_DECLARATION, line)
                if free:
                    self._note_parameter(free)
                else:
                    self._note(self._const, name, value)
                continue
            graph, parameters = _parts(_HEADER, line)
            self._note(self._graph, graph, *map(self._note_parameter, _items(parameters)))
            while found := _CALL.fullmatch(line := next(lines, "")):
                self._calls[found[1]] = graph, found[2], found[3]
                self._count += 1
            if not line.startswith("return ") or next(lines, "") != "}":
                raise ValueError("an unusual layout")
            yield graph, line.removeprefix("return ")

    def _note(self, build: Callable[..., object], *texts: str) -> None:
        self._outer[texts[0]] = build, texts
        self._count += 1

    def _note_parameter(self, text: str) -> str:
        name, abstract = _parts(_PARAMETER, text)
        self._note(self._parameter, name, abstract or "")
        return str(name)

    def _needs(self, name: str) -> list[str]:
        texts = self._calls.get(name) or self._outer[name][1][1:]
        return [each for text in texts for each in _NAMES.findall(text) if each and each not in self._defined]

    def _define(self, name: str) -> None:
        defined = self._defined
        if name in defined:
            return
        if call := self._calls.get(name):
            graph, callee, arguments = call
            inputs = self._callees.get(callee) or self._callee(callee), *map(self._operand, _items(arguments))
            defined[name] = CNode(defined[graph], inputs, unquoted(name[1:]))
        else:
            build, texts = self._outer[name]
            defined[name] = build(*texts)

    def _const(self, name: str, value: str) -> object:
        return self.const(name, self._parse("value", value))

    def _parameter(self, name: str, abstract: str) -> object:
        return self.parameter(name, self._parse("abstract", abstract) if abstract else None)

    def _graph(self, name: str, *parameters: str) -> object:
        return self.graph(name, tuple([self._defined[each] for each in parameters]))

    def _callee(self, text: str) -> GraphNode:
        if text[0] in "%@":
            return self._operand(text)
        node = self._input(
            self.primitive(text) if _PRIMITIVE.fullmatch(text) else self._parse("callee", text)
        )
        if not _UNSHARED.search(text):
            self._callees[text] = node
        return node

    def _operand(self, text: str) -> GraphNode:
        if text[:1] in ("%", "@"):
            item = self._defined[text]
            return item if type(item) is CNode else self._input(item)
        if (value := self._values.get(text)) is not None:
            return ValueNode(value)
        is_number = _NUMBER.fullmatch(text)
        node = ValueNode(self.number(text)) if is_number else self._input(self._parse("value", text))
        if type(node) is ValueNode and not node.name and (is_number or not _UNSHARED.search(text)):
            self._values[text] = node.value
        return node

    def _parse(self, rule: str, text: str) -> Any:
        if (rule, text) not in self._trees:
            # After a space, a byte order mark is not skipped.
            self._trees[rule, text] = parse_tree(f" {text}", rule, GRAPH_GRAMMAR)
        self._built.clear()
        return self.transform(self._trees[rule, text])

    def node(self, name: str) -> Any:
        return self._defined[name]

    graph_name = node
