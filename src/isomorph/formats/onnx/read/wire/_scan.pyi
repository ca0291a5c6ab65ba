from collections.abc import Callable
from typing import Any

class Unusual(Exception): ...

class Scan:
    model_spans: list[tuple[int, int]]
    graph_spans: list[tuple[int, int]]
    has_graph: bool
    initializers: list[tuple[list[tuple[int, int]], Any]]
    nodes: list[tuple[int, list[str], list[str], str]]
    def __init__(self, data: Any, lift: Callable[[int, int], object]) -> None: ...
