"""The three lines that open a report on two models: interface, structure and weights."""

from collections import Counter
from collections.abc import Sequence

from isomorph.report.modules import condensed
from isomorph.report.outline import counted, percent
from isomorph.report.records import ChangeRecord, Tier, WeightRow

_RELATIONS = ("changed", "unchecked", "added", "removed", "quantised", "cast", "folded", "rearranged", "same")


def summary(
    changes: Sequence[ChangeRecord],
    short_labels: dict[str, str],
    rows: Sequence[WeightRow],
    tolerated: int,
) -> tuple[tuple[str, str], ...]:
    """Each line as a title and a text. `short_labels` gives a word such as "fused" for the known patterns."""
    lines = ("interface", _interface(changes)), ("structure", _structure(changes, short_labels))
    return (*lines, ("weights", weights_line(rows, tolerated))) if rows else lines


def _interface(changes: Sequence[ChangeRecord]) -> str:
    # An input that comes with a layer is listed with that.
    own = [each for each in changes if each._view.tier == Tier.INTERFACE or each._view.subject == "input"]
    # An input with a new name and a new type is one input.
    verbs: dict[tuple[str, str, str | None], str] = {}
    for each in own:
        key = each._view.subject, each.kind, each._view.a.name or each._view.b.name
        verbs[key] = "with fixed sizes" if each._view.fixes_sizes and key not in verbs else each.kind
    counts = Counter((key[0], verb) for key, verb in verbs.items())
    return (
        ", ".join(f"{counted(count, subject)} {verb}" for (subject, verb), count in counts.items()) or "same"
    )


def _structure(changes: Sequence[ChangeRecord], short_labels: dict[str, str]) -> str:
    occurrences = {
        ("group", view.group.number) if view.group else position: view
        for position, view in enumerate(change._view for change in changes)
        if view.tier >= Tier.EDIT
    }
    counts: Counter[tuple[Tier, str]] = Counter()
    for view in occurrences.values():
        short_label = short_labels.get(view.group.pattern, "") if view.group else ""
        if not (view.group or view.a.op or view.b.op) and view.subject:  # Such as an opset.
            short_label = view.subject
        counts[view.tier if short_label else Tier.EDIT, short_label] += 1
    parts = []
    for (tier, label), count in sorted(counts.items(), key=lambda item: (item[0][0], not item[0][1])):
        parts.append(f"{count:,} {label}" if tier == Tier.KNOWN else label or counted(count, "edit"))
    return ", ".join(parts) or "same"


def weights_line(rows: Sequence[WeightRow], tolerated: int) -> str:
    parts = []
    for relation in _RELATIONS:
        own = [row for row in rows if row.relation == relation]
        if not own:
            continue
        more = ""
        if relation == "changed" and tolerated:
            more = f" ({tolerated:,} within tolerance)"
        elif relation == "unchecked":
            more = f" (in {modules})" if (modules := condensed(row.module or "" for row in own)) else ""
        elif relation in ("quantised", "cast"):
            more = f" (largest error {percent(max(row.error or 0 for row in own))})"
        parts.append(f"{len(own):,} {relation}{more}")
    return ", ".join(parts)
