from array import array
from collections.abc import Callable, Container, Sequence

from isomorph import ir
from isomorph.compare.graphs.constants import Constants
from isomorph.compare.graphs.dialect import Vertex

class Numbering:
    nodes: list[Vertex]
    finders: list[Vertex]
    representatives: list[int]
    numbers: dict[Vertex, int]
    owners_of_calls: set[ir.FuncGraph]
    starts: array[int]
    targets: array[int]
    def __init__(
        self,
        root: ir.FuncGraph,
        open_vertex: Callable[[Vertex], tuple[Sequence[Vertex], Sequence[Vertex]]],
        projection: Callable[[ir.CNode], object],
        constants: Constants,
        paired: Container[int],
    ) -> None: ...
