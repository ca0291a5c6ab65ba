# The numbers that one walk has given to variables and dag nodes.

# A node has room for two numbers, called lanes. A numbering that has taken a lane needs no hash table.
cdef struct Lane:
    bint is_taken
    PyObject** members  # The array of the last numbering here, if it was small, for the next to use.
    Py_ssize_t capacity

cdef enum:
    LARGEST_SPARE_NUMBERING = 1 << 17

cdef Lane lanes[2]


@cython.final
@cython.no_gc
@cython.internal
cdef class Numbering:
    """Numbers variables and dag nodes in the order in which a walk first meets them.

    This is a sparse set, as Briggs and Torczon's: the number that is stored in a node or in `guesses` counts
    only if `members` has that object at that number. So stale numbers never need erasing.
    """

    cdef PyObject** members
    cdef Py_ssize_t count, capacity
    cdef int lane  # -1 while other walks, in hooks or threads, hold both.
    cdef Table guesses  # For foreign objects, and for nodes when there is no lane.
    cdef Scope scope  # None until a walk meets a scoped class.

    def __cinit__(self):
        self.lane = -1

    def __dealloc__(self):
        self.take_back(0)
        if self.lane < 0 or self.capacity > LARGEST_SPARE_NUMBERING:
            PyMem_Free(self.members)
            self.members, self.capacity = NULL, 0
        if self.lane >= 0:
            lanes[self.lane] = Lane(False, self.members, self.capacity)
        PyMem_Free(self.guesses.entries)

    cdef inline Py_ssize_t find(self, PyObject* member, Plan* plan) noexcept:
        cdef Py_ssize_t guess
        cdef Entry* entry
        if likely(plan.is_node and self.lane >= 0):
            guess = (<NodeBase>member).note.numbers[self.lane]
        else:
            entry = table_find(&self.guesses, member, 0)
            if entry == NULL:
                return -1
            guess = entry.value
        return guess if likely(guess < self.count and self.members[guess] == member) else -1

    cdef inline Py_ssize_t add(self, PyObject* member, Plan* plan) except -1:
        if self.count == self.capacity:
            self.grow()
        if plan.is_node and self.lane >= 0:
            return self.add_node(member)
        table_put(&self.guesses, member, 0, False).value = self.count
        return self.append(member)

    cdef inline bint has_room_for_node(self) noexcept:
        """Whether `add_node` may be called, which allocates nothing."""
        return self.count < self.capacity and self.lane >= 0

    cdef inline Py_ssize_t add_node(self, PyObject* member) noexcept:
        (<NodeBase>member).note.numbers[self.lane] = <uint32_t>self.count
        return self.append(member)

    cdef inline Py_ssize_t append(self, PyObject* member) noexcept:
        Py_INCREF(member)
        self.members[self.count] = member
        self.count += 1
        return self.count - 1

    cdef int grow(self) except -1:
        if self.capacity == 0 and self.lane < 0:
            self.take_lane()
            if self.capacity:
                return 0
        cdef Py_ssize_t capacity = 2 * self.capacity or 32
        if capacity >> 31:
            raise StructureError("a value may hold at most 2**30 variables and dag nodes")
        self.members = <PyObject**>resized(self.members, capacity * sizeof(PyObject*))
        self.capacity = capacity
        return 0

    cdef void take_lane(self) noexcept:
        cdef int lane
        for lane in range(2):
            if not lanes[lane].is_taken:
                lanes[lane].is_taken = True
                self.lane, self.members, self.capacity = lane, lanes[lane].members, lanes[lane].capacity
                return

    cdef void take_back(self, Py_ssize_t count) noexcept:
        while self.count > count:
            self.count -= 1
            Py_DECREF(self.members[self.count])
