"""What differs between two models without counting."""

from collections import Counter
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

from isomorph import ir
from isomorph.formats.onnx.dialect import first_few, operator_text, projection
from isomorph.formats.onnx.model import Model

_KEYS_SHOWN = 4


class Remarks(NamedTuple):
    # From each matched value of the left main graph to its name on the right.
    names: dict[str, str]
    # For the heading: "738 renamed values, node order".
    ignored: str
    notes: list[str]


def remarks(left: Model, right: Model, pairs: Iterable[tuple[Any, Any]]) -> Remarks:
    """`pairs` are the matched parameters, calls and constants of all graphs."""
    defined = {name for name, _ in left.source.nodes[()]}
    names: dict[str, str] = {}
    renamed: set[object] = set()
    inputs, outputs = set(left.graph.parameters), set(left.source.output_names)
    inner_constants = {name for scope, nodes in left.source.nodes.items() if scope for name, _ in nodes}
    for a, b in pairs:
        if isinstance(a, ir.FuncGraph) or not a.name or not b.name:
            continue
        if isinstance(a, ir.CNode):
            in_main = a.graph is left.graph and b.graph is right.graph
        elif isinstance(a, ir.ValueNode):
            in_main = a.name in defined or a.name not in inner_constants
        else:
            in_main = a in inputs
        if in_main:
            # A call of several outputs is named after the first, and an output knows better.
            if isinstance(a, ir.CNode) and projection(a):
                names[a.name] = b.name
            else:
                names.setdefault(a.name, b.name)
        is_public = in_main and left.input_names is not None and (a in inputs or a.name in outputs)
        if a.name != b.name and not is_public:
            renamed.add(a.name if in_main else (a.name, getattr(a, "graph", None)))

    ignored = [f"{len(renamed):,} renamed value{'s' * (len(renamed) > 1)}"] if renamed else []
    places = {name: place for place, (name, _) in enumerate(right.source.nodes[()])}
    order = [places[names[name]] for name, _ in left.source.nodes[()] if names.get(name) in places]
    if any(first > second for first, second in pairwise(order)):
        ignored.append("node order")
    notes = [
        _note(subject, mine, right.source.ignored[subject])
        for subject, mine in left.source.ignored.items()
        if mine != right.source.ignored[subject]
    ]
    return Remarks(dict(sorted(names.items())), ", ".join(ignored), notes)


def doubted_weights(left: Model, right: Model) -> list[str]:
    """Why constants that look like weights were neither skipped nor given a tolerance."""
    names = sorted({*left.source.unknown_operators, *right.source.unknown_operators})
    if not names:
        return []
    shown = first_few(list(map(operator_text, names)), _KEYS_SHOWN)
    return [f"constants that reach an unknown operator may decide a shape, so they count: {shown}"]


def _note(subject: str, a: tuple[Any, ...], b: tuple[Any, ...]) -> str:
    if subject in ("ir_version", "producer", "model version"):
        before, after = (" ".join(map(str, each)).strip()[:80] or "(none)" for each in (a, b))
        detail = f"{before} -> {after}"
    elif subject == "metadata":
        keys = sorted({key[:80] for key, _ in (Counter(a) - Counter(b)) + (Counter(b) - Counter(a))})
        detail = first_few(keys, _KEYS_SHOWN)
    else:
        detail = f"{len(a):,} in a, {len(b):,} in b"
    verb = "differ, which does" if subject.endswith("s") else "differs, which does"
    return f"{subject} {verb} not count ({detail})"
