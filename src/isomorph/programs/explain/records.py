"""Makes the `Change` for a part of a model that is no node of a graph."""

from typing import Any

from isomorph.programs.program import Place
from isomorph.report.diff import Change
from isomorph.report.records import ChangeKind, Side, Tier, View


def change(
    subject: str,
    message: str,
    a: Place | None,
    b: Place | None,
    *sides: Side,
    is_interface: bool = False,
    **view: Any,
) -> Change:
    """`sides` is how it looks in each model, or in both. `view` has further fields of its `View`."""
    kind: ChangeKind = "added" if a is None else "removed" if b is None else "changed"
    here, there = (sides[0], sides[-1]) if sides else (Side(), Side())
    tier = Tier.WEIGHT if subject == "weight" else Tier.EDIT
    tier = Tier.INTERFACE if is_interface or subject in ("input", "output") else tier
    likeness = hash((subject, kind)) if kind != "changed" and tier == Tier.INTERFACE else None
    view.setdefault("tier", tier)
    shown = View(here if a else Side(), there if b else Side(), subject, False, likeness=likeness, **view)
    return Change(kind, a.path if a else None, b.path if b else None, message, shown)


def titled_change(subject: str, title: str, remark: str, *where: Any, **view: Any) -> Change:
    """A `change` whose remark goes on a line of its own."""
    return change(subject, with_remark(title, remark), *where, title=title, remark=remark, **view)


def with_remark(title: str, remark: str) -> str:
    return f"{title}: {remark}" if remark else title
