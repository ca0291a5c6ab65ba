"""A loaded traced program as a `Program`."""

from isomorph.formats.traced.model import TracedProgram
from isomorph.formats.traced.trees import CONTAINER
from isomorph.programs.program import Dialect, Fact, Input, Output, Place, Program

# These come and go with an input or an output, whose change says enough.
_IMPLIED = (CONTAINER, "range")
# All other facts say how the program is called.
_INNER = ("opset", "memory", "strides", "write")


def view(root: Place, dialect: Dialect) -> Program:
    program: TracedProgram = root.value
    inputs, outputs, state, facts = map(root.attr, ("inputs", "outputs", "state", "facts"))
    untyped = Place(None, root.path)
    return Program(
        root,
        root.attr("graph"),
        dialect,
        [
            *(Input(inputs.item(i)) for i in range(len(program.inputs))),
            *(Input(default=state.item(i)) for i in range(len(program.state))),
        ],
        [Output(path, outputs.item(i), untyped) for i, path in enumerate(program.outputs)],
        facts=[
            Fact(
                kind,
                name,
                facts.lookup(kind).lookup(name),
                implied=kind in _IMPLIED,
                is_interface=kind not in _INNER,
            )
            for kind, named in program.facts.items()
            for name in named
        ],
        remarks=program.source.remarks,
        caveats=program.source.caveats,
        node_order=list(program.source.origins),
    )
