"""Patterns: one phrase for a group of connected edits, such as "fused MatMul, Add into Gemm".

A pattern holds no names of values, so that a report can fold its repeats.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from isomorph import ir
from isomorph.compare.graphs.describe.lines import Printer
from isomorph.compare.graphs.dialect import Vertex
from isomorph.compare.graphs.edits import Edit, replaces_operator
from isomorph.structure.traversal import UnionFind

_OPERATORS_SHOWN = 8
_MANY_PARAMETERS = _MANY_REPLACEMENTS = 4


def gather(edits: Sequence[Edit], a: Printer, b: Printer) -> dict[int, list[Edit]]:
    """Group the edits: the classifier's groups, joined where they are evidently the work of one rewrite."""
    unions = UnionFind()

    def join(*members: Edit) -> None:
        for member in members[1:]:
            unions.union(member.group, members[0].group)

    own = {edit.left: edit for edit in edits if edit.left is not None}
    added = {edit.right: edit for edit in edits if edit.kind == "added"}
    # For each matched call, the edits that give it new constants.
    fresh: dict[Vertex, list[Edit]] = {}
    for edit in edits:
        if len(edit.users) == 1:
            here, there = edit.users[0]
            fresh.setdefault(here, []).append(edit)
            if _is_retyped(edit):  # The next call may convert it back.
                join(edit, *[added[user] for user in b.index.users(there) if user in added])
        elif isinstance(edit.left, ir.CNode) and _takes_constant(edit):
            fresh.setdefault(edit.left, []).append(edit)
    for call, members in fresh.items():
        users = a.index.users(call)
        after = own.get(users[0]) if len(users) == 1 else None
        if call in own:
            join(own[call], *members)
        # New constants in a call whose only user is gone: a batch norm folded into a convolution, say.
        if after and after.kind == "removed" and (call in own or len(members) > 1):
            join(after, *members)
    for kind, side in (("removed", a), ("added", b)):
        unused = [edit for edit in edits if edit.kind == kind and _is_unused_parameter(edit, side)]
        if len(unused) >= _MANY_PARAMETERS:
            join(*unused)

    groups: dict[int, list[Edit]] = {}
    for edit in edits:
        groups.setdefault(unions.find(edit.group), []).append(edit)
    return groups


def phrases(groups: Mapping[int, Sequence[Edit]], a: Printer, b: Printer) -> dict[int, str | None]:
    """The pattern of each group, or None. A lone edit has one only among many equal replacements."""
    found = {
        number: _pattern(members, a, b) if len(members) > 1 or replaces_operator(members[0].details) else None
        for number, members in groups.items()
    }
    times = Counter(found.values())
    return {
        number: words if len(groups[number]) > 1 or times[words] >= _MANY_REPLACEMENTS else None
        for number, words in found.items()
    }


def _pattern(members: Sequence[Edit], a: Printer, b: Printer) -> str | None:
    """The phrase for one group, or None if its edits read as well one by one."""
    side = b if members[0].left is None else a
    if all(edit.kind == members[0].kind and _is_unused_parameter(edit, side) for edit in members):
        return f"{len(members):,} unused {side.dialect.parameter_noun}s"
    removed: list[ir.CNode] = []
    added: list[ir.CNode] = []
    touched: dict[Vertex, None] = {}
    for edit in members:
        left, right = edit.left, edit.right
        if edit.kind != "changed" or replaces_operator(edit.details):
            removed += [left] if isinstance(left, ir.CNode) else []
            added += [right] if isinstance(right, ir.CNode) else []
        elif left is not None:
            touched[edit.users[0][0] if isinstance(left, ir.ValueNode) else left] = None
    old = [a.operator(call) for call in sorted(removed, key=a.index.numbers.__getitem__)]
    new = [b.operator(call) for call in sorted(added, key=b.index.numbers.__getitem__)]
    others = _listed(map(a.noun, touched))
    verb = b.dialect.verb(old, new)
    if old and new:
        if verb or len(old) > len(new) >= len(set(new)) == 1:
            return f"{verb or 'fused'} {_listed(old)} into {_listed(new)}"
        if len(new) > len(old) == 1:
            return f"expanded {old[0]} into {_listed(new)}"
        return f"replaced {_listed(old)} with {_listed(new)}"
    if new and (retyped := next(filter(_is_retyped, members), None)):
        assert isinstance(retyped.left, ir.ValueNode) and isinstance(retyped.right, ir.ValueNode)
        before, after = (getattr(n.value, "element", n.value.type) for n in (retyped.left, retyped.right))
        subject = f"the {a.noun(retyped.left)} of {others} from {before} to {after}"
        return f"{verb or 'converted'} {subject}, adding {_listed(new)}"
    if old and any(edit.users or _takes_constant(edit) for edit in members):
        return f"folded {_listed(old)} into constants of {others}"
    if not (old or new) or (touched and len(members) < 3):
        return None
    if touched:
        return f"{'removed' if old else 'added'} {_listed(old or new)}, changing {others}"
    if all(edit.twin is not None for edit in members):
        return f"repeats of {_listed(old or new)}"
    return _listed(old or new)


def _is_unused_parameter(edit: Edit, side: Printer) -> bool:
    end = edit.right if edit.left is None else edit.left
    return edit.kind != "changed" and isinstance(end, ir.Parameter) and not side.index.users(end)


def _is_retyped(edit: Edit) -> bool:
    left, right = edit.left, edit.right
    if not (isinstance(left, ir.ValueNode) and isinstance(right, ir.ValueNode)):
        return False
    return left.value.type != right.value.type


def _takes_constant(edit: Edit) -> bool:
    """Whether a constant now stands where there was none."""
    left, right = edit.left, edit.right
    if not (isinstance(left, ir.CNode) and isinstance(right, ir.CNode)):
        return False
    return any(
        isinstance(right.inputs[j], ir.ValueNode)
        and not (isinstance(i, int) and isinstance(left.inputs[i], ir.ValueNode))
        for aspect, i, j in edit.details
        if aspect == "operand" and isinstance(j, int)
    )


def _listed(operators: Iterable[str]) -> str:
    counts = Counter(operators)
    words = [name if count == 1 else f"{count:,} {name}" for name, count in counts.items()]
    if len(words) > _OPERATORS_SHOWN + 1:
        rest = sum(list(counts.values())[_OPERATORS_SHOWN:])
        return f"{', '.join(words[:_OPERATORS_SHOWN])} and {rest:,} more"
    return ", ".join(words)
