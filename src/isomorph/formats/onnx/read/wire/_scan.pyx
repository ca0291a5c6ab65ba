# cython: language_level=3, auto_pickle=False, annotation_typing=False
"""Finds the parts of an ONNX file that protobuf need not parse: raw weights, and nodes that repeat a form.

A node's *form* is all of it but the names of its inputs, its outputs and itself. The scan follows only the
framing of the wire format, and gives up on all that is unusual. What it does not take out is left to
protobuf, which so remains the judge of a valid file.

The bytes may change meanwhile, if they are mapped. So each is read once, and checked against a fixed end.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport uint8_t, uint64_t

cimport cython

cdef enum:  # Wire types.
    VARINT = 0
    FIXED64 = 1
    DELIMITED = 2
    FIXED32 = 5

cdef enum:  # Tags: a field's number in onnx.proto, and its wire type.
    MODEL_GRAPH = 7 << 3 | 2
    GRAPH_NODE = 1 << 3 | 2
    GRAPH_INITIALIZER = 5 << 3 | 2
    TENSOR_RAW_DATA = 9 << 3 | 2
    NODE_INPUT = 1 << 3 | 2
    NODE_OUTPUT = 2 << 3 | 2
    NODE_NAME = 3 << 3 | 2
    NODE_OP_TYPE = 4 << 3 | 2
    NODE_ATTRIBUTE = 5 << 3 | 2
    NODE_DOMAIN = 7 << 3 | 2
    NODE_OVERLOAD = 8 << 3 | 2

cdef enum:
    LONGEST_SHARED_FORM = 512  # In bytes.


cdef struct Field:
    uint64_t tag
    Py_ssize_t start  # Of the tag.
    Py_ssize_t body  # After the tag, and after the length if there is one.
    Py_ssize_t end


class Unusual(Exception):
    """The bytes are malformed, or spelled in a way that no usual writer chooses."""


@cython.final
cdef class Scan:
    """One pass over a serialised ModelProto. A span is a (start, end) of whole fields, for protobuf to merge.

    `lift(start, end)` is called for each raw_data of an initializer of the main graph.
    """

    cdef readonly list model_spans, graph_spans
    cdef readonly bint has_graph
    cdef readonly list initializers  # For each: its spans, and what `lift` gave for its raw_data, or None.
    cdef readonly list nodes  # For each: its form's place among the kept nodes, inputs, outputs and name.
    cdef const uint8_t* data
    cdef object lift
    cdef dict forms
    cdef Py_ssize_t kept

    def __cinit__(self, data, lift):
        cdef Py_buffer view
        self.model_spans, self.graph_spans, self.initializers, self.nodes = [], [], [], []
        self.forms, self.lift = {}, lift
        PyObject_GetBuffer(data, &view, PyBUF_SIMPLE)
        try:
            self.data = <const uint8_t*>view.buf
            self.model(view.len)
        except UnicodeDecodeError:
            raise Unusual from None
        finally:
            self.data = NULL
            PyBuffer_Release(&view)

    cdef int model(self, Py_ssize_t end) except -1:
        cdef Field field = Field(0, 0, 0, 0)
        cdef Py_ssize_t run = 0
        while self.advance(&field, end):
            if field.tag == MODEL_GRAPH:  # If there are several, protobuf merges them.
                run = keep_before(self.model_spans, run, &field)
                self.has_graph = True
                self.graph(field.body, field.end)
        return keep(self.model_spans, run, end)

    cdef int graph(self, Py_ssize_t run, Py_ssize_t end) except -1:
        cdef Field field = Field(0, 0, 0, run)
        while self.advance(&field, end):
            if field.tag == GRAPH_INITIALIZER:
                run = keep_before(self.graph_spans, run, &field)
                self.initializer(field.body, field.end)
            elif field.tag == GRAPH_NODE and self.node(field.body, field.end):
                run = keep_before(self.graph_spans, run, &field)
        return keep(self.graph_spans, run, end)

    cdef int initializer(self, Py_ssize_t run, Py_ssize_t end) except -1:
        cdef Field field = Field(0, 0, 0, run)
        cdef list spans = []
        raw = None
        while self.advance(&field, end):
            if field.tag == TENSOR_RAW_DATA:  # If there are several, the last counts.
                run = keep_before(spans, run, &field)
                raw = self.lift(field.body, field.end)
        self.initializers.append((spans, raw))
        return keep(spans, run, end)

    cdef bint node(self, Py_ssize_t start, Py_ssize_t end) except -1:
        """Add the node's row. True if an earlier node has its form, so that protobuf need not see it."""
        cdef Field field = Field(0, 0, 0, start)
        cdef Py_ssize_t form = start  # Writers put the names first, and then the form is all that follows.
        cdef bint may_share = True
        cdef list inputs = [], outputs = []
        name = ""
        while self.advance(&field, end):
            if field.tag == NODE_INPUT:
                inputs.append(self.text(&field))
            elif field.tag == NODE_OUTPUT:
                outputs.append(self.text(&field))
            elif field.tag == NODE_NAME:
                name = self.text(&field)
            else:
                may_share = may_share and self.is_plain(&field)
                continue
            may_share = may_share and field.start == form
            form = field.end
        place = self.kept
        if may_share and end - form <= LONGEST_SHARED_FORM:
            key = PyBytes_FromStringAndSize(<const char*>self.data + form, end - form)
            place = self.forms.setdefault(key, place)
        self.nodes.append((place, inputs, outputs, name))
        if <Py_ssize_t>place != self.kept:
            return True
        self.kept += 1
        return False

    cdef bint is_plain(self, Field* part) except -1:
        """Whether a part of a node holds no graph, tensor, type or remark, which count at each node."""
        cdef Field field = Field(0, 0, 0, part.body)
        if part.tag != NODE_ATTRIBUTE:
            return part.tag in (NODE_OP_TYPE, NODE_DOMAIN, NODE_OVERLOAD)
        if part.end - part.body > LONGEST_SHARED_FORM:
            return False
        while self.advance(&field, part.end):
            if field.tag >> 3 not in (1, 2, 3, 4, 7, 8, 9, 20):  # name f i s floats ints strings type
                return False
        return True

    cdef inline str text(self, Field* field):
        return PyUnicode_DecodeUTF8(<const char*>self.data + field.body, field.end - field.body, NULL)

    cdef inline bint advance(self, Field* field, Py_ssize_t end) except -1:
        """Make `field` the one that follows it. False if the message ends there."""
        cdef Py_ssize_t at = field.end
        cdef uint64_t size
        if at == end:
            return False
        field.start = at
        field.tag = self.shortest_varint(&at, end)
        cdef uint64_t wire_type = field.tag & 7
        if field.tag >> 3 == 0:
            raise Unusual
        if wire_type == DELIMITED:
            size = self.shortest_varint(&at, end)
        elif wire_type == VARINT:
            size = 1
            while size <= <uint64_t>(end - at) and self.data[at + <Py_ssize_t>size - 1] >= 0x80:
                size += 1
        elif wire_type == FIXED32 or wire_type == FIXED64:
            size = 4 if wire_type == FIXED32 else 8
        else:  # A group, or nothing at all.
            raise Unusual
        if size > <uint64_t>(end - at):
            raise Unusual
        field.body, field.end = at, at + <Py_ssize_t>size
        return True

    cdef inline uint64_t shortest_varint(self, Py_ssize_t* at, Py_ssize_t end) except? 0:
        """A tag or a length. Versions of protobuf disagree on those that are padded with zeros."""
        cdef uint64_t number = 0
        cdef uint8_t byte
        cdef int shift
        for shift in range(0, 35, 7):
            if at[0] == end:
                break
            byte = self.data[at[0]]
            at[0] += 1
            number |= <uint64_t>(byte & 0x7F) << shift
            if byte < 0x80:
                if byte == 0 and shift:
                    break
                return number
        raise Unusual


cdef inline int keep(list spans, Py_ssize_t start, Py_ssize_t end) except -1:
    if start < end:
        spans.append((start, end))
    return 0


cdef inline Py_ssize_t keep_before(list spans, Py_ssize_t run, Field* field) except -1:
    """End a run of kept fields before this one, and give the start of the next run."""
    keep(spans, run, field.start)
    return field.end
