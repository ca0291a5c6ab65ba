# A value as a flat table, which has no depth and keeps sharing and cycles; and back.
#
# The codes are 32-bit words. Each compound value has a row `id, kind, count, ref...`, in post-order.
# A ref is `2 * id` for a compound value and `2 * position + 1` for a leaf.

cdef enum:
    MOST_ROWS = 1 << 30


cdef inline int write_word(Output* out, uint32_t word) except -1:
    return write(out, &word, 4)


cdef inline bint is_plain(PyObject* leaf, uint8_t shape) noexcept:
    cdef int overflow = 0
    if shape == INT:
        int_word(leaf, &overflow)
        return not overflow
    if shape == STR:
        return PyUnicode_IS_ASCII(leaf)
    return shape == FLOAT or shape == BYTES or (shape == CONSTANT and leaf != <PyObject*>ellipsis)


cdef object ellipsis = Ellipsis


@cython.final
@cython.no_gc
cdef class Flat:
    """A flat table, and the walk that makes it. A frame's `number` is its id, and its `state` its kind.

    `kinds` has the (class, layout) pairs to which rows refer. `odd` has the positions of the leaves that may
    need a special encoding: all but None, bools, floats, bytes, 64-bit ints and ASCII strings.
    """

    cdef readonly list kinds, leaves, odd
    cdef readonly list values  # By id.
    cdef readonly list relinked  # The ids of the values in which an edge was replaced.
    cdef readonly bytes codes
    cdef readonly Py_ssize_t count, root
    cdef readonly bint has_cycle
    cdef bytearray is_open  # By id.
    cdef Stack stack
    cdef Table seen, kind_numbers
    cdef Output rows, refs
    cdef object check
    cdef dict links
    cdef bint whole

    def __dealloc__(self):
        self.release()

    cdef void release(self) noexcept:
        stack_release(&self.stack)
        self.stack.frames = NULL
        table_release(&self.seen)
        table_release(&self.kind_numbers)
        PyMem_Free(self.rows.data)
        PyMem_Free(self.refs.data)
        self.rows.data = self.refs.data = NULL

    cdef int run(self) except -1:
        cdef Stack* stack = &self.stack
        cdef Frame* frame
        cdef Py_ssize_t size
        cdef uint8_t mode
        cdef bint shared
        while True:
            tick(stack)
            frame = stack.top
            if frame.index < frame.count:
                value = <object>next_child(frame, &mode)
                shared = Py_REFCNT(<PyObject*>value) > frame.owners + 1
                if value is absent or (not self.whole and is_ignored(frame)):
                    write_word(&self.refs, self.add_leaf(value, False))
                elif self.links is not None and shared and frame != stack.frames and id(value) in self.links:
                    self.visit(self.relink(frame, value), True)
                else:
                    self.visit(value, shared or self.links is not None)
            elif frame == stack.frames:
                return 0
            else:
                size = 4 * frame.count
                write_word(&self.rows, frame.number)
                write_word(&self.rows, <uint32_t>frame.state)
                write_word(&self.rows, <uint32_t>frame.count)
                self.refs.size -= size
                write(&self.rows, self.refs.data + self.refs.size, size)
                write_word(&self.refs, 2 * frame.number)
                self.is_open[frame.number] = False
                pop(stack)

    cdef object relink(self, Frame* frame, object value):
        _, new, holders = self.links[id(value)]
        if holders is not None and <uintptr_t>frame.value not in holders:
            return value
        self.relinked.append(frame.number)
        return new

    cdef inline int visit(self, object value, bint shared) except -1:
        cdef PyObject* address = <PyObject*>value
        cdef Plan* plan = plan_of(address)
        cdef Layout layout = <Layout>plan.layout
        cdef Entry* entry
        cdef uint32_t ref
        shared = shared and (plan.shape >= IDENTITY or is_long_text(address, plan.shape))
        if shared:
            entry = table_find(&self.seen, address, 0)
            if entry != NULL:
                if not entry.value & 1 and self.is_open[entry.value >> 1]:
                    self.has_cycle = True
                return write_word(&self.refs, <uint32_t>entry.value)
        if plan.shape < KEY or not (self.whole or is_entered(address, plan)):
            ref = self.add_leaf(value, is_plain(address, plan.shape))
            write_word(&self.refs, ref)
        else:
            ref = 2 * self.open(value, layout)
        if shared:
            table_put(&self.seen, address, 0).value = ref
        return 0

    cdef inline Py_ssize_t add_leaf(self, object leaf, bint plain) except -1:
        cdef Py_ssize_t position = len(self.leaves)
        if position >= MOST_ROWS:
            raise StructureError("a table may hold at most 2**30 leaves")
        if not plain:
            if self.check is not None:
                self.check(leaf)
            self.odd.append(position)
        self.leaves.append(leaf)
        return 2 * position + 1

    cdef inline Py_ssize_t open(self, object value, Layout layout) except -1:
        if layout.plan.shape == NODE:
            parts = (<NodeLayout>layout).field_values(value)
        elif layout.plan.shape == TUPLE and type(value) is tuple:
            parts = value
        else:
            layout, parts = all_parts(value, layout)
        cdef Py_ssize_t kind = self.kind_number(value, layout)
        if self.count >= MOST_ROWS:
            raise StructureError("a table may hold at most 2**30 values")
        cdef Frame* frame = enter_holding(&self.stack, <PyObject*>value, layout, parts)
        frame.access = ALL_FIELDS
        frame.owners = 2 if layout.plan.shape == NODE else 1
        frame.shared = False  # `seen` stops a cycle.
        frame.state = kind
        frame.number = <uint32_t>self.count
        self.is_open.append(1)
        self.count += 1
        if self.values is not None:
            self.values.append(value)
        return frame.number

    cdef inline Py_ssize_t kind_number(self, object value, Layout layout) except -1:
        cdef uintptr_t tag = <uintptr_t>type_of(<PyObject*>value)
        cdef Entry* entry = table_find(&self.kind_numbers, <PyObject*>layout, tag)
        if entry != NULL:
            return entry.value
        cls = type(value)
        if self.check is not None:
            self.check(value)
        table_put(&self.kind_numbers, <PyObject*>layout, tag).value = len(self.kinds)
        self.kinds.append((cls, layout))
        return len(self.kinds) - 1


cdef bint is_ignored(Frame* frame) except -1:
    cdef tuple roles = (<Layout>frame.plan.layout).roles
    return frame.index <= len(roles) and roles[frame.index - 1] == "ignore"


def flatten(root, bint whole=True, check=None, dict links=None):
    """The flat table of a value. Unless `whole`, ignored fields and opaque values are leaves.

    `check` is called with each odd leaf and the first value of each kind. `links` is from `rewrite_once`.
    """
    cdef Flat flat = Flat.__new__(Flat)
    flat.kinds, flat.leaves, flat.odd, flat.relinked = [], [], [], []
    flat.whole, flat.check, flat.links = whole, check, links
    flat.is_open = bytearray()
    flat.values = None if whole else []
    stack_start(&flat.stack, (root,), USE)
    try:
        flat.run()
    except StructureError as error:
        locate(&flat.stack, error)
        raise
    flat.codes = tail(&flat.rows, 0)
    flat.root = (<uint32_t*>flat.refs.data)[0]
    flat.release()
    return flat


cdef enum Progress:
    UNSEEN, AWAITED, WAITING_ROW, BUILT


def assemble(kinds, list leaves, codes, Py_ssize_t count, Py_ssize_t root, list kept=None):
    """Build what a table describes. `kinds` holds (class, layout, field names). `kept` gives, by id, values
    to use as they are. The table may come from a file, so every number is checked."""
    from isomorph.structure.classes.flat import Maker, close_cycles

    cdef bytes raw = bytes(codes)
    cdef const uint32_t* words = <const uint32_t*><char*>raw
    cdef Py_ssize_t end = len(raw) // 4, at = 0, awaited = 0, rows = 0, number, size, ref, i
    if len(raw) % 4 or not 0 <= count <= end // 3:
        raise ValueError("the table's size does not fit its count of values")
    cdef list makers = [Maker(cls, layout, names, kept is None) for cls, layout, names in kinds]
    cdef list direct = [maker.layout if maker.is_direct else None for maker in makers]
    cdef list values = [None] * count, waiting = [], parts
    cdef bytearray progress = bytearray(count)
    cdef char* state = progress
    cdef bint ready
    leaves = leaves[:]  # Constructors run in between, and nothing may shorten the lists.
    if kept is not None:
        kept = kept[:]
        if len(kept) != count:
            raise ValueError("the values to keep do not fit the table")
    while at < end:
        if end - at < 3 or words[at] >= count or words[at + 1] >= len(makers) or words[at + 2] > end - at - 3:
            raise ValueError(f"row {rows} of the table is out of range")
        number, kind, size = words[at], words[at + 1], words[at + 2]
        at += 3 + size
        rows += 1
        if rows % SIGNAL_PERIOD == 0:
            PyErr_CheckSignals()
        if state[number] > AWAITED:
            raise ValueError(f"value {number} has two rows")
        awaited -= state[number] == AWAITED
        state[number] = WAITING_ROW
        if kept is not None and kept[number] is not None:
            values[number], state[number] = kept[number], BUILT
        else:
            parts, ready = [], True
            for i in range(at - size, at):
                ref = words[i] >> 1
                if ref >= (len(leaves) if words[i] & 1 else count):
                    raise ValueError(f"value {number} refers to something that the table lacks")
                if words[i] & 1:
                    parts.append(leaves[ref])
                    continue
                parts.append(values[ref])
                if state[ref] != BUILT:
                    ready = False
                    if state[ref] == UNSEEN:
                        state[ref] = AWAITED
                        awaited += 1
            if not ready:
                gaps = {}
                for i in range(size):
                    ref = words[at - size + i]
                    if not ref & 1 and state[ref >> 1] != BUILT:
                        gaps[i] = ref >> 1
                waiting.append((number, makers[kind], parts, gaps))
            elif direct[kind] is not None:
                values[number], state[number] = (<NodeLayout>direct[kind]).from_values(parts), BUILT
            else:
                values[number], state[number] = makers[kind].make(parts), BUILT
        if waiting and awaited == 0:
            close_cycles(waiting, values)
            for row in waiting:
                state[<Py_ssize_t>row[0]] = BUILT
            waiting = []
    if rows != count or not 0 <= root >> 1 < (len(leaves) if root & 1 else count):
        raise ValueError("the table lacks some of its values")
    return leaves[root >> 1] if root & 1 else values[root >> 1]
