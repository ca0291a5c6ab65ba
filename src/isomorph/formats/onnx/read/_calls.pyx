# cython: language_level=3, auto_pickle=False, wraparound=False
"""`OnnxValue` and `OnnxCall` of `wiring.py`, with what the importer does to each node of a large graph."""

cimport cython

from isomorph.programs.errors import ModelError


@cython.final
@cython.trashcan(True)
cdef class OnnxValue:
    """A graph's input, a call's output, or one use of a constant (each use has one of its own)."""

    cdef readonly object name, constant
    cdef readonly OnnxCall call
    cdef readonly Py_ssize_t index
    cdef public object node

    def __init__(self, name, OnnxCall call=None, Py_ssize_t index=0, constant=None, node=None):
        self.name, self.call, self.index, self.constant, self.node = name, call, index, constant, node


@cython.final
cdef class OnnxCall:
    """One ONNX node, named after its first output. An absent input is None."""

    cdef readonly object name, operator, owner
    cdef readonly bint gives_tuple
    cdef readonly Py_ssize_t position  # Of its node in its graph.
    cdef public object callee, node
    cdef public list inputs
    cdef public tuple subgraphs
    cdef list input_names  # Until they are resolved.

    def __init__(
        self, name, operator, callee, owner, bint gives_tuple, Py_ssize_t position, list input_names not None
    ):
        self.name, self.operator, self.callee, self.owner = name, operator, callee, owner
        self.gives_tuple, self.position, self.input_names = gives_tuple, position, input_names
        self.subgraphs = ()

    @property
    def attributes(self):
        return self.callee.value.attributes

    def repeated(
        self, list inputs not None, list outputs not None, Py_ssize_t position, dict defined not None
    ):
        """A call like this one, which has one output, on other names. Its output is added to `defined`.

        None if a name is absent or taken, or if there are more outputs.
        """
        if len(outputs) != 1 or not outputs[0] or not all(inputs):
            return None
        cdef OnnxValue value = OnnxValue.__new__(OnnxValue)
        if defined.setdefault(outputs[0], value) is not value:
            return None
        cdef OnnxCall call = OnnxCall.__new__(OnnxCall)
        call.operator, call.callee, call.owner, call.subgraphs = self.operator, self.callee, self.owner, ()
        call.name, call.position, call.input_names = outputs[0], position, inputs
        value.name, value.call = call.name, call
        return call

    def resolve(self, dict direct not None, use):
        """Set the inputs: to the `OnnxValue` that `direct` has for each name, or else to `use(name)`."""
        cdef list inputs = self.input_names
        cdef Py_ssize_t at
        for at in range(len(inputs)):
            name = inputs[at]
            found = direct.get(name)
            inputs[at] = found if type(found) is OnnxValue else use(name) if name else None
        self.inputs, self.input_names = inputs, None

    def operand_nodes(self, node_of, absent):
        """The callee and the `ir` node of each input. `node_of(value)` gives one that is no whole call."""
        cdef list nodes = [self.callee]
        cdef OnnxValue value
        for value in self.inputs:
            if value is None:
                nodes.append(absent)
            elif value.call is not None and not value.call.gives_tuple:
                nodes.append(value.call.node)
            else:
                nodes.append(node_of(value))
        return nodes

    cdef list dependencies(self):
        if not self.subgraphs:
            return self.inputs
        return self.inputs + [output for _, graph in self.subgraphs for output in graph.outputs]


def sort_calls(list roots not None, dict finished not None):
    """The calls that `roots` need and `finished` does not have yet, each after its operands.

    This is `post_order`, with a stack that holds no objects of its own.
    """
    cdef list order = [], path = [], operands = [], resume = []
    cdef Py_ssize_t at
    cdef OnnxCall call
    cdef OnnxValue value
    for call in roots:
        if call is None or call in finished:
            continue
        finished[call], values, at = False, call.dependencies(), 0
        while True:
            if at < len(values):
                value, at = values[at], at + 1
                if value is None or value.call is None:
                    continue
                state = finished.get(value.call)
                if state is False:
                    raise ModelError(f"the graph has a cycle through {value.call.name!r}")
                if state is None:
                    path.append(call)
                    operands.append(values)
                    resume.append(at)
                    call = value.call
                    finished[call], values, at = False, call.dependencies(), 0
                continue
            finished[call] = True
            order.append(call)
            if not path:
                break
            call, values, at = path.pop(), operands.pop(), resume.pop()
    return order
