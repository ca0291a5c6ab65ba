"""Liveness analysis on the syntax tree: which variables may yet be read or assigned, at each statement."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from isomorph.compiler.frontend.syntax import Definition, is_endless, reads, writes

# An effect token: a hidden variable, always None, that makes the result depend on the checks of updates in
# place. Without it, the check of an update that is only there for its side effect would be dead code.
CHECKED = "<checked>"


class Usage(NamedTuple):
    """How the rest of a function may use its variables, from one point on."""

    live: frozenset[str] = frozenset()  # May be read before they are assigned.
    assigned: frozenset[str] = frozenset()  # May be assigned.

    def join(self, other: "Usage") -> "Usage":
        return Usage(self.live | other.live, self.assigned | other.assigned)

    def preceded_by(self, read: set[str], written: set[str]) -> "Usage":
        """The transfer function: the usage before a statement that reads and then writes these names."""
        return Usage(self.live - written | read, self.assigned | written)


class Liveness:
    """A backward dataflow analysis that gives the `Usage` `before` and `after` each statement.

    For a loop, `before` also holds at the start of each iteration. In the methods, `leave` and `again` are
    the usage at the targets of `break` and `continue`.
    """

    def __init__(self, definition: Definition) -> None:
        self.before: dict[ast.stmt, Usage] = {}
        self.after: dict[ast.stmt, Usage] = {}
        self._captured = definition.captured | {CHECKED}
        self._block(definition.body, Usage(), Usage(), Usage())

    def is_live(self, name: str, usage: Usage) -> bool:
        # A closure may read what it captured at any time.
        return name in usage.live or name in self._captured

    def _block(self, body: Sequence[ast.stmt], usage: Usage, leave: Usage, again: Usage) -> Usage:
        for statement in reversed(body):
            self.after[statement] = usage
            usage = self.before[statement] = self._statement(statement, usage, leave, again)
        return usage

    def _statement(self, node: ast.stmt, after: Usage, leave: Usage, again: Usage) -> Usage:
        match node:
            case ast.Return():
                return Usage(frozenset(reads(node)))
            case ast.Break():
                return leave
            case ast.Continue():
                return again
            case ast.AnnAssign(value=None):
                return after
            case ast.AugAssign():
                return after.preceded_by(reads(node) | writes(node), writes(node))
            case ast.If():
                then, otherwise = (self._block(b, after, leave, again) for b in (node.body, node.orelse))
                return then.join(otherwise).preceded_by(reads(node.test), set())
            case ast.While() | ast.For():
                done = self._block(node.orelse, after, leave, again)
                head = Usage() if is_endless(node) else done
                # The first pass finds all there is; the second records it inside the body.
                for _ in range(2):
                    body = self._block(node.body, head, after, head)
                    if isinstance(node, ast.For):
                        head = head.join(body.preceded_by(set(), writes(node.target)))
                    else:
                        head = head.join(body).preceded_by(reads(node.test), set())
                return head.preceded_by(reads(node.iter), set()) if isinstance(node, ast.For) else head
        return after.preceded_by(reads(node), writes(node))


def jumps_out(node: ast.stmt, in_loop: bool = False) -> bool:
    """Whether control can do anything but reach the statement after this one."""
    match node:
        case ast.Return():
            return True
        case ast.Break() | ast.Continue():
            return not in_loop
        case ast.If():
            return any(jumps_out(part, in_loop) for part in (*node.body, *node.orelse))
        case ast.While() | ast.For():
            return (
                (is_endless(node) and not _breaks(node.body))
                or any(jumps_out(part, True) for part in node.body)
                or any(jumps_out(part, in_loop) for part in node.orelse)
            )
    return False


def _breaks(body: Sequence[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Break)
        or (isinstance(node, ast.If) and _breaks(node.body))
        or _breaks(getattr(node, "orelse", ()))
        for node in body
    )
