# The loops of pickling and `deepcopy`, which copying.py and pickling.py explain.

cdef enum:
    SHALLOW_DEPTH = 12
    SHALLOW_SIZE = 512  # In parts, so that a look at a large or much shared value ends soon.


cdef inline bint is_scalar(PyObject* value) noexcept:
    cdef PyObject* cls = type_of(value)
    if cls == <PyObject*>int or cls == <PyObject*>str or cls == <PyObject*>float or cls == <PyObject*>bytes:
        return True
    return value == <PyObject*>None or value == Py_True or value == Py_False


cpdef bint is_shallow(object value) noexcept:
    """Whether a value is a few levels of whole nodes, tuples and lists, over numbers and texts.

    Such a value has no cycle, and is safe to recurse through.
    """
    return room_after(<PyObject*>value, SHALLOW_DEPTH, SHALLOW_SIZE) >= 0


cdef Py_ssize_t room_after(PyObject* value, int depth, Py_ssize_t room) noexcept:
    """What is left of `room` once the value's parts are counted. Negative if it is not shallow."""
    cdef Py_ssize_t at = 0, count
    cdef PyObject* part
    cdef Plan* plan = NULL
    if value == NULL or is_scalar(value):
        return -1 if value == NULL else room
    if type_of(value) == <PyObject*>tuple or type_of(value) == <PyObject*>list:
        count = Py_SIZE(value)
    else:
        plan = known_plan(value)
        if plan == NULL or not plan.is_node:
            return -1
        count = (<NodeLayout>plan.layout).total
    room = room - count if depth else -1
    while at < count and room >= 0:
        if plan != NULL:
            part = slot_at(value, (<NodeLayout>plan.layout).slots[at])[0]
        elif type_of(value) == <PyObject*>tuple:
            part = PyTuple_GET_ITEM(value, at)
        else:
            part = PyList_GET_ITEM(value, at)
        room, at = room_after(part, depth - 1, room), at + 1
    return room


def fill_copy(node, memo, deepcopy, plain_hook):
    """Give the empty copy that `memo` has for a node the copies of its fields, and return it.

    `plain_hook` is the `__deepcopy__` of the classes that have none of their own.
    """
    return copy_fields(node, memo[<uintptr_t><PyObject*>node], memo, deepcopy, plain_hook, SHALLOW_DEPTH)


cdef object copy_fields(object node, object twin, object memo, object deepcopy, object plain_hook, int depth):
    cdef NodeLayout layout = <NodeLayout?>plan_of(<PyObject*>node).layout
    cdef list copies = []
    for value in layout.field_values(node):
        if value is absent or is_scalar(<PyObject*>value):
            copies.append(value)
            continue
        address = <uintptr_t><PyObject*>value
        found = memo.get(address, absent)
        if found is not absent:
            copies.append(found)
        elif depth and is_copied_by_fields(value, plain_hook):
            memo[address] = found = allocate(type_of(<PyObject*>value))
            memo.setdefault(<uintptr_t><PyObject*>memo, []).append(value)  # As `deepcopy` keeps it alive.
            copies.append(copy_fields(value, found, memo, deepcopy, plain_hook, depth - 1))
        else:
            copies.append(deepcopy(value, memo))
    return layout.fill(twin, tuple(copies))


cdef inline bint is_copied_by_fields(object value, object plain_hook) except -1:
    if not isinstance(value, NodeBase) or type(value).__deepcopy__ is not plain_hook:
        return False
    return plan_of(<PyObject*>value).kind != SINGLETON
