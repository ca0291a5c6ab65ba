# The hash that a closed node with `binds=` keeps between calls.
#
# A hash is right wherever the node stands, and for ever, if all below the node is immutable, no hook reads
# any of it, it has no dag node, and each variable and name in it is bound by a pattern in it.

KEPT_HASH_SLOT = "__kept_hash__"  # NodeMeta gives it to the classes that bind.

cdef enum:
    NOT_KEPT = MUTABLE | FOREIGN | UNSETTLED | UNSCOPED


@cython.final
@cython.no_gc
@cython.internal
cdef class KeptHash:
    """All that a walk would learn of the node."""

    cdef PyObject* node  # Not owned. Code that copies every slot of a node must not hand on its hash.
    cdef uint64_t hash
    cdef uint32_t height
    cdef uint8_t traits
    cdef uint8_t options  # Of the call that made it. It serves no other.


cdef inline PyObject* kept_hash(PyObject* value, Plan* plan) noexcept:
    """A value's KeptHash, borrowed, or NULL."""
    cdef PyObject* kept = slot_at(value, plan.kept)[0] if plan.kept else NULL
    if kept == NULL or type_of(kept) != <PyObject*>KeptHash or (<KeptHash>kept).node != value:
        return NULL
    return kept


cdef KeptHash new_kept_hash(PyObject* node, Plan* plan):
    """Give a node a blank KeptHash, which must be filled before any Python code runs."""
    cdef KeptHash kept = KeptHash.__new__(KeptHash)
    kept.node = node
    drop_kept_hash(node, plan)
    Py_INCREF(<PyObject*>kept)
    slot_at(node, plan.kept)[0] = <PyObject*>kept
    return kept


cdef inline void drop_kept_hash(PyObject* node, Plan* plan) noexcept:
    if plan.kept:
        Py_CLEAR(slot_at(node, plan.kept)[0])
