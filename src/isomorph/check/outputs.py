"""Pairs the outputs of two models: by name, or else by position.

Each output of A needs a partner, unless A gives all that it has, as a Hugging Face folder does. One that only
B has needs none: exports add caches and hidden states, and A has nothing to hold them to.
"""

from collections.abc import Callable

import numpy as np

from isomorph.check.inputs.ports import NAMES_SHOWN
from isomorph.check.measures import measure
from isomorph.check.options import Options
from isomorph.check.trials import Interface
from isomorph.programs.errors import cannot_decide
from isomorph.report.outline import first_few
from isomorph.runtimes.calls import is_aside
from isomorph.runtimes.runner import Outputs, Runner
from isomorph.weights.nearest import ALIKE


def pair_outputs(
    interface: Interface,
    runners: tuple[Runner, Runner],
    outputs: tuple[Outputs, Outputs],
    options: Options,
    note: Callable[[str], object],
) -> None:
    """Settle in `interface` which outputs are compared. Of A's `outputs`, only the chosen ones are given."""
    (a, b), names = runners, interface.all_outputs
    asides = {name: name for name in outputs[0] if is_aside(name)}
    ours, theirs = ({x: y for x, y in each.items() if not is_aside(x)} for each in outputs)
    # An export may leave some out. A model that gives all that it has, and lacks one, has another head.
    may_lack = a.has_spare_outputs and not (b.has_spare_outputs or options.outputs)
    pairs = {name: name for name in names if name in theirs}
    shared = ours.keys() & theirs.keys()
    are_nested = len(pairs) in (len(names), len(theirs))
    are_named = are_nested or (a.names_outputs and b.names_outputs) or len(shared) == len(ours)
    if options.ignore_io_names or not (are_named or (shared and a.has_spare_outputs)):
        if len(names) != len(theirs) and not (a if len(names) > len(theirs) else b).has_spare_outputs:
            raise cannot_decide(f"the outputs cannot be matched: A has {len(names)} and B has {len(theirs)}")
        # A key that both have still pairs by name. "output[1]" is only a position.
        pairs = {x: x for x in pairs if not (options.ignore_io_names or x.startswith("output"))}
        pairs |= dict(zip(*([x for x in each if x not in pairs] for each in (names, theirs)), strict=False))
    else:
        pairs |= _renamed(ours, theirs) if may_lack else {}
        extra = [name for name in theirs if name not in pairs.values()]
        if extra and not (b.has_spare_outputs or options.outputs):
            note(f"only B has the outputs {first_few(extra, NAMES_SHOWN)}, which were not checked")
    missing = [name for name in ours if name not in pairs]
    if missing and not may_lack:
        hint = "; --ignore-io-names matches them by position" if len(ours) == len(theirs) else ""
        hint += "; --output chooses among the others" if len(missing) < len(ours) else ""
        words = first_few(missing, NAMES_SHOWN)
        raise cannot_decide(f"the outputs cannot be matched: B lacks {words}{hint}")
    interface.unpaired = missing
    interface.outputs = {name: pairs[name] for name in ours if name in pairs} | asides
    if not (a.has_spare_outputs or b.has_spare_outputs or options.outputs):
        interface.surplus = len(theirs) - len(names)


def _renamed(ours: Outputs, theirs: Outputs) -> dict[str, str]:
    """Pairs by their values the outputs that an exporter has named, as it does if it gets too few names."""
    spare, pairs = {name: each for name, each in ours.items() if name not in theirs}, {}
    for other in (name for name in theirs if name not in ours):
        errors = {
            name: measure(each, theirs[other]).value
            for name, each in spare.items()
            if isinstance(each, np.ndarray) and each.shape == getattr(theirs[other], "shape", None)
        }
        if not errors:
            continue
        if errors[name := min(errors, key=errors.__getitem__)] > ALIKE:
            raise cannot_decide(
                f"the outputs cannot be matched: B's {other} has the shape of A's {name}, and other values; "
                "if it is something else, --output chooses those to check"
            )
        pairs[name] = other
        del spare[name]
    return pairs
