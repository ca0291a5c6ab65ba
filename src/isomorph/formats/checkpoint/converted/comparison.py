"""`Conversion`: the differences between a folder and a GGUF file, as `diff` reports them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from isomorph.formats.checkpoint.converted.architectures import ARCHITECTURES
from isomorph.formats.checkpoint.converted.settings import ROTARY_TENSORS, Setting, Settings
from isomorph.formats.checkpoint.converted.tensors import Part, Tensors
from isomorph.formats.checkpoint.converted.tokenizer import Tokenizer
from isomorph.formats.checkpoint.model import FILES
from isomorph.programs.explain.changed_weight import MOST_TRACED, ChangedWeight, subject
from isomorph.programs.explain.facts import fact_change, fact_text
from isomorph.programs.explain.records import change, titled_change
from isomorph.programs.explain.tables.changes import in_order
from isomorph.programs.explain.tables.groups import grouped
from isomorph.programs.explain.tables.summary import summary_of_table
from isomorph.programs.named.values import label
from isomorph.programs.program import Place, Program
from isomorph.report.diff import Change
from isomorph.report.modules import condensed, dotted, module_of_weight
from isomorph.report.outline import counted, percent
from isomorph.report.records import Findings, Side, Tier, WeightRow
from isomorph.structure import Map
from isomorph.weights.nearest import nearest
from isomorph.weights.relation import relate


class Conversion:
    """With `is_reversed`, the GGUF file is A. `settings` are those that differ."""

    equal = within_tolerance = False  # Two formats are never the same.

    def __init__(self, folder: Program, gguf: Program, is_reversed: bool = False) -> None:
        self._folder, self._gguf, self._is_reversed = folder, gguf, is_reversed
        config, checkpoint = folder.root.value.config, gguf.root.value
        self._kind = str(config.get("model_type"))
        self._architecture = ARCHITECTURES.get(self._kind)
        settings = Settings(folder.root.value, checkpoint, self._architecture)
        tokenizer = Tokenizer(folder.root.value, checkpoint)
        self.settings, self.added_ids = (
            settings.differences(tokenizer.settings(self._architecture is not None)),
            tokenizer.added_ids,
        )
        queries = config.get("num_attention_heads")
        heads = [
            each if type(each) is int else 0
            for each in (queries, config.get("num_key_value_heads") or queries)
        ]
        self.tensors = Tensors(
            {key: folder.root.value.tensors[key] for key in in_order(folder.root.value.tensors)},
            {x: y for x, y in checkpoint.tensors.items() if not (self._architecture and x in ROTARY_TENSORS)},
            checkpoint.values["general.architecture"],
            self._architecture,
            (heads[0], heads[1]),
            tokenizer.token_count,
        )

    def findings(self, progress: Callable[[int], object] | None = None) -> Findings:
        tensors = self.tensors
        changes = [*map(self._setting, self.settings), *self._weights()]
        triples: list[Any] = [
            (x.left, x.right, x.verdict.relation, x.verdict.distance) for x in tensors.parts
        ]
        lone = ["removed", "added"][:: -1 if self._is_reversed else 1]
        triples += [(key, None, lone[0], None) for key in tensors.removed]
        triples += [
            (None, key, lone[1] if self._architecture else "unchecked", None) for key in tensors.added
        ]
        rows = [
            WeightRow(*self._sides(x, y), module_of_weight(x or y) or None, relation, found and found.error)
            for x, y, relation, found in triples
        ]
        notes = []
        if not self._architecture:
            notes.append(
                f"there are no rules for the architecture {self._kind}, so its rearranged weights are "
                "unchecked; isomorph check runs both"
            )
        if "tokenizer.json" not in self._folder.root.value.config.get(FILES, ()):
            notes.append("the folder has no tokenizer.json, so the vocabularies were not compared")
        rows_of_table = self._folder.root.value.config.get("vocab_size")
        if type(rows_of_table) is int and (spare := sum(each >= rows_of_table for each in self.added_ids)):
            notes.append(
                f"not compared: {counted(spare, 'added token')} that the folder's model has no row for"
            )
        summary = summary_of_table(changes, rows, 0) + (() if self.settings else (("setting", "same"),))
        return Findings(
            tuple(changes),
            tuple(notes),
            names=Map({row.left: row.right for row in rows if row.left and row.right}),
            weights=rows,
            summary=tuple(("settings" if name == "setting" else name, line) for name, line in summary),
        )

    def _sides(self, ours: Any, theirs: Any) -> tuple[Any, Any]:
        return (theirs, ours) if self._is_reversed else (ours, theirs)

    def _setting(self, setting: Setting) -> Change:
        left, right, ours, theirs, is_sure = setting
        config, root = self._folder.root.attr("config"), self._gguf.root
        files = config.lookup(FILES) if FILES in config.value else config
        here = next((each.lookup(left) for each in (config, files) if left in each.value), config)
        tables = root.attr("values"), root.attr("tensors")
        there = next((each.lookup(right) for each in tables if right in each.value), root)
        places = self._sides(None if ours is None else here, None if theirs is None else there)
        message = f"setting {right} ({left}): {setting_change(*self._sides(ours, theirs))}"
        sides = self._sides(Side(name=left), Side(name=right))
        return change("setting", message, *places, *sides, tier=Tier.INTERFACE if is_sure else Tier.MINOR)

    def _weights(self) -> Iterator[Change]:
        numbers, tensors = count(1), self.tensors
        for side, keys in enumerate((tensors.removed, tensors.added)):
            table = (self._folder, self._gguf)[side].weights
            lines = [f"{key}, {label(table[key].value)}" for key in keys]
            lone = [
                self._weight(f"weight {line}", *((None, key) if side else (key, None)), tier=Tier.INTERFACE)
                for key, line in zip(keys, lines, strict=True)
            ]
            yield from grouped(lone, f"{len(keys):,} weights: {condensed(map(dotted, keys))}", lines, numbers)
        by_relation = defaultdict(list)
        for part in tensors.parts:
            by_relation[part.verdict.relation].append(part)
        changed = by_relation.pop("changed", [])
        origins = self._origins(changed[:MOST_TRACED])
        for number, part in enumerate(changed):
            distance = part.verdict.distance
            record = ChangedWeight.between(part.expected, part.found, distance, origins.get(number, ""))
            record = record._replace(cause=None) if part.remark or record.cause == "misfolded" else record
            remark = ": ".join(filter(None, (part.remark, record.remark(None, 0))))
            error = distance.error if distance and distance.error is not None else float("inf")
            yield self._weight(self._subject(part), part.left, part.right, remark, error=error)
        for relation, parts in by_relation.items():
            errors = [each.verdict.distance.error or 0 for each in parts if each.verdict.distance]
            how = "renamed" if relation == "same" else relation
            words = f"{counted(len(parts), 'weight')}: {how}"
            words += f", largest error {percent(max(errors))}" if any(errors) else ""
            tier = Tier.MINOR if relation == "unchecked" else Tier.KNOWN
            alike = [
                self._weight(f"{self._subject(x)}: {how}", x.left, x.right, x.remark, tier=tier)
                for x in parts
            ]
            yield from grouped(alike, words, [], numbers)

    def _origins(self, changed: list[Part]) -> dict[int, str]:
        """Finds swapped weights: by the position of a changed part, the key of the tensor that it holds."""
        parts = self.tensors.parts
        found = nearest(
            {i: x.found for i, x in enumerate(changed)}, {i: x.expected for i, x in enumerate(parts)}
        )
        return {
            own: parts[other].left
            for own, other in found
            if parts[other] is not changed[own] and relate(parts[other].expected, changed[own].found).is_sound
        }

    def _subject(self, part: Part) -> str:
        name = f"{part.left} ({part.right}{'' if part.expert is None else f'[{part.expert}]'})"
        labels = label(self._folder.weights[part.left].value), label(self._gguf.weights[part.right].value)
        return subject(name, *self._sides(*labels))

    def _weight(
        self, title: str, ours: str | None, theirs: str | None, remark: str = "", **view: Any
    ) -> Change:
        places: tuple[Place | None, Place | None] = self._sides(
            ours and self._folder.weights[ours], theirs and self._gguf.weights[theirs]
        )
        sides, module = (
            self._sides(Side(name=ours), Side(name=theirs)),
            module_of_weight(ours or theirs or ""),
        )
        return titled_change("weight", title, remark, *places, *sides, module=module, **view)


def setting_change(a: Any, b: Any) -> str:
    """None stands for a setting that a side lacks."""
    if a is None or b is None:
        return f"only {'B' if a is None else 'A'} has it: {fact_text(b if a is None else a)}"
    return fact_change(a, b)
