# The order in which the entries of a dict or a set are walked: ints, then strings, then other keys by
# the name of their class, and within a class by their encoding.

cdef object changed_during_walk():
    return RuntimeError("a container changed while it was being walked")


cdef tuple plainly_sorted(tuple fields, object container, bint paired):
    """The fields and the entries in order, or None if the order takes more than a sort of ints or strings."""
    cdef list keys = PyDict_Keys(container) if paired else list(container)
    cdef Py_ssize_t at = len(fields)
    cdef Py_ssize_t position = 0
    cdef PyObject* only
    cdef PyObject* value
    if len(keys) > 1:
        cls = type(keys[0])
        if cls is not str and cls is not int:
            return None
        for key in keys:
            if type(key) is not cls:
                return None
        keys.sort()
    elif paired and keys:
        # Looking the key up would call its `__hash__`.
        if not PyDict_Next(container, &position, &only, &value) or only != <PyObject*>keys[0]:
            raise changed_during_walk()
        key, item = <object>only, <object>value
        return fields + (key, item)
    cdef tuple entries = PyTuple_New(at + (len(keys) << paired))
    for at, field in enumerate(fields):
        fill(entries, at, field)
    at = len(fields)
    for key in keys:
        fill(entries, at, key)
        at += 1
        if paired:
            value = PyDict_GetItemWithError(container, key)
            if value == NULL:
                raise changed_during_walk()
            fill(entries, at, <object>value)
            at += 1
    return entries


@cython.final
@cython.internal
cdef class KeyOrder:
    """A sort in progress. An Encoder probes each `pending` key, which adds its encoding to its rank."""

    cdef tuple fields, keys, values
    cdef list ranks, pending
    cdef bint unsettled
    # Where the encoder stood when the current probe began.
    cdef Py_ssize_t probed, text_size, records_size, numbers
    cdef uint64_t outer_probe

    def __cinit__(self, tuple fields, tuple keys, tuple values):
        cdef dict groups = {}
        self.fields, self.keys, self.values = fields, keys, values
        self.probed = -1
        self.ranks = []
        for i, key in enumerate(keys):
            if type(key) is int:
                self.ranks.append((0, key))
            elif type(key) is str:
                self.ranks.append((1, key))
            else:
                name = (<Layout>plan_of(<PyObject*>key).layout).name
                self.ranks.append((2, name))
                groups.setdefault(name, []).append(i)
        self.pending = [i for group in groups.values() if len(group) > 1 for i in group]

    cdef tuple entries(self):
        cdef list entries = list(self.fields)
        previous = None
        for i in sorted(range(len(self.keys)), key=self.ranks.__getitem__):
            if self.ranks[i] == previous:
                raise StructureError(
                    f"two keys of class {previous[1]} have one form, so the entries have no order; "
                    "bind their variables earlier, or use a list of pairs"
                )
            previous = self.ranks[i]
            entries.append(self.keys[i])
            if self.values is not None:
                entries.append(self.values[i])
        return tuple(entries)


cdef KeyOrder key_order(tuple fields, object container, bint paired):
    if not paired:
        return KeyOrder(fields, tuple(container), None)
    pairs = list(dict.items(container))
    return KeyOrder(fields, tuple([pair[0] for pair in pairs]), tuple([pair[1] for pair in pairs]))
