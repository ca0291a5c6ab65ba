"""What the readers of types and of graphs share: an LALR parser, located errors and a tree transformer."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from isomorph.ir.checks import wrong
from isomorph.structure.printing import brief
from isomorph.structure.traversal import reachable

if TYPE_CHECKING:
    from lark import Lark, Token, Tree

Syntax: TypeAlias = "Tree[Any] | Token"

_DESCRIPTIONS = {
    "$END": "the end of the text",
    "<END-OF-FILE>": "the end of the text",
    "NAME": "a name",
    "STRING": "a string",
    "BYTES": "a byte string",
    "COUNT": "a count",
    "NUMBER": "a number",
    "NODE": "%node",
    "GRAPH": "@graph",
    "DIM": "$dimension",
}
_ESCAPED = re.compile(r'(?:[^\\]++|\\(?:["\\nrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8}))*+')


class Grammar(NamedTuple):
    files: tuple[str, ...]
    starts: tuple[str, ...]  # The rules by which a text may be parsed. They share one parser.


@cache
def _parser(grammar: Grammar) -> Lark:
    from importlib.resources import files

    from lark import Lark

    source = "\n".join(files("isomorph.ir").joinpath(name).read_text("utf-8") for name in grammar.files)
    return Lark(source, parser="lalr", start=list(grammar.starts), maybe_placeholders=False)


def parse_tree(text: str, start: str, grammar: Grammar) -> Tree[Any]:
    """Parse `text` by the rule `start` of the grammar. A syntax error is a located ValueError."""
    from lark import UnexpectedCharacters, UnexpectedToken

    if not isinstance(text, str):
        raise wrong("the text", "a str", text)
    text = text.removeprefix("\ufeff")
    parser = _parser(grammar)
    try:
        return parser.parse(text, start)
    except (UnexpectedCharacters, UnexpectedToken) as error:
        if isinstance(error, UnexpectedCharacters):
            at, found = error.pos_in_stream or 0, repr(error.char)
        elif error.token.type == "$END":
            at, found = len(text.rstrip()), _DESCRIPTIONS["$END"]
        else:
            at, found = error.token.start_pos or 0, brief(str(error.token))
        expected = _expected(parser, text[:at], start)
        line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
        raise ValueError(f"line {line}, column {column}: expected {expected}, found {found}") from None


def _expected(parser: Lark, text: str, start: str) -> str:
    """The tokens that may follow `text`, in words.

    LALR merges states, so a state also lists lookaheads of other contexts. Each is tried by simulating its
    reductions, and kept only if it is then shifted.
    """
    from lark.parsers.lalr_analysis import Shift

    session = parser.parse_interactive(text, start)
    session.exhaust_lexer()
    state = session.parser_state
    table = state.parse_conf.states

    def fits(name: str) -> bool:
        stack = list(state.state_stack)
        while name in table[stack[-1]]:
            action, rule = table[stack[-1]][name]
            if action is Shift:
                return True
            del stack[len(stack) - len(rule.expansion) :]
            stack.append(table[stack[-1]][rule.origin.name][1])
            if name == "$END" and stack[-1] == state.parse_conf.end_state:
                return True
        return False

    names = [name for name in table[state.position] if name.isupper() and fits(name)]
    *others, last = sorted(
        {_DESCRIPTIONS.get(n) or repr(parser.get_terminal(n).pattern.value) for n in names}
    )
    return f"{', '.join(others)} or {last}" if others else last


def error_at(syntax: Any, message: str, around: Iterable[Syntax] = ()) -> ValueError:
    """A ValueError located at the first token of `syntax`.

    Keywords and brackets leave no token, so a tree may have none. Then the innermost of the enclosing trees
    `around` gives the place.
    """
    starts: list[Any] = [*around, syntax]
    for item in reachable(starts, lambda tree: reversed(tree.children), key=id):
        if isinstance(item, str):
            token: Any = item
            return ValueError(f"line {token.line}, column {token.column}: {message}")
    return ValueError(f"line 1, column 1: {message}")


def unquoted(text: str) -> str:
    """The inverse of `quoted` and of `label`."""
    if not text.startswith('"'):
        return str(text)
    body = text[1:-1]
    if "\\" not in body:
        return body
    if not _ESCAPED.fullmatch(body):
        raise ValueError(rf"expected only the escapes \" \\ \n \r \t \x \u and \U in {brief(body)}")
    return body.encode("latin-1", "backslashreplace").decode("unicode_escape")


class Transformer:
    """Builds values from a parse tree bottom-up, by calling the method named after each tree's rule.

    Unlike Lark's own, it lets a subclass turn the tree into a graph, by making a name depend on its
    definition. Each tree is built once. A cycle, or an error in a method, becomes a located ValueError.
    """

    def __init__(self) -> None:
        self._built: dict[int, Any] = {}

    def parts(self, tree: Tree[Any]) -> Iterable[Syntax]:
        """What to build before `tree`, and pass to its method."""
        return tree.children

    def transform(self, root: Tree[Any]) -> Any:
        built = self._built
        if id(root) in built:
            return built[id(root)]
        stack: list[tuple[Tree[Any], Iterator[Syntax], list[Any]]] = [(root, iter(self.parts(root)), [])]
        started = {id(root)}
        while True:
            tree, pending, results = stack[-1]
            for part in pending:
                if isinstance(part, str):
                    results.append(part)
                elif id(part) in built:
                    results.append(built[id(part)])
                elif id(part) in started:
                    raise error_at(tree, "this depends on itself; only a graph's body may mention the graph")
                else:
                    started.add(id(part))
                    stack.append((part, iter(self.parts(part)), []))
                    break
            else:
                try:
                    result = built[id(tree)] = getattr(self, tree.data)(*results)
                except (TypeError, ValueError, OverflowError) as error:
                    raise error_at(tree, str(error), [outer for outer, _, _ in stack]) from None
                stack.pop()
                if not stack:
                    return result
                stack[-1][2].append(result)
