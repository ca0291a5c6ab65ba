# Node instances, and their constructor.

# Eight bytes in each node, for the walks' use.
cdef union Note:
    uint64_t hash  # Of a tree node that holds no variable, dag node or mutable value; else 0.
    uint32_t numbers[2]  # Of a variable or dag node: see Numbering.


cdef class NodeBase:
    """The C base of Node. The fields are slots that its subclasses add."""

    cdef Note note

    def __dealloc__(self):
        drop_results(<PyObject*>self)

    @property
    def __class__(self):
        """Read-only, even to `object.__setattr__`: the note means something only for the node's own class."""
        return type(self)


class Absent:
    """The type of ABSENT, which stands for a late field that has no value yet."""

    def __repr__(self):
        return "<unassigned>"


ABSENT = Absent()
cdef object absent = ABSENT
cdef object hole_class = None, holds_hole = None
cdef uint64_t scoped_nodes_made = 0  # So a rule can tell that its function has built no binder.


def declare_holes(cls, search):
    """`search(value)` says whether a value has a hole in it."""
    global hole_class, holds_hole
    if not issubclass(cls, NodeBase):
        raise TypeError("a hole is a node")
    hole_class, holds_hole = cls, search


cdef inline bint is_hole(object value) noexcept:
    return hole_class is not None and PyObject_TypeCheck(value, <PyTypeObject*>hole_class)


@cython.final
cdef class NodeLayout(Layout):
    """The layout of a Node class, and what its constructor needs.

    `fields` are the declared ones, which a `__structure__` hook may hide from the walks.
    """

    cdef readonly object cls  # None until `attach` has finished.
    cdef PyObject* address  # Of the class, which the cycle collector may clear before `__dealloc__`.
    cdef readonly tuple fields, field_names
    cdef tuple makers  # For each field: None if required, else a function that gives the default.
    cdef bytes late
    cdef dict indices
    cdef Py_ssize_t total, positional
    cdef Py_ssize_t* slots  # The offset of each field.
    cdef Py_ssize_t* arguments  # The offset of each positional argument.
    cdef bint checks
    cdef bint converts  # The class has a `__new__` of its own.
    cdef object intern
    cdef bint is_sealed  # An instance can never come to hold more than it was built with.

    def __dealloc__(self):
        # The class outlives its layout if `__layout__` is reassigned.
        cdef Entry* entry = table_find(&plans, self.address, 0)
        if entry != NULL and entry.value == <uintptr_t>&self.plan:
            set_plan(entry, NULL)
        PyMem_Free(self.slots)
        PyMem_Free(self.arguments)

    def attach(self, cls, tuple fields, list members, intern, bint direct):
        """Bind the layout to its class. With `direct`, calling the class goes straight to the constructor."""
        cdef Py_ssize_t at
        if self.fields is not None or self.plan.layout == NULL or not issubclass(cls, NodeBase):
            raise TypeError("a layout is attached once, to a node class")
        if len(members) != len(fields) or (self.plan.shape == NODE and len(self.names) != len(fields)):
            raise ValueError("a node class needs one slot for each field")
        cdef list offsets = [slot_offset(cls, member) for member in members]
        self.fields, self.intern = fields, intern
        self.makers = tuple([field.maker() for field in fields])
        self.field_names = tuple([field.name for field in fields])
        self.indices = {field.name: i for i, field in enumerate(fields)}
        self.late = bytes([bool(field.late) for field in fields])
        self.checks, self.converts = hasattr(cls, "__post_init__"), not direct
        self.total = len(fields)
        self.slots = <Py_ssize_t*>resized(NULL, self.total * sizeof(Py_ssize_t))
        self.arguments = <Py_ssize_t*>resized(NULL, self.total * sizeof(Py_ssize_t))
        for at in range(self.total):
            self.slots[at] = offsets[at]
            if not fields[at].kw_only:
                self.arguments[self.positional] = self.slots[at]
                self.positional += 1
        if self.plan.shape == NODE:
            for at, i in enumerate(self.compared):
                self.plan.offsets[at] = self.slots[<Py_ssize_t>i]
            if self.plan.owns and not self.plan.hands_up and self.plan.kind < DAG:
                self.plan.hash_offset = slot_offset(cls, getattr(cls, CACHED_HASH_SLOT))
        # Its size shows whether it has slots beyond its fields, its weak references and its cached hash.
        cdef Py_ssize_t words = self.total + hasattr(cls, CACHED_HASH_SLOT) + (cls.__weakrefoffset__ > 0)
        self.is_sealed = cls.__basicsize__ == NodeBase.__basicsize__ + words * sizeof(PyObject*)
        self.is_sealed &= not (any(self.late) or cls.__dictoffset__) and PyType_IS_GC(<PyTypeObject*>cls)
        self.plan.is_node = True
        self.cls, self.address = cls, <PyObject*>cls
        remember(cls, self, revision)
        if direct:
            set_vectorcall(cls, <void*>call_node_class)

    def construct(self, tuple args, dict keywords):
        values = args + tuple(keywords.values())
        return self.build(slot_at(<PyObject*>values, tuple_offset(0)), len(args), tuple(keywords))

    cdef inline object blank(self):
        global scoped_nodes_made
        scoped_nodes_made += self.plan.owns
        if self.cls is None:
            raise TypeError(f"the layout of {self.name} has no class")
        return allocate(<PyObject*>self.cls)

    cdef inline object build(self, PyObject** args, Py_ssize_t count, tuple keywords):
        cdef Py_ssize_t i
        if count > self.positional:
            raise TypeError(
                f"{self.cls.__name__}() takes {self.positional} positional arguments, but got {count}"
            )
        node = self.blank()
        for i in range(count):
            Py_INCREF(args[i])
            slot_at(<PyObject*>node, self.arguments[i])[0] = args[i]
        if keywords is not None:
            self.bind_keywords(node, args + count, keywords)
        if count < self.total:
            self.bind_defaults(node)
        return self.finished(node)

    cdef int bind_keywords(self, object node, PyObject** values, tuple keywords) except -1:
        cdef Py_ssize_t i
        cdef PyObject** slot
        for i in range(len(keywords)):
            at = self.indices.get(keywords[i])
            if at is None:
                raise TypeError(f"{self.cls.__name__}() has no field {keywords[i]!r}")
            slot = slot_at(<PyObject*>node, self.slots[<Py_ssize_t>at])
            if slot[0] != NULL:
                raise TypeError(f"{self.cls.__name__}() got two values for {keywords[i]!r}")
            Py_INCREF(values[i])
            slot[0] = values[i]
        return 0

    cdef int bind_defaults(self, object node) except -1:
        cdef Py_ssize_t i
        cdef PyObject** slot
        for i in range(self.total):
            slot = slot_at(<PyObject*>node, self.slots[i])
            if slot[0] != NULL:
                continue
            maker = self.makers[i]
            if maker is None:
                raise TypeError(f"{self.cls.__name__}() needs a value for {self.fields[i].name!r}")
            value = maker()
            if value is not absent:
                Py_INCREF(<PyObject*>value)
                slot[0] = <PyObject*>value
        return 0

    cpdef object from_values(self, list values):
        """A node from the values of all declared fields, in order. A late one may be ABSENT."""
        cdef Py_ssize_t i
        cdef PyObject* value
        node = self.blank()
        if len(values) != self.total:
            raise ValueError(f"{self.name} has {self.total} fields, but got {len(values)} values")
        for i in range(self.total):
            value = PyList_GET_ITEM(<PyObject*>values, i)
            if value != <PyObject*>absent:
                Py_INCREF(value)
                slot_at(<PyObject*>node, self.slots[i])[0] = value
            elif not self.late[i]:
                raise ValueError(f"the field {self.fields[i].name!r} of {self.name} needs a value")
        return self.finished(node)

    cpdef object edited(self, object node, list values):
        """As `from_values`, for `node` with some fields changed. Those pass through the class's `__new__`."""
        if not self.converts:
            return self.from_values(values)
        from isomorph.structure.classes.conversions import converted

        return converted(self, node, values)

    def replaced(self, node, dict changes):
        """A copy of `node` with these fields changed."""
        cdef list values = list(self.field_values(node))
        for name, value in changes.items():
            at = self.indices.get(name)
            if at is None:
                raise TypeError(f"{self.cls.__name__} has no field {name!r}")
            values[<Py_ssize_t>at] = value
        return self.edited(node, values) if changes else self.from_values(values)

    cpdef object fill(self, object node, tuple values):
        """Give an empty node the values of all declared fields, with no checks. One may be ABSENT."""
        cdef Py_ssize_t i
        cdef PyObject** slot
        if type(node) is not self.cls or values is None or len(values) != self.total:
            raise TypeError(f"filling takes an instance of {self.name}, and a value for each field")
        for i in range(self.total):
            slot = slot_at(<PyObject*>node, self.slots[i])
            if slot[0] == NULL and values[i] is not absent:
                slot[0] = PyTuple_GET_ITEM(<PyObject*>values, i)
                Py_INCREF(slot[0])
        return self.untracked(node)

    cdef inline object finished(self, object node):
        if self.checks or self.intern is not None:
            made, node = node, self.finish(node)
            if node is not made:
                return node
        return self.untracked(node)

    cdef inline object untracked(self, object node):
        """The cycle collector need not know of a node that can lie on no cycle, as with tuples.

        It would otherwise scan a new program again and again, which takes longer than building it.
        """
        cdef Py_ssize_t at
        for at in range(self.total if self.is_sealed else 0):
            if not is_acyclic(slot_at(<PyObject*>node, self.slots[at])[0], 2):
                return node
        if self.is_sealed and (result_count == 0 or not has_results(<PyObject*>node)):
            PyObject_GC_UnTrack(<PyObject*>node)
        return node

    cdef object finish(self, object node):
        if self.checks:
            try:
                node.__post_init__()
            except Exception:  # The checks are for programs, and not for patterns.
                if holds_hole is None or not holds_hole(node):
                    raise
            if self.plan.kind < DAG:
                (<NodeBase>node).note.hash = 0  # The checks may have hashed it, and then changed a field.
                drop_cached_hash(<PyObject*>node, &self.plan)
        return node if self.intern is None else self.intern(node, self.field_values(node))

    cpdef tuple field_values(self, object node):
        """The values of all declared fields, with ABSENT for those that have none."""
        cdef Py_ssize_t i
        cdef PyObject* value
        cdef tuple values = PyTuple_New(self.total)
        if type(node) is not self.cls:
            raise TypeError(f"not an instance of {self.name}")
        for i in range(self.total):
            value = slot_at(<PyObject*>node, self.slots[i])[0]
            fill(values, i, absent if value == NULL else <object>value)
        return values


cdef inline bint is_acyclic(PyObject* part, int depth) noexcept:
    """Whether it plainly holds nothing that could lead back to a node. Such a tuple is untracked too."""
    cdef Py_ssize_t at
    if part == NULL:
        return False
    if not PyType_IS_GC(<PyTypeObject*>type_of(part)):
        return True
    if not PyObject_GC_IsTracked(part):
        return type_of(part) == <PyObject*>tuple or PyObject_TypeCheck(<object>part, <PyTypeObject*>NodeBase)
    if type_of(part) != <PyObject*>tuple or depth == 0:
        return False
    for at in range(Py_SIZE(part)):
        if not is_acyclic(PyTuple_GET_ITEM(part, at), depth - 1):
            return False
    PyObject_GC_UnTrack(part)
    return True


cdef Py_ssize_t slot_offset(object cls, object member) except -1:
    """The offset of a slot in an instance. One of another class is refused: it may lie past the end."""
    if type(member) is not MemberDescriptorType or not member_is_slot(member):
        raise TypeError(f"{member!r} is not a slot")
    if not type.__subclasscheck__(member.__objclass__, cls):
        raise TypeError(f"{cls.__name__}.{member.__name__} hides a field with a slot of another class")
    return member_offset(member)


cdef object call_node_class(PyObject* cls, PyObject** args, size_t count, PyObject* keywords):
    cdef NodeLayout layout = <NodeLayout>plan_of_class(cls).layout
    return layout.build(args, PyVectorcall_NARGS(count), None if keywords == NULL else <tuple>keywords)


def enable_direct_calls(metaclass):
    """Let its classes be called by vectorcall, which Python 3.11 denies to a metaclass written in Python."""
    if not issubclass(metaclass, type):
        raise TypeError(f"{metaclass!r} is not a metaclass")
    allow_vectorcall(metaclass)


cpdef tuple take_apart(object value):
    """The layout of a value, the values of all its fields, and its items in their stored order.

    A mapping's items are its keys and values by turns.
    """
    cdef Layout layout = <Layout>plan_of(<PyObject*>value).layout
    if not (kept_contexts and wrappers_exist):
        return parts_by(layout, value)
    layout, fields, items = parts_by(layout, value)
    return layout, tuple([with_stand_in(x) for x in fields]), tuple([with_stand_in(x) for x in items])


cdef tuple parts_by(Layout layout, object value):
    cdef uint8_t shape = layout.plan.shape
    if shape < NODE:
        return layout, (), ()
    if shape == NODE:
        return layout, (<NodeLayout>layout).field_values(value), ()
    if shape == RECORD:
        return layout.read_record(value) + ((),)
    items = layout.read_items(value)
    if shape == MAPPING or shape == ORDERED:
        items = [part for pair in list(items.items()) for part in pair]
    return layout, layout.read_fields(value), tuple(items)
