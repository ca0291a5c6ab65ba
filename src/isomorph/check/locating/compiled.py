"""Faults of a compiler or a provider: the model gives other outputs with it than without it."""

from collections.abc import Sequence

from isomorph.check.measures import Standard, measure
from isomorph.check.trials import Side, Trial
from isomorph.report.check.records import Evidence, Suspect
from isomorph.report.outline import percent


def miscompiled(sides: Sequence[Side], trial: Trial, standard: Standard) -> list[Evidence]:
    """The smallest module that is wrong when it is compiled alone, or else the first such output."""
    for side in reversed(sides):
        if (uncompiled := side.runner.uncompiled()) is None:
            continue
        ours, theirs = trial.outputs(side._replace(runner=uncompiled)), trial.outputs(side)
        for left, right in trial.interface.outputs.items():
            name, floor = right if side.number else left, trial.interface.floors.get(left, 0.0)
            if not (found := measure(ours.get(name), theirs.get(name), standard, scale=floor)).fails:
                continue
            module = side.runner.miscompiled(
                trial.feeds_for(side), lambda x, y: measure(x, y, standard).fails
            )
            letter = "AB"[side.number]
            how = found.flaw or f"has error {percent(found.error)}"
            remark = f"against {letter} without its compiler or provider, {name} {how}"
            title = (
                "it differs when it is compiled alone" if module else f"{letter} differs from its plain self"
            )
            suspect = Suspect(left, right, module or None, found.error)
            return [Evidence.titled(suspect, title, remark=remark)]
    return []
