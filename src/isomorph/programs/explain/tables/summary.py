"""The lines that open a report on two checkpoints."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from isomorph.programs.explain.summary import weights_line
from isomorph.report.modules import condensed, dotted
from isomorph.report.outline import first_few
from isomorph.report.records import ChangeRecord, WeightRow

# These get a line each, with the keys that have them. The others share one.
_LISTED = ("changed", "unchecked", "added", "removed")
_FILES_NAMED = 6


def summary_of_table(
    changes: Sequence[ChangeRecord], rows: Sequence[WeightRow], tolerated: int
) -> tuple[tuple[str, str], ...]:
    lines = []
    for relation in _LISTED:
        if keys := [dotted(row.left or row.right or "") for row in rows if row.relation == relation]:
            more = f" ({tolerated:,} within tolerance)" if relation == "changed" and tolerated else ""
            lines.append(f"{len(keys):,} {relation}{more}: {condensed(keys)}")
    if rest := weights_line([row for row in rows if row.relation not in _LISTED], 0):
        lines.append(rest)
    found = [("" if i else "weights", line) for i, line in enumerate(lines or ["same"])]
    others: dict[str, Counter[str]] = {}
    files: dict[str, dict[str, None]] = defaultdict(dict)
    for change in changes:
        if change._view.subject == "file":
            files[change.kind][change._view.a.name or change._view.b.name or ""] = None
        elif change._view.subject not in ("weight", "key", ""):
            others.setdefault(change._view.subject, Counter())[change.kind] += 1
    found += [
        ("" if i else "files", f"{len(names):,} {kind}: {first_few(list(names), _FILES_NAMED)}")
        for i, (kind, names) in enumerate(files.items())
    ]
    for subject, kinds in others.items():
        line = ", ".join(f"{count:,} {kind}" for kind, count in kinds.items())
        found.append(("values" if subject == "value" else subject, line))
    return tuple(found)
