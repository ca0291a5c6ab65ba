"""Translates statements. Control flow becomes calls of nested graphs.

An `if` is a `switch` between two graphs. A loop is a header graph that takes the loop-carried variables and
is tail-called for each iteration. Parameters do the work of the phi nodes of SSA form.
"""

import ast
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple

from isomorph import ir
from isomorph.compiler.frontend import prelude
from isomorph.compiler.frontend.aliasing import AliasAnalysis, CallSummaries
from isomorph.compiler.frontend.desugar import Comprehension, Update
from isomorph.compiler.frontend.emitter import Static, Value
from isomorph.compiler.frontend.liveness import CHECKED, Liveness, jumps_out
from isomorph.compiler.frontend.scope import Context, Translator
from isomorph.compiler.frontend.syntax import Definition, is_endless, walk, writes
from isomorph.compiler.frontend.updates import Updates
from isomorph.compiler.graphs import finish
from isomorph.compiler.operations import primitive_name
from isomorph.structure.locks import cached_property


class End(NamedTuple):
    """A path that has reached the end of a statement. Its graph has no output yet."""

    graph: ir.FuncGraph
    variables: dict[str, Value]


class Loop(NamedTuple):
    """An enclosing loop: `again` emits the jump to its next iteration, and `ends` collects its exits."""

    again: Callable[[], None]
    ends: list[End]


class Items(NamedTuple):
    """What a `for` loops over, as a length and a way to index it."""

    length: Value
    at: Callable[[Value, str], Value]  # From an index and a label.
    sources: Sequence[Value]


class Statements(Updates):
    """The top layer of the translator: `translate` fills `graph` with the body of one function.

    `owned` names the parameters that it may update in place, because the caller has no more use for them.
    """

    def __init__(
        self,
        library: Translator,
        graph: ir.FuncGraph,
        definition: Definition,
        context: Context,
        owned: frozenset[str],
        summaries: CallSummaries,
    ) -> None:
        super().__init__(library, graph, definition, context)
        self._owned = owned
        self._summaries = summaries
        self._liveness = Liveness(definition)
        self._loops: list[Loop] = []
        self.iterated = []

    def translate(self) -> None:
        if self._block(self.definition.body):
            self._return(Static(None))

    def _return(self, value: Value) -> None:
        finish(self.graph, self.checked(value))

    def _may_check(self, node: ast.AST) -> bool:
        """Whether `node` may run something for its errors alone, such as the check of an update in place."""
        if isinstance(node, ast.stmt) and self._unread(node):
            return True
        if isinstance(node, ast.Call | Comprehension):
            return self.definition in self.translator.effects.effectful
        if isinstance(node, Update):
            return self.exact_aliasing().observers[node].may_exist(node)
        return isinstance(node, ast.AugAssign) and self.is_visible(node)

    def _unread(self, node: ast.stmt) -> list[str]:
        """The variables that an assignment writes and nothing reads. Their values must still be computed."""
        if not self.library.externals.lift or not isinstance(
            node, ast.Assign | ast.AnnAssign | ast.AugAssign | Update
        ):
            return []
        if isinstance(getattr(node, "value", None), ast.Constant) and not isinstance(node, ast.AugAssign):
            return []
        return sorted(
            name for name in writes(node) if not self._liveness.is_live(name, self._liveness.after[node])
        )

    def _analysed(self, exact: bool) -> AliasAnalysis:
        hidden, function = set(self.context.enclosing), self.context.function
        return self._summaries.analyse(
            function, self.definition, self._liveness, hidden, set(self._owned), exact
        )

    @cached_property
    def _aliasing(self) -> AliasAnalysis:
        return self._analysed(False)

    @cached_property
    def _exact(self) -> AliasAnalysis:
        return self._analysed(True)

    def exact_aliasing(self) -> AliasAnalysis:
        return self._exact

    def is_unseen(self, node: ast.AST) -> bool:
        return node not in self._exact.visible

    def is_visible(self, node: ast.AST) -> bool:
        return node in self._aliasing.visible

    def _block(self, body: Sequence[ast.stmt]) -> bool:
        """Translate statements. Like `_statement`, `_if` and `_loop`, return whether control goes on."""
        for statement in body:
            self.changing = self._liveness.before[statement].assigned
            with self.at(statement):
                if not self._statement(statement):
                    return False
                for value in map(self.variables.get, self._unread(statement)):
                    if isinstance(value, ir.CNode):
                        self.run_anyway(value)
        return True

    def _statement(self, node: ast.stmt) -> bool:
        match node:
            case ast.Return():
                self._return(self.operand(node.value) if node.value else Static(None))
                return False
            case ast.Break():
                self._loops[-1].ends.append(End(self.graph, self.variables))
                return False
            case ast.Continue():
                self._loops[-1].again()
                return False
            case ast.If():
                return self._if(node)
            case ast.While() | ast.For():
                return self._loop(node)
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Lambda() as function):
                self.variables[name] = self.closure(function, name)
            case ast.Assign():
                self._assign(node.targets, node.value)
            case ast.AnnAssign(value=ast.expr() as value):
                self._assign([node.target], value)
            case ast.AugAssign(target=ast.Name(id=name)):
                self.augment(node, name)
            case Update():
                self.update(node)
            case ast.FunctionDef():
                defined: Value = self.closure(node, node.name)
                for decorator in reversed(node.decorator_list):
                    with self.at(decorator):
                        defined = self.call(self.expression(decorator), [self.close(defined)], {})
                self.variables[node.name] = defined
            case ast.Expr() if not isinstance(node.value, ast.Constant):
                # A call of a function may still raise, or change its argument, which is then refused.
                result = self.expression(node.value) if isinstance(node.value, ast.Call) else None
                if not isinstance(result, ir.CNode) or primitive_name(result):
                    raise self.error("this value is not used, and compiled code has no side effects")
        return True

    def _assign(self, targets: Sequence[ast.expr], source: ast.expr) -> None:
        for target, value in self._match(targets, source):
            self._store(target, value)

    def _match(self, targets: Sequence[ast.expr], source: ast.expr) -> list[tuple[ast.expr, Value]]:
        """Pair each target with its value. ``a, b = x, y`` builds no tuple."""
        match targets, source:
            case [ast.Tuple(elts=names)], ast.Tuple(elts=parts) if len(names) == len(parts):
                return [pair for n, part in zip(names, parts, strict=True) for pair in self._match([n], part)]
        value = self.expression(source, getattr(targets[0], "id", ""))
        return [(target, value) for target in targets]

    def _store(self, target: ast.expr, value: Value) -> None:
        if isinstance(target, ast.Name):
            self.variables[target.id] = value
            return
        assert isinstance(target, ast.Tuple | ast.List), "a Definition has no other targets"
        with self.at(target):
            items = self.emit("unpack", value, Static(len(target.elts)))
            for index, part in enumerate(target.elts):
                self._store(part, self.emit("getitem", items, Static(index), name=getattr(part, "id", "")))

    def _if(self, node: ast.If) -> bool:
        test = self.operand(node.test)
        if self.translator.effects.is_ordered and jumps_out(node):  # The checks so far must not wait for it.
            test = self.checked(test)
        start = End(self.graph, self.variables)
        branches = self.block_graph("then"), self.block_graph("else")
        with self.at(node.test):
            call = self.switch(test, *branches)
        ends = []
        for graph, body in zip(branches, (node.body, node.orelse), strict=True):
            self.graph, self.variables = graph, dict(start.variables)
            if self._block(body):
                ends.append(End(self.graph, self.variables))
        return self._join(node, start, call, ends)

    def _loop(self, node: ast.While | ast.For) -> bool:
        usage = self._liveness.before[node]
        items = self._items(node.iter) if isinstance(node, ast.For) else None
        assigned = writes(*node.body, *([node.target] if isinstance(node, ast.For) else []))
        if any(map(self._may_check, walk([node]))):
            assigned.add(CHECKED)
        for name in sorted(assigned & usage.live - self.variables.keys()):
            self.variables[name] = self.unassigned()
        carried = [n for n in self.variables if n in assigned and self._liveness.is_live(n, usage)]
        header = self.block_graph("for" if items else "while", [*(["index"] if items else []), *carried])

        def enter(*counter: Value) -> ir.CNode:
            self.changing = usage.assigned
            return self.emit(
                ir.ValueNode(header), *counter, *[self.close(self.variables[n]) for n in carried]
            )

        def again() -> None:
            counter = [self.emit("add", header.parameters[0], Static(1))] if items else []
            finish(self.graph, enter(*counter))

        start = End(self.graph, self.variables)
        call = enter(Static(0)) if items else enter()
        variables = {name: value for name, value in self.variables.items() if name not in assigned}
        variables.update(zip(carried, header.parameters[bool(items) :], strict=True))
        self._doubt([variables[name] for name in carried if self.is_unsure(self.variables[name])])
        self.graph, self.variables = header, dict(variables)
        done = None
        if not is_endless(node):
            body, done = self.block_graph("body"), self.block_graph("done")
            with self.at(node.iter if isinstance(node, ast.For) else node.test):
                if isinstance(node, ast.While):
                    test = self.operand(node.test)
                    variables[CHECKED] = self.variables[CHECKED]
                else:
                    assert items
                    test = self.emit("lt", header.parameters[0], items.length)
                finish(header, self.switch(test, body, done))
                self.graph = body
                if isinstance(node, ast.For) and items:
                    self._store(node.target, items.at(header.parameters[0], getattr(node.target, "id", "")))
        self._loops.append(Loop(again, []))
        self.iterated.append(items.sources if items else ())
        if self._block(node.body):
            again()
        self.iterated.pop()
        ends = self._loops.pop().ends
        if done is not None:
            self.graph, self.variables = done, variables
            if self._block(node.orelse):
                ends.append(End(self.graph, self.variables))
        return self._join(node, start, call, ends)

    def _items(self, node: ast.expr) -> Items:
        with self.at(node):
            if isinstance(node, ast.Call) and (items := self._iterator(node)):
                return items
            sequence = self.emit("items_of", self.operand(node))
            return self._indexed(sequence)

    def _indexed(self, sequence: Value) -> Items:
        length = self.emit("len", sequence)
        return Items(length, lambda i, name: self.emit("getitem", sequence, i, name=name), [sequence])

    def _doubt(self, values: Sequence[Value]) -> None:
        """Note that the variables with these values may be unassigned."""
        self.translator.unsure.update(each for each in values if isinstance(each, ir.GraphNode))

    def _iterator(self, node: ast.Call) -> Items | None:
        """The items of a call of `reversed`, `enumerate` or `zip`. None for any other call."""
        callee = self.look_up(node.func.id) if isinstance(node.func, ast.Name) else None
        known = callee.value if isinstance(callee, Static) else None
        keywords = {keyword.arg: keyword.value for keyword in node.keywords}
        if known is reversed and len(node.args) == 1 and not keywords:
            sequence = self.emit("items_of", self.operand(node.args[0]))
            length = self.emit("len", sequence)
            last = self.emit("sub", length, Static(1))
            return Items(
                length,
                lambda i, n: self.emit("getitem", sequence, self.emit("sub", last, i), name=n),
                [sequence],
            )
        if (
            known is enumerate
            and node.args
            and len(node.args) + len(keywords) <= 2
            and {*keywords} <= {"start"}
        ):
            inner = self._items(node.args[0])
            offsets = [self.operand(offset) for offset in (*node.args[1:], *keywords.values())]

            def numbered(index: Value, name: str) -> Value:
                count = self.emit("add", index, *offsets) if offsets else index
                return self.emit("make_tuple", count, inner.at(index, ""), name=name)

            return Items(inner.length, numbered, inner.sources)
        if known is zip and len(node.args) == 1 and isinstance(node.args[0], ast.Starred) and not keywords:
            rows = self.operand(node.args[0].value)
            return self._indexed(self.call(Static(prelude.columns), [rows], {}))._replace(sources=[rows])
        if known is zip and node.args and {*keywords} <= {"strict"}:
            columns = [self._items(argument) for argument in node.args]
            lengths = [column.length for column in columns]
            shortest = reduce(partial(self.emit, "min2"), lengths)
            match keywords.get("strict"):
                case None | ast.Constant(value=False):
                    pass
                case ast.Constant(value=True):
                    # Unpacking raises the ValueError, though before the first round and not after the last.
                    longest = reduce(partial(self.emit, "max2"), lengths)
                    indices = self.emit("range", Static(0), longest, Static(1))
                    shortest = self.emit("len", self.emit("unpack", indices, shortest))
                case _:
                    raise self.error("zip() needs strict=True or strict=False written out in compiled code")
            return Items(
                shortest,
                lambda i, n: self.emit("make_tuple", *[c.at(i, "") for c in columns], name=n),
                [source for column in columns for source in column.sources],
            )
        if known is reversed or known is enumerate or known is zip:
            raise self.error(f"these arguments of {known.__name__}() are not supported")
        return None

    def _join(self, node: ast.stmt, start: End, call: ir.CNode, ends: Sequence[End]) -> bool:
        """Merge the paths `ends` that leave the statement `node`, which `call` runs from `start`.

        If nothing jumps out of it, each end returns its variables and the starting graph goes on, so that
        graphs nest no deeper than the source. Otherwise each end tail-calls a graph for the code that
        follows.
        """
        returns = bool(ends) and not jumps_out(node)
        if not returns:
            finish(start.graph, call)
            if len(ends) <= 1:
                self.graph, self.variables = ends[0] if ends else start
                return bool(ends)
        usage = self._liveness.after[node]
        self.changing = usage.assigned
        kept = {n: v for n, v in start.variables.items() if all(end.variables.get(n) is v for end in ends)}
        for name in sorted(usage.live & {name for end in ends for name in end.variables}):
            for end in ends:
                if name not in end.variables:
                    with self.inside(end.graph):
                        end.variables[name] = self.unassigned()
        names = [
            name
            for name in ends[0].variables
            if name not in kept
            and self._liveness.is_live(name, usage)
            and all(name in e.variables for e in ends)
        ]
        after = self.block_graph("after", names)
        for end in ends:
            self.graph, self.variables = end
            values = [self.node(self.close(end.variables[name])) for name in names]
            if not returns:
                finish(end.graph, self.emit(ir.ValueNode(after), *values))
            else:
                finish(end.graph, values[0] if len(values) == 1 else self.emit("make_tuple", *values))
        self.graph, self.variables = start.graph if returns else after, kept
        if not returns:
            kept.update(zip(names, after.parameters, strict=True))
        elif len(names) == 1:
            kept[names[0]] = self.emit(call.inputs[0], *call.inputs[1:], name=names[0].strip("<>"))
        else:
            kept.update(
                {n: self.emit("getitem", call, Static(i), name=n.strip("<>")) for i, n in enumerate(names)}
            )
        self._doubt(
            [kept[name] for name in names if any(self.is_unsure(end.variables[name]) for end in ends)]
        )
        return True
