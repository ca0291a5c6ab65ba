"""Context sensitivity: a *frame* is a graph in one calling context, and `Frames` limits their number."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from isomorph import ir
from isomorph.compiler.inference import facts
from isomorph.compiler.inference.facts import Closure, Fact

# Rounds of a loop or recursion that are followed exactly, while all its conditions are known.
UNROLLED = 40
# Rounds of widening after that, each with its arguments joined to those of the one before.
WIDENED = 6
# Frames of one graph before values are forgotten, and before all further calls share one frame.
LIMITS = (100, 200)
# Once the program as a whole has `CROWD` frames, the tighter limits hold.
CROWD = 4000
CROWDED_LIMITS = (2, 12)
# Frames made for one call of one frame, as its arguments grow. A chain of closures would grow for ever.
PER_CALL = 4
# How often a value may get deeper before its depth is fixed.
DEEPENINGS = 4


class Cell:
    """The fact of one node in one frame. It only ever moves up the lattice."""

    __slots__ = ("deepenings", "fact", "followers", "readers")

    def __init__(self, fact: Fact = facts.NEVER) -> None:
        self.fact = fact
        self.deepenings = 0
        # The calls to look at again when it grows, and the cells that include it.
        self.readers: dict[tuple[Frame, int], None] = {}
        self.followers: list[Cell] = []

    def include(self, fact: Fact) -> bool:
        """Join `fact` into it, widening if it keeps getting deeper. Return whether it has grown."""
        old = self.fact
        new = facts.bounded(facts.join([old, fact]))
        if old and new.depth > old.depth:
            self.deepenings += 1
            if self.deepenings > DEEPENINGS:
                new = facts.prune(new, old.depth)
        self.fact = new
        return new != old


class Frame:
    """A graph with the facts of its arguments, and a cell for each of its nodes.

    A shared frame is context-insensitive: it stands for many calls, and joins their arguments and scopes.
    """

    def __init__(self, number: int, graph: ir.FuncGraph, arguments: Sequence[Fact] | None) -> None:
        self.number = number
        self.graph = graph
        self.is_shared = arguments is None
        self.arguments = arguments or ()
        self.scopes: list[Frame] = []
        self.cells: dict[ir.GraphNode, Cell] = {}
        # Of a shared frame: the free variables asked for so far.
        self.captured: dict[ir.GraphNode, Cell] = {}
        self.callees: dict[ir.CNode, list[Frame]] = {}
        self.errors: dict[ir.CNode, str] = {}
        self.is_started = False
        # The rest describes the chain of calls that first led here.
        self.caller: Frame | None = None
        self.active = 0  # One bit for each graph on it.
        self.guesses = 0  # Its calls that had a choice of callees, such as an unknown branch.
        self.rounds = 0
        self.widenings = 0
        # The last frame not entered by a tail call: a function, whose branches and loops are tail calls.
        self.function = self


class Frames:
    """Chooses the frame for each call. A graph gets a bounded number of them, which is why inference ends."""

    def __init__(self) -> None:
        self.all: list[Frame] = []
        self._by_context: dict[tuple[Closure, tuple[Fact, ...]], Frame] = {}
        self._shared: dict[ir.FuncGraph, Frame] = {}
        self._counts: Counter[ir.FuncGraph] = Counter()
        self._made_for: Counter[tuple[Frame | None, ir.CNode | None, ir.FuncGraph]] = Counter()
        self._bits: dict[ir.FuncGraph, int] = {}

    def previous_round(self, caller: Frame | None, graph: ir.FuncGraph) -> Frame | None:
        """The innermost frame of `graph` on the chain that leads to `caller`."""
        if caller is None or not caller.active & self._bits.get(graph, 0):
            return None
        while caller is not None and caller.graph is not graph:
            caller = caller.caller
        return caller

    def enter(
        self, caller: Frame | None, callee: Closure, given: Sequence[Fact], call: ir.CNode | None, guess: bool
    ) -> Frame:
        """The frame that stands for this call: one whose arguments include those given."""
        graph, arguments = callee.code, tuple(given)
        assert isinstance(graph, ir.FuncGraph)
        if frame := self._by_context.get((callee, arguments)):
            return frame
        guesses = (caller.guesses if caller else 0) + guess
        exact, distinct = LIMITS if len(self.all) < CROWD else CROWDED_LIMITS
        if self._counts[graph] >= exact:
            arguments = tuple(map(facts.broaden, arguments))
        share = self._counts[graph] >= distinct or self._made_for[caller, call, graph] >= PER_CALL
        rounds = widenings = 0
        if previous := self.previous_round(caller, graph):
            rounds, widenings = previous.rounds + 1, previous.widenings
            if previous.is_shared:
                share = True
            elif guesses > previous.guesses or rounds > UNROLLED:
                pairs = zip(previous.arguments, arguments, strict=True)
                arguments = tuple(facts.bounded(facts.join(pair)) for pair in pairs)
                widenings += 1
                share = share or widenings > WIDENED
        frame = self._by_context.get((callee, arguments)) or (self._shared.get(graph) if share else None)
        if frame:
            return frame

        frame = Frame(len(self.all), graph, None if share else arguments)
        self.all.append(frame)
        self._counts[graph] += 1
        self._made_for[caller, call, graph] += 1
        if share:
            self._shared[graph] = frame
        else:
            self._by_context[callee, arguments] = frame
            frame.scopes = [callee.scope] if callee.scope else []
        frame.caller, frame.guesses, frame.rounds, frame.widenings = caller, guesses, rounds, widenings
        frame.active = self._bits.setdefault(graph, 1 << len(self._bits)) | (caller.active if caller else 0)
        if caller and call is caller.graph.output:
            frame.function = caller.function
        return frame
