"""`RecordingRunner`: gives what a recording holds, for the inputs that it was made on.

Nothing in it can be replaced. So for another program's file, the suspect is the smallest module that holds
all the steps since the last value that agrees.
"""

from functools import partial
from typing import Any

import numpy as np

from isomorph.formats.containers.tensors import dtype_named
from isomorph.runtimes.calls import call_of, is_array, leaves_of
from isomorph.runtimes.recording.arguments import flags_of, nested
from isomorph.runtimes.recording.layout import SAMPLE_SIZE, Recording, key
from isomorph.runtimes.runner import TOLERANCES, Feeds, Observable, Observer, Operation, RunError, is_float
from isomorph.structure.tensors.labels import tensor_label
from isomorph.weights.distance import distance
from isomorph.weights.lazy import Array

_EQUAL = TOLERANCES["float32"] / 10  # Two programs may make one input with other roundings.


class RecordingRunner(Observable):
    """On any other inputs it fails, and says how they differ."""

    is_file = True

    def __init__(self, path: str, recording: Recording) -> None:
        header, self._arrays, self.lacks_operations = recording
        self.name, self._runs = path, header.runs
        self.precision, self.knows_precision = header.precision or "float32", bool(header.precision)
        self.names_outputs, self.has_spare_outputs = header.names_outputs, header.has_spare_outputs
        self.sample_size = None if recording.is_whole else SAMPLE_SIZE
        self.is_opaque = all(each.operator == "output" for run in self._runs for each in run.values)
        self._feeds = [self._named("input", number, run.inputs) for number, run in enumerate(self._runs)]
        self.recorded = [nested(run.call, x) for run, x in zip(self._runs, self._feeds, strict=True)]
        self.versions, self.can_write = header.versions, header.can_write

    def run(self, feeds: Feeds) -> dict[str, Any]:
        number = self._run_on(feeds)
        texts = {name: np.array(each, object) for name, each in self._runs[number].texts.items()}
        return self._named("output", number, self._runs[number].outputs) | texts

    def observe(self, feeds: Feeds, observer: Observer) -> dict[str, Any]:
        number, start, outputs = self._run_on(feeds), 0, self.run(feeds)
        renamed = _partners(self._feeds[number], feeds)
        for each in self._runs[number].values:
            operands = tuple(renamed.get(name, name) for name in each.operands)
            traits: dict[str, Any] = dict.fromkeys(each.traits, True)
            label = partial(_label, each.label or each.operator)
            operation = Operation(each.operator, operands, (each.name,), each.module, label, **traits)
            if self.lacks_operations:
                array = outputs[each.name] if each.operator == "output" else self._arrays[each.name]
            else:
                samples = self._arrays[key("samples", number)]
                operation = operation._replace(sample=samples[start : start + each.count])
                start += each.count
                array = np.broadcast_to(np.zeros((), dtype_named(each.dtype)), each.shape)
            observer(operation, each.name, array, each.step)
        return outputs

    def _named(self, kind: str, number: int, names: list[str]) -> dict[str, Array]:
        return {name: self._arrays[key(kind, number, name)] for name in names}

    def _run_on(self, feeds: Feeds) -> int:
        differences = [
            _difference(each, feeds) or self._other_flags(arguments, feeds)
            for each, arguments in zip(self._feeds, self.recorded, strict=True)
        ]
        if "" not in differences:
            raise RunError(f"it was recorded on other inputs: {differences[0]}", is_about_inputs=True)
        call = call_of(feeds)
        given = {id(leaf) for _, leaf in call.leaves.values()} if call else set()

        def likeness(number: int) -> tuple[bool, bool]:
            """Runs may differ by less than `_EQUAL`, or only in the names of their arrays."""
            is_own = any(is_array(x) and id(x) in given for _, x in leaves_of(self.recorded[number], ""))
            return is_own, self._feeds[number].keys() == feeds.keys()

        return max((number for number, each in enumerate(differences) if not each), key=likeness)

    def _other_flags(self, recorded: Any, feeds: Feeds) -> str:
        """How the arguments that are no arrays differ. Another program's file has no place for them."""
        if (call := call_of(feeds)) is None or self.lacks_operations:
            return ""
        fed = [key for key, leaf in call.leaves.values() if not is_array(leaf)]
        ours, theirs = flags_of(recorded), flags_of(call.arguments, fed)
        by_position = isinstance(recorded, tuple) != isinstance(call.arguments, tuple)
        if ours == theirs or (by_position and list(ours.values()) == list(theirs.values())):
            return ""
        name = next(name for name in (*ours, *theirs) if ours.get(name) != theirs.get(name))
        return (
            f"its argument {name} is {ours.get(name, 'absent'):.60}, and not {theirs.get(name, 'absent'):.60}"
        )


def _label(label: str, in_full: bool) -> str:
    return label


def _partners(recorded: Feeds, feeds: Feeds) -> dict[str, str]:
    """By name if all have one, and else by position."""
    return dict(zip(recorded, recorded if recorded.keys() == feeds.keys() else feeds, strict=False))


def _difference(recorded: Feeds, feeds: Feeds) -> str:
    if len(recorded) != len(feeds):
        return f"it has {', '.join(recorded) or 'none'}, and not {', '.join(feeds) or 'none'}"
    for name, other in _partners(recorded, feeds).items():
        ours, theirs = recorded[name], feeds[other]
        if ours.shape != theirs.shape or theirs.dtype.kind == "O":
            return f"its {name} is {tensor_label(ours)}, and not {tensor_label(theirs)}"
        if is_float(ours) and is_float(theirs):
            narrow = min(ours.dtype, theirs.dtype, key=lambda dtype: dtype.itemsize)
            with np.errstate(all="ignore"):
                ours, theirs = ours.astype(narrow), theirs.astype(narrow)
            if (error := distance(theirs, ours).error) is not None and error <= _EQUAL:
                continue
        if (unequal := (ours != theirs) & ((ours == ours) | (theirs == theirs))).any():
            first = np.unravel_index(unequal.argmax(), unequal.shape)
            return (
                f"its {name} differs in {unequal.sum():,} of {unequal.size:,} elements, first at "
                f"{list(map(int, first))}, with {ours[first]} for {theirs[first]}"
            )
    return ""
