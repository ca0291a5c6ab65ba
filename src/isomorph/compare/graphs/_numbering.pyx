# cython: language_level=3, auto_pickle=False, wraparound=False
"""The walk that numbers the vertices of a `GraphIndex`.

A *simple* call is one of a primitive that holds no graph, on calls and parameters as they are. Nearly all
vertices of a large graph are simple, and they need no further look.
"""

from array import array

cimport cython

from isomorph import ir
from isomorph.ir.graph import primitive_of

cdef object CNode = ir.CNode, Parameter = ir.Parameter


@cython.final
cdef class Frame:
    """A vertex whose children are being numbered."""

    cdef object vertex
    cdef tuple children  # Those from `first` on are below it. Before them are its parameters, or its callee.
    cdef Py_ssize_t first, at
    cdef dict alike  # For a simple call: the first call of its callee, by the count of inputs.


@cython.final
cdef class Numbering:
    """A post-order walk from `root`, whose results are described in `GraphIndex`.

    `open_vertex` gives the vertices below one that is not simple, and the parameters to be visited first.
    """

    cdef readonly list nodes, finders, representatives
    cdef readonly dict numbers
    cdef readonly set owners_of_calls
    cdef readonly object starts, targets
    cdef object open_vertex, projection, constants, paired
    cdef dict callees  # By address: the `alike` of its simple calls, or None if it has none.

    def __cinit__(self, root, open_vertex, projection, constants, paired):
        self.nodes, self.finders, self.representatives = [], [], []
        self.numbers, self.callees, self.owners_of_calls = {}, {}, set()
        self.open_vertex, self.projection = open_vertex, projection
        self.constants, self.paired = constants, paired or None
        self.walk(root)

    cdef walk(self, root):
        cdef list stack = [], targets = []
        cdef Frame frame = self.enter(root)
        cdef Py_ssize_t at
        self.starts = array("q", [0])
        while True:
            if frame.at < len(frame.children):
                child = frame.children[frame.at]
                frame.at += 1
                if child not in self.numbers:
                    stack.append(frame)
                    frame = self.enter(child)
                continue
            number = self.numbers[frame.vertex] = <object>len(self.nodes)
            self.nodes.append(frame.vertex)
            first = number if frame.alike is None else frame.alike.setdefault(len(frame.children), number)
            self.representatives.append(first)
            for at in range(frame.first, len(frame.children)):
                targets.append(frame.children[at])
            self.starts.append(len(targets))
            if not stack:
                break
            frame = stack.pop()
            self.finders.append(frame.vertex)
        self.targets = array("q", [self.numbers[child] for child in targets])  # Only now, for cycles.

    cdef Frame enter(self, vertex):
        cdef Frame frame = Frame.__new__(Frame)
        frame.vertex, self.numbers[vertex] = vertex, None
        if type(vertex) is CNode and (self.paired is None or id(vertex) not in self.paired):
            self.owners_of_calls.add(vertex.graph)
            frame.children, frame.first, frame.at = vertex.inputs, 1, 1
            frame.alike = self.alike(vertex, frame.children)
        if frame.alike is None:
            parameters, below = self.open_vertex(vertex)
            frame.children, frame.first, frame.at = (*parameters, *below), len(parameters), 0
        return frame

    cdef dict alike(self, call, tuple inputs):
        cdef Py_ssize_t at
        for at in range(1, len(inputs)):
            node = inputs[at]
            if self.projection(node) if type(node) is CNode else type(node) is not Parameter:
                return None
        address = <size_t><void*>inputs[0]
        if address not in self.callees:
            primitive = primitive_of(call)
            self.callees[address] = None if primitive is None or self.constants.of(primitive).graphs else {}
        return self.callees[address]
