"""Pairs the steps of two canonical graphs, with the graph matcher, anchored by the contents of weights."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Sequence

from isomorph.compare.alignment import rising_lengths
from isomorph.compare.graphs.match.graph import ConstantLabel, Edges, LabelledGraph
from isomorph.compare.graphs.match.matcher import Matcher
from isomorph.compare.graphs.match.repair import Repair
from isomorph.compare.graphs.match.scoring import UNMATCHED, Half
from isomorph.compare.graphs.match.signatures import Signatures
from isomorph.programs.canonical.steps import CanonicalGraph, CanonicalStep
from isomorph.report.modules import ancestors
from isomorph.weights.folding import fold
from isomorph.weights.nearest import nearest
from isomorph.weights.weight import Weight

# A label for each step whose main weight the other side has too, exactly or nearly.
_Contents = dict[CanonicalStep, Hashable]


def pair_steps(
    left: CanonicalGraph, right: CanonicalGraph, given: Iterable[tuple[int, int]]
) -> dict[CanonicalStep, CanonicalStep]:
    """The partner of each left step. The `given` vertices, such as the inputs, are paired already."""
    contents = _contents(left.steps, right.steps)
    orders = left.steps, right.steps
    _drop_displaced(contents, *orders)
    by_call = [{step.calls[0]: number for number, step in enumerate(order)} for order in orders]
    fixed = [(by_call[0][x], by_call[1][y]) for x, y in given if x in by_call[0] and y in by_call[1]]
    halves = []
    for side, order in enumerate(orders):
        graph = _labelled(order, contents, {pair[side]: i for i, pair in enumerate(fixed)})
        halves.append(Half(graph, Signatures(graph), []))

    def anchored(found: dict[CanonicalStep, CanonicalStep]) -> int:
        return sum(x in contents and contents[x] == contents.get(y) for x, y in found.items())

    def match(apart: Sequence[set[str]]) -> dict[CanonicalStep, CanonicalStep]:
        for side, (half, order, canonical) in enumerate(zip(halves, orders, (left, right), strict=True)):
            half.mates[:] = [UNMATCHED] * len(order)
            inside = [
                not apart[side].isdisjoint(canonical.modules(step.calls[0])) for step in order if apart[side]
            ]
            half.graph.sorts = {
                number: ("apart", side) for number, is_inside in enumerate(inside) if is_inside
            }
        matcher = Matcher(halves[0], halves[1], lambda x, y: (), None)
        if matcher.run(fixed):
            Repair(halves[0], halves[1], matcher, fixed).run()
        return {orders[0][x]: orders[1][y] for x, y in enumerate(halves[0].mates) if y != UNMATCHED}

    # In a run of equal layers, an added one may seem to start anywhere, as a hunk in a text diff may. So
    # match again with whole modules left out, and prefer that if it pairs as much.
    pairs = match((set(), set()))
    (ours, is_cut), (theirs, is_also_cut) = (
        _unmatched_modules(left, pairs),
        _unmatched_modules(right, {*pairs.values()}),
    )
    aligned = match((ours, theirs)) if is_cut or is_also_cut else pairs
    fits = len(aligned) >= len(pairs) and anchored(aligned) >= anchored(pairs)
    return aligned if fits else pairs


def _unmatched_modules(canonical: CanonicalGraph, paired: Container[CanonicalStep]) -> tuple[set[str], bool]:
    """The outermost modules with weights whose steps are mostly unpaired, and whether any is partly paired.

    Together they have no more steps than are unpaired.
    """
    if not (total := sum(step not in paired for step in canonical.steps)):
        return set(), False
    sizes: Counter[str] = Counter()
    lone: Counter[str] = Counter()
    for step in canonical.steps:
        sizes.update(modules := canonical.modules(step.calls[0]))
        lone.update(() if step in paired else modules)
    weighted = {
        module for step in canonical.steps if step.weights for module in canonical.modules(step.calls[0])
    }
    most = {module for module in weighted if 1 < sizes[module] < 2 * lone[module] and sizes[module] <= total}
    outermost = {module for module in most if sum(each in most for each in ancestors(module)) == 1}
    # The unpaired steps may also cover a small module of the next layer, so the largest go first.
    chosen = set()
    for module in sorted(outermost, key=lambda each: (-sizes[each], each)):
        if sizes[module] <= total:
            chosen.add(module)
            total -= sizes[module]
    return chosen, any(lone[each] < sizes[each] for each in chosen)


def _contents(ours: Sequence[CanonicalStep], theirs: Sequence[CanonicalStep]) -> _Contents:
    weighted = [[step for step in side if step.weights] for side in (ours, theirs)]
    # All of a step's weights are its key, since a norm's scale alone may well be all ones.
    keys = [{step: tuple(each.recipe for _, each in step.weights) for step in side} for side in weighted]
    shared = set(keys[0].values()) & set(keys[1].values())
    contents: _Contents = {step: each for side in keys for step, each in side.items() if each in shared}
    a, b = ({step: _main_weight(step) for step in side if step not in contents} for side in weighted)
    back = dict(nearest(b, a))
    for x, y in nearest(a, b):
        if back.get(y) is x:
            contents[x] = contents[y] = "alike", len(contents)
    return contents


def _main_weight(step: CanonicalStep) -> Weight:
    kernel, bias = fold(step.weights, step.constants) if step.axis is not None else (None, None)
    return kernel or bias or step.weights[0][1]


def _drop_displaced(contents: _Contents, ours: list[CanonicalStep], theirs: list[CanonicalStep]) -> None:
    """Removes the labels of weights that have changed places, which would pair the wrong layers.

    Such weights are out of order: only those stay that are in every longest increasing subsequence.
    """
    times = Counter(contents.values())
    places = {contents[step]: place for place, step in enumerate(theirs) if step in contents}
    # A label that occurs twice is on one step of each side.
    unique = [step for step in ours if times.get(contents.get(step)) == 2]
    sequence = [places[contents[step]] for step in unique]
    before, after = rising_lengths(sequence), rising_lengths([-each for each in reversed(sequence)])[::-1]
    longest = max(before, default=0)
    on_longest = [x + y - 1 == longest for x, y in zip(before, after, strict=True)]
    rivals = Counter(length for length, is_on in zip(before, on_longest, strict=True) if is_on)
    for step, place, length, is_on in zip(unique, sequence, before, on_longest, strict=True):
        if not is_on or rivals[length] > 1:
            del contents[step], contents[theirs[place]]


def _labelled(steps: list[CanonicalStep], contents: _Contents, identities: dict[int, int]) -> LabelledGraph:
    numbers = {step: number for number, step in enumerate(steps)}
    below = Edges.of([[numbers[edge.step] for edge in step.operands] for step in steps])
    graph = LabelledGraph(below, below.reversed(), pinned=set(identities))
    graph.calls = set(range(len(steps)))
    for number, step in enumerate(steps):
        shape = step.weights[0][1].shape if step.weights else None
        local = hash((step.kind, repr(step.settings), shape, identities.get(number)))
        graph.op.append(hash(step.kind))
        graph.local.append(local)
        graph.exact.append(hash((local, contents[step])) if step in contents else local)
        graph.plain.append(False)
        if shape is not None:
            exact = hash(contents[step]) if step in contents else id(step)
            graph.constants[number] = [ConstantLabel(exact, hash(shape), is_weight=True)]
    return graph
