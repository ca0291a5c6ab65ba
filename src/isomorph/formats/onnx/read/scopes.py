"""The names that a graph and the graphs around it define."""

from isomorph.formats.onnx.model import Scope
from isomorph.formats.onnx.names import text
from isomorph.formats.onnx.read.wiring import Constant, OnnxValue
from isomorph.programs.errors import ModelError, cannot_decide
from isomorph.structure import structural_equal


class Names:
    """One lexical scope: the names that a graph defines. It refuses shadowing that runtimes disagree on."""

    def __init__(self, path: Scope, outer: "Names | None") -> None:
        self.path = path
        self.outer = outer
        self.defined: dict[str, OnnxValue | Constant] = {}
        # What stands for each name that has a quantization annotation.
        self.annotated: dict[str, OnnxValue] = {}
        # The outputs that hide an outer name, each with its node's position, and the node being resolved.
        self._hiding: dict[str, int] = {}
        self.position = 0
        self._positions: dict[str, int] = {}  # Of the node that defines each name that is no call's.
        # The results of later nodes that subgraphs use, in an unsorted file, and those that they hide.
        self._captured: set[str] = set()
        self._hidden: set[str] = set()

    def note_hiding(self, outputs: list[str]) -> None:
        outer = self.outer
        while outer:
            self._hiding |= {name: self.position for name in outputs if name in outer.defined}
            outer = outer.outer

    def define(self, name: str, definition: OnnxValue | Constant) -> None:
        if not name:
            raise ModelError("an input or an initializer has no name")
        if self.defined.setdefault(name, definition) is not definition:
            raise ModelError(f"{text(name)!r} is defined twice")
        if isinstance(definition, Constant) or not definition.call:
            self._positions[name] = self.position
        if self.outer and isinstance(definition, Constant):
            self.outer._refuse_hiding(name, definition)

    def direct(self) -> dict[str, OnnxValue | Constant]:
        """Definitions of which `use` would give each `OnnxValue` as it is."""
        return {} if self._hiding or self.annotated else self.defined

    def _refuse_hiding(self, name: str, inner: Constant) -> None:
        """Refuse a subgraph's constant that hides a different outer value.

        The specification forbids that but the checker does not, and runtimes may take the outer value.
        """
        found = self.defined.get(name)
        if isinstance(found, Constant):
            if not structural_equal(found.tensor.value(), inner.tensor.value()):
                raise _hides(name)
        elif found is not None:
            if not found.call or found.call.position < self.position or name in self._captured:
                raise _hides(name)
            self._hidden.add(name)
        if self.outer:
            self.outer._refuse_hiding(name, inner)

    def defines(self, name: str) -> bool:
        return name in self.defined

    def find(self, name: str) -> OnnxValue | Constant | None:
        return self.defined.get(name) or (self.outer.find(name) if self.outer else None)

    def use(self, name: str) -> OnnxValue:
        # A runtime that goes through the nodes in order gives such a use the outer value.
        if self._hiding and self._hiding.get(name, 0) > self.position:
            raise cannot_decide(
                f"{text(name)!r} is used before a node that hides the outer value of that name"
            )
        found = self.annotated.get(name) or self.defined.get(name)
        if isinstance(found, OnnxValue):
            return found
        if found:
            return OnnxValue(found.name, constant=found)
        if self.outer is None:
            raise ModelError(f"{text(name)!r} is used but never defined")
        self.outer._note_capture(name)
        return self.outer.use(name)

    def _note_capture(self, name: str) -> None:
        found = self.defined.get(name)
        call = found.call if isinstance(found, OnnxValue) else None
        if (call.position if call else self._positions.get(name, -1)) >= self.position:
            self._captured.add(name)
            if name in self._hidden:
                raise _hides(name)


def _hides(name: str) -> ModelError:
    return cannot_decide(f"the constant {text(name)!r} of a subgraph hides an outer value of that name")
