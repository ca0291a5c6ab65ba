# Summaries of subtrees, by which `diff` aligns and skips them: a hash that leaves out variables and dag
# nodes, and a list of those.
#
# The parts that are left out are called *blanks*. So a summary does not depend on where its subtree stands,
# and two subtrees that differ only by renaming have the same *shape*. Below a node that binds, the parts are
# terms, in which each binder has a variable of its own.

cdef enum:
    MOST_LISTED = 16  # Of a subtree's blanks and children, so that a summary does not grow with it.
    # The *state* of a part is one of these, or else one more than the place of its summary in `made`.
    NOT_MET = 0
    IN_PROGRESS = -1

cdef uint64_t LARGEST_SIZE = 1ULL << 62  # A shared subtree counts at each place, so sizes are capped.


@cython.final
@cython.no_gc
cdef class Summary:
    """What is known of one subtree. `head` is its shape without the largest child.

    `blanks` has the first ones in order, with repeats. A variable or dag node is its own first blank.
    `binders` has the terms that bind some of them. It is None unless the shape and the blanks say all.
    """

    cdef readonly uint64_t shape, head, size
    cdef readonly tuple blanks, binders
    cdef bytes children

    def __cinit__(self):
        self.size, self.blanks, self.binders, self.children = 1, (), (), b""

    @property
    def parts(self):
        """The shapes of its first children."""
        return memoryview(self.children).cast("Q").tolist()

    @property
    def lists_all(self):
        return len(self.blanks) < MOST_LISTED

    def with_shape(self, uint64_t shape):
        cdef Summary other = Summary.__new__(Summary)
        other.shape, other.head, other.size, other.children = shape, self.head, self.size, self.children
        other.blanks, other.binders = self.blanks, self.binders
        return other


@cython.final
@cython.no_gc
@cython.internal
@cython.freelist(32)
cdef class OpenSummary:
    """A subtree whose summary is being made. What it has so far is at the ends of the walk's lists."""

    cdef object key, value
    cdef Layout layout
    cdef tuple parts
    cdef Py_ssize_t index, first_shape, first_blank, first_binder
    cdef Py_ssize_t largest  # The place of its largest child, from 1. 0 if none has parts.
    cdef uint64_t largest_size, size
    cdef bint is_partial  # Its `binders` will be None.


cdef class Summariser:
    """The walk that makes summaries, each once. `met` has a variable or dag node for each of its places.

    A subclass gives `term_of(owner)`, the term of a node that binds, and `in_no_order(part, layout, shapes)`,
    which changes the shapes of a value's parts so that no order shows which does not count.
    """

    cdef readonly bint skip
    cdef readonly list made, met
    cdef Table known  # By address, the states of values. A term holds its own.
    cdef Output shapes
    cdef list blanks, binders

    def __cinit__(self, bint skip):
        self.skip, self.made, self.met, self.blanks, self.binders = skip, [], [], [], []

    def __dealloc__(self):
        table_release(&self.known)
        PyMem_Free(self.shapes.data)

    cpdef Summary of(self, object part):
        """The summary of `part` itself, even if it is a variable or a dag node."""
        cdef Py_ssize_t state = self.state_of(part)
        if state > 0:
            return self.made[state - 1]
        if type(part) is not Term and has_no_parts(plan_of(<PyObject*>part)):
            return self.of_leaf(part)
        cdef Summary found
        cdef OpenSummary top = self.open(part, part)
        cdef list stack = []
        while True:
            if top.index == len(top.parts):
                found = self.close(top)
                if not stack:
                    return found
                top = stack.pop()
                self.add(top, found)
                continue
            child = top.parts[top.index]
            top.index += 1
            key = self.add_if_whole(top, child)
            if key is None:
                continue
            state = self.state_of(key)
            if state == NOT_MET:
                stack.append(top)
                top = self.open(key, child if type(child) is Term and (<Term>child).sort == "tree" else key)
            elif state > 0:
                self.add(top, self.made[state - 1])
            else:
                raise CycleError(f"a {type(key).__name__} contains itself")

    cdef object add_if_whole(self, OpenSummary holder, object child):
        """Add a leaf or a blank. For any other child, give what its summary is known by."""
        cdef uint64_t shape = 0
        cdef Term term = child if type(child) is Term else None
        cdef Plan* plan
        if term is not None and term.is_scoped:
            if term.sort == "tree":
                return term
            if term.sort == "binder":
                self.binders.append(term)
                child = term.variable
        else:
            child = child if term is None else term.value
            plan = plan_of(<PyObject*>child)
            if plan.kind < DAG:
                if not has_no_parts(plan):
                    return child
                if not hash_word(<PyObject*>child, plan, &shape):
                    shape = self.of(child).shape
                write(&self.shapes, &shape, 8)
                return None
        self.met.append(child)
        self.blanks.append(child)
        write(&self.shapes, &shape, 8)
        return None

    cdef Summary of_leaf(self, object value):
        cdef Summary summary = Summary.__new__(Summary)
        if not hash_word(<PyObject*>value, plan_of(<PyObject*>value), &summary.shape):
            summary.shape = hashed(value, True, self.skip).result()
            self.keep(value, summary)
        return summary

    cdef OpenSummary open(self, object key, object part):
        cdef OpenSummary opened = OpenSummary.__new__(OpenSummary)
        cdef Layout layout
        cdef tuple fields, items
        if key is part and type(part) is Term:
            is_blank, blank = (<Term>part).sort != "tree", (<Term>part).variable or part
            opened.is_partial = (<Term>part).sort == "binder"
        else:
            is_blank, blank = plan_of(<PyObject*>key).kind >= DAG, key
        if type(part) is not Term:
            layout, fields, items = take_apart(part)
            if layout.binds:
                part = self.term_of(part)
            elif len(layout.compared) < len(fields):
                fields = tuple([fields[at] for at in layout.compared])
        if type(part) is Term:
            opened.value, opened.layout = (<Term>part).value, (<Term>part).layout
            opened.parts = (<Term>part).parts
        else:
            opened.value, opened.layout, opened.parts = part, layout, fields + items
        opened.key, opened.size, opened.largest_size = key, 1 + len(opened.parts), 2
        opened.first_shape, opened.first_blank = self.shapes.size, len(self.blanks)
        opened.first_binder = len(self.binders)
        if is_blank:
            self.blanks.append(blank)
        self.set_state(key, IN_PROGRESS)
        return opened

    cdef inline int add(self, OpenSummary holder, Summary child) except -1:
        if child.size >= holder.largest_size:
            holder.largest, holder.largest_size = holder.index, child.size
        holder.size = min(holder.size + child.size - 1, LARGEST_SIZE)
        holder.is_partial |= child.binders is None
        if len(self.blanks) - holder.first_blank <= MOST_LISTED:
            for each in child.blanks:
                self.blanks.append(each)
            for each in child.binders or ():
                self.binders.append(each)
        return write(&self.shapes, &child.shape, 8)

    cdef Summary close(self, OpenSummary opened):
        cdef Summary summary = Summary.__new__(Summary)
        cdef Layout layout = opened.layout
        cdef Py_ssize_t at, count = len(opened.parts), blanks = len(self.blanks) - opened.first_blank
        cdef uint64_t* shapes
        cdef bint is_keyed = layout.plan.shape >= ORDERED or len(layout.unordered)
        if is_keyed:
            listed = memoryview(tail(&self.shapes, opened.first_shape)).cast("Q").tolist()
            self.in_no_order(opened.key, layout, listed)
            self.shapes.size, count = opened.first_shape, len(listed)
            for each in listed:
                summary.shape = <uint64_t>hash((each,))
                write(&self.shapes, &summary.shape, 8)
        shapes = <uint64_t*>(self.shapes.data + opened.first_shape)
        summary.shape = summary.head = mix(layout.plan.seed, <uintptr_t>type_of(<PyObject*>opened.value))
        for at in range(count):
            summary.shape = mix(summary.shape, shapes[at])
            if at + 1 != (opened.largest or count):
                summary.head = mix(summary.head, shapes[at])
        summary.size = opened.size
        summary.children = PyBytes_FromStringAndSize(<char*>shapes, 8 * min(count, <Py_ssize_t>MOST_LISTED))
        self.shapes.size = opened.first_shape
        if blanks:
            summary.blanks = taken_from(self.blanks, opened.first_blank)
            summary.binders = taken_from(self.binders, opened.first_binder)
            if opened.is_partial or is_keyed or blanks > MOST_LISTED:
                summary.binders = None
        self.keep(opened.key, summary)
        return summary

    cdef inline int keep(self, object key, Summary summary) except -1:
        self.made.append(summary)
        return self.set_state(key, len(self.made))

    cdef inline Py_ssize_t state_of(self, object key) except -2:
        cdef Entry* entry
        if type(key) is not Term:
            entry = table_find(&self.known, <PyObject*>key, 0)
            return NOT_MET if entry == NULL else <Py_ssize_t>entry.value
        if (<Term>key).summary > len(self.made):
            raise ValueError("the term belongs to another summariser")
        return (<Term>key).summary

    cdef inline int set_state(self, object key, Py_ssize_t state) except -1:
        if type(key) is Term:
            (<Term>key).summary = state
        else:
            table_put(&self.known, <PyObject*>key, 0).value = state
        return 0


cdef inline bint has_no_parts(Plan* plan) noexcept:
    return plan.shape < NODE or (<Layout>plan.layout).opaque


cdef inline tuple taken_from(list items, Py_ssize_t start):
    """Remove the items from `start` on, and give as many of them as a summary lists."""
    cdef Py_ssize_t at
    cdef tuple taken = PyTuple_New(min(len(items) - start, <Py_ssize_t>MOST_LISTED))
    for at in range(len(taken)):
        fill(taken, at, items[start + at])
    if taken:
        PyList_SetSlice(items, start, len(items), NULL)
    return taken
