# cython: language_level=3, auto_pickle=False, boundscheck=False, wraparound=False, cdivision=True
# These let the compiler reorder a sum, and so vectorise it. NaN and infinity keep their meaning.
# distutils: extra_compile_args = -fassociative-math -fno-signed-zeros -fno-trapping-math
"""The sums behind the error between two tensors, in one pass and without the GIL.

NumPy needs eight passes for them, and training changes every tensor of a checkpoint.
"""

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint16_t, uint32_t
from libc.string cimport memcpy

cdef enum:
    CHUNK = 512  # So many elements are widened at a time.

cdef enum Kind:
    FLOAT64, FLOAT32, FLOAT16, BFLOAT16

# The floats that are read as they are stored, by their names: their kinds and their widths.
KINDS = {"float64": (FLOAT64, 8), "float32": (FLOAT32, 4), "float16": (FLOAT16, 2), "bfloat16": (BFLOAT16, 2)}


cdef class Floats:
    """A contiguous buffer of one of the `KINDS`, in the machine's byte order."""

    cdef Py_buffer data
    cdef Kind kind
    cdef Py_ssize_t width, count

    def __cinit__(self, data, str dtype):
        self.kind, self.width = KINDS[dtype]
        PyObject_GetBuffer(data, &self.data, PyBUF_SIMPLE)
        self.count = self.data.len // self.width

    def __dealloc__(self):
        PyBuffer_Release(&self.data)

    cdef void widen(self, Py_ssize_t start, Py_ssize_t count, double* wide) noexcept nogil:
        """By `memcpy`, since a file need not align its tensors."""
        cdef const char* source = <const char*>self.data.buf + start * self.width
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
                wide[i] = HALVES[code]
        else:
            for i in range(count):
                memcpy(&code, source + 2 * i, 2)
                wide[i] = from_bits(<uint32_t>code << 16)


cdef inline float from_bits(uint32_t bits) noexcept nogil:
    cdef float number
    memcpy(&number, &bits, 4)
    return number


cdef float from_half(uint32_t code) noexcept:
    cdef uint32_t moved = (code & 0x8000U) << 16 | (code & 0x7FFFU) << 13
    if code & 0x7C00U == 0x7C00U:  # Infinity or NaN.
        return from_bits(moved | 0x7F800000U)
    return from_bits(moved) * 2.0**112  # The biases of the two exponents differ by so much.


cdef float HALVES[65536]
cdef uint32_t half
for half in range(65536):
    HALVES[half] = from_half(half)


def sums(Floats a not None, Floats b not None):
    """The sums of a², b², ab and (a - b)², and how many of those differences are not zero."""
    if a.count != b.count:
        raise ValueError("the two have different numbers of elements")
    cdef double x[CHUNK]
    cdef double y[CHUNK]
    cdef double aa = 0, bb = 0, ab = 0, dd = 0, unequal = 0, d
    cdef Py_ssize_t start = 0, count, i
    with nogil:
        while start < a.count:
            count = min(CHUNK, a.count - start)
            a.widen(start, count, x)
            b.widen(start, count, y)
            for i in range(count):
                d = x[i] - y[i]
                aa += x[i] * x[i]
                bb += y[i] * y[i]
                ab += x[i] * y[i]
                dd += d * d
                unequal += 1.0 if d != 0 else 0.0
            start += count
    return aa, bb, ab, dd, int(unequal)
