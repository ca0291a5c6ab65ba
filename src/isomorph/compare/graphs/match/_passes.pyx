# cython: language_level=3, auto_pickle=False, wraparound=False
"""The matcher's passes over every vertex. They read flat arrays, since their time goes to cache misses.

Every index is checked.
"""

from array import array

cimport cython
from libc.stdint cimport int64_t, uint64_t


cdef object zeros(Py_ssize_t count):
    return array("q", [0]) * count


@cython.final
cdef class Rows:
    """The arrays of an `Edges`."""

    cdef const int64_t[::1] starts, targets

    def __cinit__(self, edges):
        self.starts, self.targets = edges.starts, edges.targets

    cdef inline Py_ssize_t count(self, Py_ssize_t vertex) except -1:
        return self.starts[vertex + 1] - self.starts[vertex]

    cdef list row(self, Py_ssize_t vertex):
        cdef Py_ssize_t at
        return [self.targets[at] for at in range(self.starts[vertex], self.starts[vertex + 1])]

    cdef bint links(self, Py_ssize_t vertex, Py_ssize_t other) except -1:
        cdef Py_ssize_t at
        for at in range(self.starts[vertex], self.starts[vertex + 1]):
            if self.targets[at] == other:
                return True
        return False


def transposed(edges):
    """The starts and targets of the reversed edges, by a counting sort."""
    cdef Rows rows = Rows(edges)
    cdef Py_ssize_t vertex, at, size = len(rows.starts) - 1
    result = zeros(size + 2), zeros(len(rows.targets))
    cdef int64_t[::1] starts = result[0], targets = result[1]
    for at in range(len(rows.targets)):
        starts[rows.targets[at] + 2] += 1
    for vertex in range(size):
        starts[vertex + 2] += starts[vertex + 1]
    for vertex in range(size):
        for at in range(rows.starts[vertex], rows.starts[vertex + 1]):
            targets[starts[rows.targets[at] + 1]] = vertex
            starts[rows.targets[at] + 1] += 1
    return result[0][:size + 1], result[1]


include "refine.pxi"
include "growth.pxi"
