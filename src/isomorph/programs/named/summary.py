"""The lines that open a report on two checkpoints."""

from collections import Counter
from collections.abc import Sequence

from isomorph.programs.named.review import dotted
from isomorph.programs.review.summary import weights_line
from isomorph.report.modules import condensed
from isomorph.report.records import ChangeRecord, WeightRow

# These get a line each, with the keys that have them. The others share one.
_LISTED = ("changed", "unchecked", "added", "removed")


def summary_of_table(
    changes: Sequence[ChangeRecord], rows: Sequence[WeightRow], tolerated: int
) -> tuple[tuple[str, str], ...]:
    lines = []
    for relation in _LISTED:
        if keys := [dotted(row.left or row.right or "") for row in rows if row.relation == relation]:
            more = f" ({tolerated:,} within tolerance)" * (relation == "changed" and tolerated > 0)
            lines.append(f"{len(keys):,} {relation}{more}: {condensed(keys)}")
    if rest := weights_line([row for row in rows if row.relation not in _LISTED], 0):
        lines.append(rest)
    found = [("" if i else "weights", line) for i, line in enumerate(lines or ["same"])]
    others: dict[str, Counter[str]] = {}
    for change in changes:
        if change._view.subject not in ("weight", "key", ""):
            others.setdefault(change._view.subject, Counter())[change.kind] += 1
    return (
        *found,
        *(
            (
                "values" if subject == "value" else subject,
                ", ".join(f"{n:,} {kind}" for kind, n in kinds.items()),
            )
            for subject, kinds in others.items()
        ),
    )
