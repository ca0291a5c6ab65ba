# cython: language_level=3, auto_pickle=False, boundscheck=False, wraparound=False, cdivision=True
# These let the compiler reorder a sum, and so vectorise it. NaN and infinity keep their meaning.
# distutils: extra_compile_args = -fassociative-math -fno-signed-zeros -fno-trapping-math
"""Passes over pairs of tensors: whether their bytes are the same, and the sums behind their error.

NumPy needs eight passes for the sums, and training changes every tensor of a checkpoint. One call takes many
pairs, since threads that gave up the GIL for each small one would mostly wait to get it back.
"""

from cpython.buffer cimport (
    PyBUF_SIMPLE, PyBUF_STRIDES, PyBuffer_IsContiguous, PyBuffer_Release, PyObject_GetBuffer
)
from cpython.object cimport PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy

cdef enum:
    CHUNK = 512  # So many elements are widened at a time.
    BAND = 8  # So many columns of a matrix are gathered at a time.

MARKED = CHUNK  # How many elements one mark stands for.

cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, BFLOAT16

ctypedef fused Code:
    uint16_t
    uint32_t
    uint64_t

# The floats that are read as they are stored, by their names: their kinds and their widths.
KINDS = {"float64": (FLOAT64, 8), "float32": (FLOAT32, 4), "float16": (FLOAT16, 2), "bfloat16": (BFLOAT16, 2)}


cdef class Buffer:
    """Holds the buffer of an object."""

    cdef Py_buffer data

    def __dealloc__(self):
        PyBuffer_Release(&self.data)


cdef Buffer held(data, int flags):
    cdef Buffer buffer = Buffer.__new__(Buffer)
    PyObject_GetBuffer(data, &buffer.data, flags)
    return buffer


cdef class Floats(Buffer):
    """A buffer of one of the `KINDS`, in the machine's byte order. Only a matrix may have any strides."""

    cdef Kind kind
    cdef Py_ssize_t width, count
    cdef Py_ssize_t room  # The bytes that `in_order` needs.

    def __cinit__(self, data, str dtype):
        self.kind, self.width = KINDS[dtype]
        PyObject_GetBuffer(data, &self.data, PyBUF_STRIDES)
        self.count = self.data.len // self.width
        if not PyBuffer_IsContiguous(&self.data, b"C"):
            if self.data.ndim != 2 or self.data.itemsize != self.width:
                raise ValueError("it is neither contiguous nor a matrix")
            self.room = self.data.len

    cdef const char* in_order(self, char* room) noexcept nogil:
        """The elements in row-major order, copied to `room` unless they lie so."""
        if not self.room:
            return <const char*>self.data.buf
        if self.width == 2:
            gather(&self.data, <uint16_t*>room)
        elif self.width == 4:
            gather(&self.data, <uint32_t*>room)
        else:
            gather(&self.data, <uint64_t*>room)
        return room

    cdef void widen(self, const char* source, Py_ssize_t count, double* wide) noexcept nogil:
        """By `memcpy`, since a file need not align its tensors."""
        cdef float number
        cdef uint16_t code
        cdef Py_ssize_t i
        if self.kind == FLOAT64:
            memcpy(wide, source, 8 * count)
        elif self.kind == FLOAT32:
            for i in range(count):
                memcpy(&number, source + 4 * i, 4)
                wide[i] = number
        elif self.kind == FLOAT16:
            for i in range(count):
                memcpy(&code, source + 2 * i, 2)
                wide[i] = from_half(code)
        else:
            for i in range(count):
                memcpy(&code, source + 2 * i, 2)
                wide[i] = from_bits(<uint32_t>code << 16)


cdef void gather(const Py_buffer* matrix, Code* target) noexcept nogil:
    """A band at a time, so that each cache line of a transposed matrix is fetched once."""
    cdef Py_ssize_t rows = matrix.shape[0], columns = matrix.shape[1], first = 0, size = sizeof(Code), i, j
    cdef Py_ssize_t down = matrix.strides[0], across = matrix.strides[1]
    cdef const char* source = <const char*>matrix.buf
    if across == sizeof(Code):
        for i in range(rows):
            memcpy(target + i * columns, source + i * down, columns * sizeof(Code))
        return
    while first + BAND <= columns:
        for i in range(rows):
            for j in range(BAND):
                memcpy(&target[i * columns + first + j], &source[i * down + (first + j) * across], size)
        first += BAND
    for j in range(first, columns):
        for i in range(rows):
            memcpy(target + i * columns + j, source + i * down + j * across, sizeof(Code))


cdef inline float from_bits(uint32_t bits) noexcept nogil:
    cdef float number
    memcpy(&number, &bits, 4)
    return number


cdef inline float from_half(int32_t code) noexcept nogil:
    """Without a branch or a table, so that a loop over it is vectorised."""
    cdef int32_t size = code & 0x7FFF, rebias = 112 << 23  # The biases of the two exponents differ by 112.
    cdef int32_t is_subnormal = -<int32_t>(size < 0x400), is_special = -<int32_t>(size >= 0x7C00)
    # A subnormal number is read with the lowest exponent, less the leading 1 that this gives it.
    cdef int32_t bits = (size << 13) + rebias + (is_special & rebias) + (is_subnormal & 1 << 23)
    cdef float number = from_bits(bits) - from_bits(is_subnormal & 113 << 23)
    memcpy(&bits, &number, 4)
    return from_bits(bits | <uint32_t>(code & 0x8000) << 16)


cdef class Pass:
    """Work on two buffers that needs no GIL."""

    cdef void run(self) noexcept nogil:
        pass


cdef list run_all(list passes):
    cdef PyObject** items = PySequence_Fast_ITEMS(passes)
    cdef Py_ssize_t i, count = len(passes)
    with nogil:
        for i in range(count):
            (<Pass>items[i]).run()
    return passes


cdef class Same(Pass):
    cdef Buffer a, b
    cdef bint result

    def __cinit__(self, a, b):
        self.a, self.b = held(a, PyBUF_SIMPLE), held(b, PyBUF_SIMPLE)

    cdef void run(self) noexcept nogil:
        cdef size_t size = self.a.data.len
        if self.a.data.len == self.b.data.len:
            self.result = size == 0 or memcmp(self.a.data.buf, self.b.data.buf, size) == 0


cdef class Sums(Pass):
    cdef Floats a, b
    cdef double aa, bb, ab, dd, unequal, relative, absolute
    cdef bytearray marks
    cdef char* mark
    cdef char* room

    def __cinit__(self, Floats a not None, Floats b not None, gaps):
        if a.count != b.count:
            raise ValueError("the two have different numbers of elements")
        self.a, self.b = a, b
        if gaps is not None:
            self.relative, self.absolute = gaps
            self.marks = bytearray((a.count + CHUNK - 1) // CHUNK)
            self.mark = self.marks

    cdef void run(self) noexcept nogil:
        cdef double x[CHUNK]
        cdef double y[CHUNK]
        cdef double aa = 0, bb = 0, ab = 0, dd = 0, unequal = 0, d, near
        cdef double relative = self.relative, absolute = self.absolute
        cdef Py_ssize_t start = 0, count, i
        cdef const char* a = self.a.in_order(self.room)
        cdef const char* b = self.b.in_order(self.room + aligned(self.a.room))
        while start < self.a.count:
            count = min(CHUNK, self.a.count - start)
            self.a.widen(a + start * self.a.width, count, x)
            self.b.widen(b + start * self.b.width, count, y)
            near = 0
            for i in range(count):
                d = x[i] - y[i]
                aa += x[i] * x[i]
                bb += y[i] * y[i]
                ab += x[i] * y[i]
                dd += d * d
                unequal += 1.0 if d != 0 else 0.0
                near += 1.0 if fabs(d) < relative * fabs(x[i]) + absolute else 0.0
            if self.mark:
                self.mark[start // CHUNK] = near < count
            start += count
        self.aa, self.bb, self.ab, self.dd, self.unequal = aa, bb, ab, dd, unequal


cdef inline Py_ssize_t aligned(Py_ssize_t size) noexcept nogil:
    return (size + 7) & ~7


def extent(data):
    """The address of a buffer's first byte, and that after its last. NumPy takes far longer to tell."""
    cdef Buffer buffer = held(data, PyBUF_STRIDES)
    cdef size_t start = <size_t>buffer.data.buf, end = start + buffer.data.itemsize
    cdef Py_ssize_t axis, reach
    for axis in range(buffer.data.ndim):
        reach = (buffer.data.shape[axis] - 1) * buffer.data.strides[axis]
        start += min(reach, 0)
        end += max(reach, 0)
    return start, end if buffer.data.len else start


def are_same(pairs):
    """For each pair of contiguous buffers, whether they hold the same bytes."""
    cdef Same each
    return [each.result for each in run_all([Same(a, b) for a, b in pairs])]


def sums(pairs, gaps=None):
    """For each pair of `Floats`: the sums of a², b², ab and (a - b)², how many elements differ, and marks.

    Given a relative and an absolute gap, the marks are a byte for each `MARKED` elements. It is 0 if they
    all differ by less than the gaps together.
    """
    cdef Sums each
    cdef list passes = [Sums(a, b, gaps) for a, b in pairs]
    cdef bytearray room = bytearray(max([aligned(each.a.room) + each.b.room for each in passes], default=0))
    for each in passes:
        each.room = room
    return [(each.aa, each.bb, each.ab, each.dd, int(each.unequal), each.marks) for each in run_all(passes)]
