"""The rows of the weights table with their names, and the words for a weight that has changed."""

import math
from collections.abc import Iterator, Mapping, Sequence

from isomorph import ir
from isomorph.compare.graphs.describe.messages import value_change
from isomorph.compare.graphs.dialect import is_small
from isomorph.compare.tensors import tensor_message
from isomorph.programs.skeleton.steps import Skeleton
from isomorph.programs.weights.lookalikes import nearest
from isomorph.programs.weights.relation import Distance, Verdict, relate
from isomorph.programs.weights.table import Pair, Table
from isomorph.programs.weights.weight import Weight
from isomorph.report.outline import percent
from isomorph.report.records import WeightRow
from isomorph.structure import structural_equal


def rows(skeletons: Sequence[Skeleton], verdicts: Mapping[Pair, Verdict]) -> dict[Pair, WeightRow]:
    """In the order of A's graph, and then those that only B has."""

    def place(pair: Pair) -> tuple[int, int]:
        side = int(pair[0] is None)
        return side, skeletons[side].users[pair[side]]

    found = {}
    for pair in sorted(verdicts, key=place):
        relation, distance = verdicts[pair]
        modules = (_module(skeleton, node) for skeleton, node in zip(skeletons, pair, strict=True) if node)
        left, right = (None if node is None else node.name for node in pair)
        found[pair] = WeightRow(
            left, right, next(filter(None, modules), None), relation, distance and distance.error
        )
    return found


def _module(skeleton: Skeleton, node: ir.ValueNode) -> str:
    """That of the first node that takes the weight, or else the start of a name such as "fc1.weight"."""
    graph, number = skeleton.graph, skeleton.users[node]
    while True:
        user = graph.nodes[number]
        module = graph.dialect.module(user) if isinstance(user, ir.CNode) else ""
        if module or number not in skeleton.chores or not graph.above[number]:
            break
        number = graph.above[number][0]  # Converters leave the casts that they insert without a name.
    return module or ("" if "/" in node.name else node.name.rpartition(".")[0])


def measures(distance: Distance | None) -> str:
    """The error and the cosine, in words."""
    if distance is None:
        return ""
    if not math.isfinite(distance.dd):
        return "it has NaN or infinity in other places"
    if distance.aa and not distance.bb:
        return "all zero in B, error 100%"
    if distance.bb and not distance.aa:
        return "all zero in A"
    cosine = "" if distance.cosine is None else f", cosine {round(distance.cosine, 2) + 0:.2f}"
    return f"error {percent(distance.error)}{cosine}"


def is_transposed(a: Weight, b: Weight) -> bool:
    """Whether `b` is `a` with its first two axes swapped, or its last two."""
    axes = list(range(len(b.shape)))
    orders = {(1, 0, *axes[2:]), (*axes[:-2], *axes[:-3:-1])} if len(axes) > 1 else ()
    swapped = [b.transposed(*order) for order in orders]
    return any(_are_alike(a, each) for each in swapped if each.shape == a.shape)


def _are_alike(a: Weight, b: Weight) -> bool:
    return any(nearest({0: a}, {0: b})) and relate(a, b).is_sound


def cause_of(a: Weight, b: Weight, distance: Distance | None) -> str:
    """What has happened to a changed weight, as far as the two tell."""
    if is_transposed(a, b):
        return "transposed"
    if distance and (factor := distance.factor) and abs(factor - 1) > 0.01:
        return f"scaled by {factor:.3g}"
    if a.is_computed or b.is_computed:
        return "not what folding gives"
    return "not a rounding of A" if distance and (a.step or b.step or a.dtype != b.dtype) else ""


class Causes:
    """Says what has happened to each changed weight of a table."""

    def __init__(self, skeletons: Sequence[Skeleton], table: Table) -> None:
        self._skeletons, self._table = skeletons, table
        self._verdicts = table.verdicts()
        # Among the candidates is the weight's own former self, which must not be the nearest.
        ours = [each for step in skeletons[0].steps for _, each in step.weights if each.sources]
        candidates = {
            each.recipe: each for each in (*ours, *(a for a, _ in table.changed.values())) if each.sources
        }
        changed = {pair: b for pair, (_, b) in table.changed.items()}
        self._holds = {
            pair: candidates[key].sources[0]
            for pair, key in nearest(changed, candidates)
            if candidates[key].sources[0] is not pair[0] and relate(candidates[key], changed[pair]).is_sound
        }

    def words(self, pair: Pair) -> tuple[str, str]:
        """The weight with its types, and how it has changed."""
        (left, right), dialect = pair, self._skeletons[0].graph.dialect
        types = [dialect.type(node.value) for node in pair if node]
        if types[-1].partition("[")[1:] == types[0].partition("[")[1:]:
            types[1:] = [each.partition("[")[0] for each in types[1:] if each != types[0]]
        subject = f"weight {(left or right).name}".rstrip()
        is_small_pair = left and right and is_small(left.value) and len(types) == 1
        if is_small_pair and not structural_equal(left.value, right.value):
            return f"{subject}: {value_change(left.value, right.value, dialect)}", ""
        return f"{subject}, {' -> '.join(types)}", "; ".join(filter(None, self._remarks(pair)))

    def _remarks(self, pair: Pair) -> Iterator[str]:
        (a, b), distance = self._table.changed[pair], self._verdicts[pair].distance
        cause = ""
        if pair in self._holds:
            origin = self._holds[pair]
            module = _module(self._skeletons[0], origin)
            cause = f"holds the contents of {origin.name}" + f" ({module})" * (
                not origin.name.startswith(module)
            )
        cause = cause or cause_of(a, b, distance)
        x, y = (node and node.value for node in pair)
        is_stored_alike = (
            isinstance(x, ir.TensorValue)
            and isinstance(y, ir.TensorValue)
            and (x.element, x.shape) == (y.element, y.shape)
        )
        # Where most elements differ, the first of them tells nothing.
        if is_stored_alike and not cause and (distance is None or 2 * distance.unequal <= math.prod(x.shape)):
            yield tensor_message(x.value, y.value, relative=False)
        yield ": ".join(filter(None, (cause, measures(distance))))
