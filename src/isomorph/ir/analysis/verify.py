"""The verifier: the rules of a well-formed program that no single constructor can check."""

from isomorph.ir.analysis.nesting import find_nesting
from isomorph.ir.analysis.scheduling import schedule
from isomorph.ir.analysis.survey import GraphError, Survey, describe, label
from isomorph.ir.graph import CNode, FuncGraph, as_graph
from isomorph.structure.collector import collector_paused


@collector_paused()
def verify(graph: FuncGraph) -> None:
    """Raise a `GraphError` that names the first ill-formed node of the whole program `graph`.

    In order: every graph has an output and its own parameters; every node has an owner; every use is in the
    scope of that owner; no call depends on itself. Types and the number of arguments are not checked.

    >>> from isomorph import ir
    >>> ir.verify(ir.from_text("graph @f(%x) { return %x }"))
    >>> try:
    ...     ir.verify(ir.from_text("free %y graph @f(%x) { return %y }"))
    ... except ir.GraphError as error:
    ...     print(error)
    the parameter 'y' is used in @f, but no graph reached from @f owns it
    """
    survey = Survey(as_graph(graph, "the graph to verify"))
    for user, variables in survey.free.items():
        for node in variables:
            if survey.owner(node) is None:
                if isinstance(node, CNode):
                    fault = (
                        f"of {label(node.graph)} is used in {label(user)}: it is outside its owner's scope"
                    )
                else:
                    fault = f"is used in {label(user)}, but no graph reached from {label(graph)} owns it"
                raise GraphError(f"{describe(node)} {fault}", node)
    nesting = find_nesting(survey, closed=True)
    # Without a closure there can be no cycle: a call is built after its inputs.
    for owner in survey.graphs:
        if owner in nesting.children:
            schedule(owner, survey, nesting)
