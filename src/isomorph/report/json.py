"""The report as plain data, in the form that `isomorph diff --json` prints."""

from copy import deepcopy
from typing import Any

from isomorph.report.records import ChangeRecord, Findings, Side


def document(findings: Findings) -> dict[str, Any]:
    groups = {group.number: group.pattern for change in findings.changes if (group := change._view.group)}
    notes = [findings.verdict, f"ignored: {findings.ignored}" if findings.ignored else "", *findings.notes]
    return {
        "equal": findings.equal,
        "within_tolerance": findings.within_tolerance,
        "changes": [_entry(change) for change in findings.changes],
        "groups": [{"group": number, "pattern": pattern} for number, pattern in groups.items()],
        "notes": [note for note in notes if note],
        "names": dict(findings.names.items()),
        "weights": [row._asdict() for row in findings.weights],
    }


def _entry(change: ChangeRecord) -> dict[str, Any]:
    view = change._view
    # Outside a graph or a model nothing has a name, so the path stands for it.
    left, right = (
        None if path is None else _place(side, view.within, path._abridged() if view.show_path else None)
        for path, side in ((change.left, view.a), (change.right, view.b))
    )
    group = view.group.number if view.group else None
    entry = {"kind": change.kind, "left": left, "right": right, "message": change.message, "group": group}
    values = dict(zip(("before", "after"), deepcopy(view.values), strict=True)) if view.values else {}
    return entry | {"module": view.module or None} | values


def _place(side: Side, within: str, path: str | None) -> dict[str, Any]:
    scope = (within, *side.scope) if within else side.scope
    optional = {"scope": list(scope), "path": path, "line": side.source_line}
    return {"name": side.name, "op": side.op} | {key: value for key, value in optional.items() if value}
