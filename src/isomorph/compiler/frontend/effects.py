"""Which calls must run even if their results are unused: those that may check an update in place."""

from collections import defaultdict

from isomorph import ir
from isomorph.compiler.frontend.syntax import Definition
from isomorph.compiler.patterns import graph_in


class Effects:
    """One reading of a program fills this in. If it has met a check, a second reading acts on it."""

    def __init__(self) -> None:
        self.definitions: dict[ir.FuncGraph | None, Definition] = {}
        self.checking: list[Definition] = []
        # None stands for a callee that is not known, and so may be any function.
        self._callers: defaultdict[Definition | None, set[Definition]] = defaultdict(set)
        self.kept: set[Definition | None] = set()

    def note_call(self, caller: Definition, call: ir.CNode) -> bool:
        """Whether the call must run."""
        callee = self.definitions.get(graph_in(call.inputs[0]))
        self._callers[callee].add(caller)
        return callee in self.kept

    def spread(self) -> None:
        pending: list[Definition | None] = [None, *self.checking]
        while pending:
            if (callee := pending.pop()) not in self.kept:
                self.kept.add(callee)
                pending += self._callers[callee]
