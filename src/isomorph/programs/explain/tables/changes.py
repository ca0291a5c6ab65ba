"""`TableChanges`: the changes between two tables of named tensors, with a row for each tensor."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from isomorph.compare.differ import Differ
from isomorph.programs.explain.changed_weight import MOST_TRACED, ChangedWeight, subject
from isomorph.programs.explain.records import change, titled_change
from isomorph.programs.explain.tables.contents import are_flat, ends, sketch, verdicts_on, weight_of
from isomorph.programs.explain.tables.groups import grouped
from isomorph.programs.explain.tables.renames import Pattern, Renames
from isomorph.programs.named.values import Encoded, label, stored, type_of
from isomorph.programs.program import Program
from isomorph.programs.tolerance import ToleranceCheck
from isomorph.report.diff import Change
from isomorph.report.modules import condensed, dotted, module_of_weight
from isomorph.report.outline import counted, percent
from isomorph.report.records import Side, Tier, WeightRow
from isomorph.structure import structural_equal
from isomorph.structure.tensors._sums import KINDS
from isomorph.structure.tensors.bulk import Bulk
from isomorph.structure.tensors.labels import dtype_name
from isomorph.weights.distance import Distance
from isomorph.weights.nearest import nearest
from isomorph.weights.relation import Verdict

_DIGITS = re.compile(r"([0-9]{1,18})")
_SUMS_AGREE = 1e-9  # Two sums of the same squares in different orders, as a share of either.
_SAME = Verdict("same", Distance())


def in_order(keys: Iterable[str]) -> list[str]:
    """The keys in natural order, with layer 2 before layer 10. A file's order must not show in a report."""
    return sorted(
        keys, key=lambda key: ([int(x) if i % 2 else x for i, x in enumerate(_DIGITS.split(key))], key)
    )


class TableChanges:
    """Pairs the named tensors of two programs by their keys, and relates each pair.

    With `is_equal`, the engine has found the programs equal, and no tensor is read again. With `skip`, the
    contents of tensors do not count.
    """

    def __init__(self, left: Program, right: Program, is_equal: bool = False, skip: bool = False) -> None:
        self._programs = left, right
        self._ours, self._theirs = (
            {key: each.weights[key].value for key in in_order(each.weights)} for each in (left, right)
        )
        ours, theirs = self._ours, self._theirs
        self._renames = Renames(
            {key: x for key, x in ours.items() if key not in theirs},
            {key: y for key, y in theirs.items() if key not in ours},
        ).pairs
        # From each of our keys that has a partner to the partner's.
        self.names = {a: self._renames.get(a, (a,))[0] for a in ours if a in theirs or a in self._renames}
        taken = set(self.names.values())
        self._removed, self._added = (
            [a for a in ours if a not in self.names],
            [b for b in theirs if b not in taken],
        )
        self._verdicts = {} if is_equal else self._relate(skip)

    def _relate(self, skip: bool) -> dict[str, Verdict]:
        """The verdicts on the pairs that differ."""
        pairs = {a: (self._ours[a], self._theirs[b]) for a, b in self.names.items()}
        bulk = Bulk([] if skip else [(stored(x), stored(y)) for x, y in pairs.values()])
        # Other types may have bits that do not count.
        differing = {(id(x), id(y)) for x, y in bulk.unequal if dtype_name(x.dtype) in KINDS}
        with bulk.remembered():
            unequal = {
                key: (x, y)
                for key, (x, y) in pairs.items()
                if (id(x), id(y)) in differing or not (bulk.has(x, y) or structural_equal(x, y, False, skip))
            }
        return verdicts_on(unequal)

    @property
    def rows(self) -> list[WeightRow]:
        """The rows of the weights table, less pairs of one type and shape whose contents were skipped."""
        paired = [
            (a, self.names.get(a), self._verdicts.get(a, _SAME) if a in self.names else Verdict("removed"))
            for a, tensor in self._ours.items()
            if stored(tensor) is not None or a in self._verdicts or a not in self.names
        ]
        return [
            WeightRow(a, b, module_of_weight(a or b or "") or None, relation, distance and distance.error)
            for a, b, (relation, distance) in (*paired, *((None, b, Verdict("added")) for b in self._added))
        ]

    def changes(self, differ: Differ, tolerance: ToleranceCheck | None) -> Iterator[Change]:
        by_pattern = defaultdict(list)
        for key in self.names:
            if key in self._renames:
                by_pattern[self._renames[key][1]].append(key)
        for pattern, keys in by_pattern.items():
            yield self._renamed(pattern, keys)
        yield from self._nested_otherwise()
        for side, keys in enumerate((self._removed, self._added)):
            ties = self._ties(side, keys)
            yield from (self._lone(side, key, ties[key]) for key in ties)
            untied = [key for key in keys if key not in ties]
            lines = [f"{key}, {label((self._ours, self._theirs)[side][key])}" for key in untied]
            words = f"{len(untied):,} weights: {condensed(map(dotted, untied))}"
            yield from grouped([self._lone(side, key) for key in untied], words, lines, differ.group_numbers)
        changed, others = [], defaultdict(list)
        for a, (relation, _) in self._verdicts.items():
            x, y = self._ours[a], self._theirs[self.names[a]]
            if relation == "changed" and (stored(x) is not None or x.shape != y.shape):
                changed += [] if tolerance and tolerance.allows(x, y) else [a]
            else:
                others[relation, type_of(x), type_of(y)].append(a)
        origins = self._origins(changed)
        yield from (self._changed(key, origins.get(key, "")) for key in changed)
        for (relation, old, new), keys in others.items():
            words = f"{len(keys):,} weights, {old} -> {new}: {self._conversion(relation, keys)}"
            yield from grouped(list(map(self._converted, keys)), words, [], differ.group_numbers)

    def hints(self) -> list[str]:
        """A note that suggests `--key`, if one side nests under an entry what the other has at the top."""
        holders = {f"{fact.name}." for each in self._programs for fact in each.facts if fact.implied}
        patterns = dict.fromkeys(pattern for _, pattern in self._renames.values() if not all(pattern))
        names = [name[:-1] for name in map("".join, patterns) if name in holders]
        return [f"--key {name} would compare that entry alone" for name in names[:1]]

    def _change(
        self, kind: str, title: str, a: str | None, b: str | None, remark: str = "", **view: Any
    ) -> Change:
        left, right = self._programs
        here, there = None if a is None else left.weights[a], None if b is None else right.weights[b]
        view.setdefault("module", module_of_weight(a or b or ""))
        return titled_change(kind, title, remark, here, there, Side(name=a), Side(name=b), **view)

    def _renamed(self, pattern: Pattern, keys: list[str]) -> Change:
        a, b = keys[0], self.names[keys[0]]
        if len(keys) == 1:
            return self._change("key", f"key {a} -> {b}", a, b, tier=Tier.INTERFACE, module="")
        title, remark = pattern.words(counted(len(keys), "key")), f"such as {a} -> {b}"
        return self._change("key", title, a, b, remark, tier=Tier.INTERFACE, module="")

    def _nested_otherwise(self) -> Iterator[Change]:
        """A change for each container that the other side spells with dots in its keys, as in "a.b"."""
        ours, theirs = ({fact.name: fact for fact in each.facts} for each in self._programs)
        if lone := [
            fact
            for name, fact in (ours | theirs).items()
            if fact.implied and (name in ours) != (name in theirs)
        ]:
            shared = (ours.keys() & theirs.keys()) | (self._ours.keys() & self._theirs.keys())
            starts = {key[: dot.start()] for key in shared for dot in re.finditer(r"\.", key)}
            for kind, name, place, *_ in lone:
                if name in starts:
                    places = (place, None) if name in ours else (None, place)
                    message = f"the nesting of {name}, which the other side spells with dots in its keys"
                    yield change(kind, message, *places, Side(name=name))

    def _ties(self, side: int, keys: list[str]) -> dict[str, str]:
        """Finds tied weights: for each of the keys, a key that both sides have and whose tensor is equal."""
        tensors = (self._ours, self._theirs)[side]
        # The biases of untrained layers are equal without being tied.
        keys = [key for key in keys if _is_telling(tensors[key])]
        labels = {label(tensors[key]) for key in keys}
        kept = defaultdict(list)
        for key in self.names.values() if side else self.names:
            if labels and label(tensors[key]) in labels:
                kept[sketch(tensors[key])].append(key)
        found = {}
        for key in keys:
            equal = (
                each for each in kept[sketch(tensors[key])] if structural_equal(tensors[key], tensors[each])
            )
            if other := next(equal, None):
                found[key] = other
        return found

    def _lone(self, side: int, key: str, tie: str = "") -> Change:
        message = f"weight {key}, {label((self._ours, self._theirs)[side][key])}"
        if tie:
            message += f", which equals {tie}"
        return self._change("weight", message, *((None, key) if side else (key, None)), tier=Tier.INTERFACE)

    def _origins(self, keys: list[str]) -> dict[str, str]:
        """For each changed weight that holds the contents of another of ours: that one's key."""
        worst = sorted(keys, key=self._error, reverse=True)[:MOST_TRACED]
        changed = {key: weight_of(self._theirs[self.names[key]]) for key in worst}
        shapes = {each.shape for each in changed.values()}
        ours = {key: weight_of(x) for key, x in self._ours.items() if x.shape in shapes}
        return {
            key: origin
            for key, origin in nearest(changed, ours)
            if origin != key and _holds(self._ours[origin], self._theirs[self.names[key]])
        }

    def _error(self, key: str) -> float:
        distance = self._verdicts[key].distance
        return math.inf if distance is None or (error := distance.error) is None else error

    def _changed(self, key: str, origin: str) -> Change:
        x, y = self._ours[key], self._theirs[self.names[key]]
        distance, old, new = self._verdicts[key].distance, label(x), label(y)
        if old == new and not isinstance(x, Encoded) and distance and _are_other_numbers(distance):
            record = ChangedWeight.in_place(distance, origin)
        else:
            record = ChangedWeight.between(weight_of(x), weight_of(y), distance, origin)
        if record.cause == "misrounded" and type_of(x) == type_of(y):  # Both were quantised alike.
            record = record._replace(cause=None)
        elif not record.cause and _is_reshaped(x, y):
            record = record._replace(cause="reshaped")
        arrays = (stored(x), stored(y)) if old == new else None
        remark = record.remark(arrays, math.prod(x.shape), "byte" if isinstance(x, Encoded) else "element")
        title = subject(key, old, new)
        return self._change("weight", title, key, self.names[key], remark, error=self._error(key))

    def _converted(self, key: str) -> Change:
        relation = self._verdicts[key].relation
        title = subject(key, label(self._ours[key]), label(self._theirs[self.names[key]]))
        message = f"{title}: {self._conversion(relation, [key])}"
        tier = Tier.KNOWN if relation in ("cast", "quantised") else Tier.EDIT
        return self._change("weight", message, key, self.names[key], tier=tier)

    def _conversion(self, relation: str, keys: list[str]) -> str:
        if relation in ("changed", "unchecked"):
            return "the numbers were not compared"
        errors = [distance.error or 0 for key in keys if (distance := self._verdicts[key].distance)]
        noun = "largest error" if len(keys) > 1 else "error"
        return f"{relation}, {noun} {percent(max(errors))}"


def _is_telling(tensor: Any) -> bool:
    """Whether being equal to it is no coincidence: it is a matrix, or a vector that is not constant."""
    if not (found := ends(tensor)):
        return False
    width = stored(tensor).itemsize
    return len(tensor.shape) > 1 or found[0][width:] != found[0][:-width]


def _holds(origin: Any, tensor: Any) -> bool:
    return structural_equal(origin, tensor) or verdicts_on({"": (origin, tensor)})[""].is_sound


def _are_other_numbers(distance: Distance) -> bool:
    """Whether the norms differ, which they would not if the elements had only been moved."""
    return abs(distance.aa - distance.bb) > _SUMS_AGREE * distance.aa


def _is_reshaped(x: Any, y: Any) -> bool:
    return x.shape != y.shape and are_flat(x, y) and structural_equal(x.reshape(-1), y.reshape(-1))
