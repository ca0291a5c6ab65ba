# The parts of CPython's C API that the engine uses, on raw pointers so that Cython counts no references.

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.bytes cimport PyBytes_FromStringAndSize
from cpython.dict cimport PyDict_GetItemWithError, PyDict_Keys, PyDict_Next
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject, PyObject_TypeCheck, PyTypeObject, visitproc
from cpython.tuple cimport PyTuple_New
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

import sys
import weakref
from collections import Counter
from contextvars import ContextVar
from enum import Enum
from functools import lru_cache
from types import MemberDescriptorType, ModuleType

from blake3 import blake3

from isomorph.structure.errors import CycleError, StructureError, UnsupportedTypeError
from isomorph.structure.naming import found_by_name, qualified_name
from isomorph.structure.paths import AccessPath

cdef extern from "Python.h":
    """
    #include <structmember.h>
    #define iso_type(o) ((PyObject*)Py_TYPE(o))
    #define iso_alloc(t) (((PyTypeObject*)(t))->tp_alloc((PyTypeObject*)(t), 0))
    #define iso_slot(base, offset) ((PyObject**)((char*)(base) + (offset)))
    #define iso_tuple_offset(i) ((Py_ssize_t)(offsetof(PyTupleObject, ob_item) + (i) * sizeof(PyObject*)))
    #define iso_member_offset(d) (((PyMemberDescrObject*)(d))->d_member->offset)
    #define iso_member_is_slot(d) (((PyMemberDescrObject*)(d))->d_member->type == T_OBJECT_EX)
    #define iso_set_vectorcall(t, f) (((PyTypeObject*)(t))->tp_vectorcall = (vectorcallfunc)(f))
    #define iso_allow_vectorcall(t) (((PyTypeObject*)(t))->tp_flags |= Py_TPFLAGS_HAVE_VECTORCALL)
    #if PY_VERSION_HEX >= 0x030C0000
    #define iso_is_one_digit(n) PyUnstable_Long_IsCompact((PyLongObject*)(n))
    #define iso_one_digit(n) PyUnstable_Long_CompactValue((PyLongObject*)(n))
    #else
    #define iso_is_one_digit(n) ((size_t)(Py_SIZE(n) + 1) < 3)
    #define iso_one_digit(n) (Py_SIZE(n) * (Py_ssize_t)((PyLongObject*)(n))->ob_digit[0])
    #endif
    #ifdef __GNUC__
    #define iso_prefetch(address) __builtin_prefetch(address)
    #else
    #define iso_prefetch(address) ((void)(address))
    #endif
    """
    bint likely(bint)  # Cython defines these two.
    bint unlikely(bint)
    bint is_one_digit "iso_is_one_digit"(PyObject*)
    Py_ssize_t one_digit "iso_one_digit"(PyObject*)
    void prefetch "iso_prefetch"(void*)
    PyObject* type_of "iso_type"(PyObject*)
    object allocate "iso_alloc"(PyObject*)
    PyObject** slot_at "iso_slot"(PyObject*, Py_ssize_t)
    Py_ssize_t tuple_offset "iso_tuple_offset"(Py_ssize_t)
    Py_ssize_t member_offset "iso_member_offset"(object)
    bint member_is_slot "iso_member_is_slot"(object)
    void set_vectorcall "iso_set_vectorcall"(object, void*)
    void allow_vectorcall "iso_allow_vectorcall"(object)

    PyObject* Py_True
    PyObject* Py_False
    void Py_INCREF(PyObject*)
    void Py_DECREF(PyObject*)
    void Py_XDECREF(PyObject*)
    void Py_CLEAR(PyObject*)
    bint PyType_IS_GC(PyTypeObject*)
    bint PyObject_GC_IsTracked(PyObject*)
    void PyObject_GC_Track(PyObject*)
    void PyObject_GC_UnTrack(PyObject*)
    Py_ssize_t Py_REFCNT(PyObject*)
    Py_ssize_t Py_SIZE(PyObject*)
    PyObject* PyTuple_GET_ITEM(PyObject*, Py_ssize_t)
    PyObject* PyList_GET_ITEM(PyObject*, Py_ssize_t)
    int PyList_SetSlice(object, Py_ssize_t, Py_ssize_t, PyObject*) except -1
    void PyTuple_SET_ITEM(object, Py_ssize_t, PyObject*)
    double PyFloat_AS_DOUBLE(PyObject*)
    long long PyLong_AsLongLongAndOverflow(PyObject*, int*)
    Py_ssize_t PyUnicode_GET_LENGTH(PyObject*)
    bint PyUnicode_IS_ASCII(PyObject*)
    char* PyUnicode_DATA(PyObject*)
    char* PyBytes_AS_STRING(PyObject*)
    Py_hash_t PyObject_Hash(PyObject*)  # Only for str and bytes, where it cannot fail.
    int PyObject_RichCompareBool(PyObject*, PyObject*, int) except -1
    int Py_EQ
    Py_ssize_t PyVectorcall_NARGS(size_t)


cdef inline void fill(tuple fresh, Py_ssize_t index, object item) noexcept:
    Py_INCREF(<PyObject*>item)
    PyTuple_SET_ITEM(fresh, index, <PyObject*>item)


cdef void* resized(void* block, size_t size) except NULL:
    cdef void* moved = PyMem_Realloc(block, size or 1)
    if moved == NULL:
        raise MemoryError()
    return moved


cdef inline int make_room(void** block, Py_ssize_t* room, Py_ssize_t count, size_t size) except -1:
    """Let an array hold `count` items of this size. Its indices are kept in 32 bits."""
    return enlarge(block, room, count, size) if count > room[0] else 0


cdef int enlarge(void** block, Py_ssize_t* room, Py_ssize_t count, size_t size) except -1:
    if count >> 30:
        raise StructureError("a value may hold at most 2**30 binders")
    block[0] = resized(block[0], (2 * count + 14) * size)
    room[0] = 2 * count + 14
    return 0


cdef inline int64_t int_word(PyObject* number, int* overflow) noexcept:
    """`overflow` must be 0, and is set if the int does not fit."""
    if likely(is_one_digit(number)):
        return one_digit(number)
    return PyLong_AsLongLongAndOverflow(number, overflow)


cdef inline uint64_t float_bits(PyObject* number) noexcept:
    cdef double value = PyFloat_AS_DOUBLE(number)
    cdef uint64_t bits = 0x7FF8000000000000ULL  # All NaNs are this one.
    if value == value:
        memcpy(&bits, &value, 8)
    return bits


cdef bytes big_int_bytes(object number):
    return number.to_bytes(number.bit_length() // 8 + 1, "little", signed=True)


def same_bytes(left, right):
    """Compare two contiguous buffers without the GIL."""
    cdef Py_buffer a, b
    cdef bint same
    PyObject_GetBuffer(left, &a, PyBUF_SIMPLE)
    try:
        PyObject_GetBuffer(right, &b, PyBUF_SIMPLE)
        with nogil:
            same = a.len == b.len and (a.len == 0 or memcmp(a.buf, b.buf, a.len) == 0)
        PyBuffer_Release(&b)
    finally:
        PyBuffer_Release(&a)
    return same
