# The explicit stack of a walk: one frame for each value that is open.

cdef enum Access:
    BY_OFFSET, IN_TUPLE, IN_LIST,
    ALL_FIELDS,  # In a tuple that has the ignored fields too.
    SORTING  # The holder is a KeyOrder, and the child is the key that is being probed.

cdef enum:
    MAX_DEPTH = 1 << 24
    # A shared subtree is remembered once it has cost this many steps. Walking a smaller one again is
    # cheaper than a table entry, and keeps the time linear.
    WORTH_REMEMBERING = 24
    SIGNAL_PERIOD = 1 << 12
    LONG_TEXT = 256
    # The *fast path* goes through plain nodes, at most this deep. It runs no Python code, so it need not own
    # them, and it opens their frames only if it meets something that needs the main loop.
    FAST_PATH_DEPTH = 32
    LARGEST_SPARE_STACK = 48  # In frames.

cdef struct Frame:
    PyObject* value  # Owned, like the holder and the plan's layout.
    PyObject* holder  # What was read out of the value, or NULL.
    PyObject* source  # Where the children are.
    Plan* plan
    Py_ssize_t index  # Of the next child.
    Py_ssize_t count
    uint64_t state  # Each walk gives this its own meaning.
    uint64_t steps  # The walk's cost on entry.
    uint32_t number
    uint8_t access
    uint8_t mode
    uint8_t traits
    uint8_t shared
    uint8_t owners  # The reference count of a child that nothing else refers to.

cdef struct Stack:
    Frame* frames
    Frame* top
    Frame* last
    uint32_t ticks
    Stack* outer  # If the walk serves another: that one's stack, and the depth there of this one's root.
    Py_ssize_t outer_depth
    PyObject* readings  # Owned. Those of the walk's scope, once it has one.

# The frames of walks that have ended. A new stack is short, and stops the fast path until it has grown.
cdef Stack spare_stacks[4]
cdef int spare_stack_count = 0

cdef Layout root_layout = Layout("root", "tuple", frozen=True)
cdef Layout redo_layout = Layout("redo", "tuple", frozen=True)  # Its one child stands where its value did.


cdef int stack_start(Stack* stack, object holder, uint8_t mode) except -1:
    """Make the bottom frame, whose child is the root. `holder` is a 1-tuple or a KeyOrder."""
    global spare_stack_count, open_walks
    cdef bint is_new = stack.frames == NULL
    if not is_new:
        stack_unwind(stack)
    elif spare_stack_count:
        spare_stack_count -= 1
        stack.frames = spare_stacks[spare_stack_count].frames
        stack.last = spare_stacks[spare_stack_count].last
    else:
        stack.frames = <Frame*>resized(NULL, 6 * sizeof(Frame))
        stack.last = stack.frames + 5
    open_walks += is_new
    cdef Frame* frame = stack.frames
    stack.top = frame
    frame_start(frame, <PyObject*>holder, &root_layout.plan, mode)
    frame_hold(frame, holder)
    frame.owners = 0
    frame.state = 0
    return 0


cdef void stack_unwind(Stack* stack) noexcept:
    if stack.top != NULL:
        while stack.top > stack.frames:
            pop(stack)
        frame_release(stack.top)
        stack.top = NULL


cdef void stack_release(Stack* stack) noexcept:
    global spare_stack_count
    stack_unwind(stack)
    Py_CLEAR(stack.readings)
    if stack.frames != NULL and spare_stack_count < 4 and stack.last - stack.frames < LARGEST_SPARE_STACK:
        spare_stacks[spare_stack_count] = stack[0]
        spare_stack_count += 1
    else:
        PyMem_Free(stack.frames)
    if stack.frames != NULL:
        end_walk()


cdef inline void share_readings(Stack* stack, dict readings) noexcept:
    if stack.readings == NULL:
        Py_INCREF(<PyObject*>readings)
        stack.readings = <PyObject*>readings


cdef int stack_grow(Stack* stack) except -1:
    cdef Py_ssize_t depth = stack.top - stack.frames + 1
    if depth > 32:
        refuse_cycle(stack)
    if depth >= MAX_DEPTH:
        raise StructureError(f"a value may be nested at most {MAX_DEPTH:,} deep")
    cdef Py_ssize_t capacity = min(2 * depth, <Py_ssize_t>MAX_DEPTH)
    stack.frames = <Frame*>resized(stack.frames, capacity * sizeof(Frame))
    stack.top = stack.frames + depth - 1
    stack.last = stack.frames + capacity - 1
    return 0


cdef int refuse_cycle(Stack* stack) except -1:
    """Raise if a value is open twice with no variable or dag node in between.

    A cycle deepens the stack without end, so looking for one only when the stack doubles is enough.
    """
    cdef set since_numbered = set()
    cdef dict variables = {}
    cdef Frame* frame = stack.frames + 1
    while frame <= stack.top:
        if frame.plan.kind >= DAG:
            if since_numbered:
                since_numbered = set()
            if frame.plan.kind == VAR:
                # A variable is open once where it is numbered, and twice as a binder only on an endless path.
                variables[<uintptr_t>frame.value] = times = variables.get(<uintptr_t>frame.value, 0) + 1
                if times > 2:
                    error = CycleError("a variable is bound again inside its own fields, without end")
                    raise error._at(path_to(stack, frame))
        elif frame.shared:
            if <uintptr_t>frame.value in since_numbered:
                raise cycle_error(<object>frame.value)._at(path_to(stack, frame))
            since_numbered.add(<uintptr_t>frame.value)
        frame += 1
    return 0


cdef object cycle_error(object value):
    return CycleError(
        f"a {type(value).__name__} contains itself, and a cycle must pass through a dag node or a variable"
    )


cdef inline void frame_start(Frame* frame, PyObject* value, Plan* plan, uint8_t mode) noexcept:
    Py_INCREF(value)
    Py_INCREF(plan.layout)
    frame.value = frame.source = value
    frame.holder = NULL
    frame.plan = plan
    frame.index = 0
    frame.count = plan.count
    frame.access = BY_OFFSET
    frame.mode = mode_inside(plan, mode)
    frame.traits = plan.traits
    frame.owners = 1


cdef inline void frame_release(Frame* frame) noexcept:
    Py_XDECREF(frame.holder)
    Py_DECREF(frame.value)
    Py_DECREF(frame.plan.layout)


cdef void frame_hold(Frame* frame, object holder) noexcept:
    """Take the children from a tuple, or from a KeyOrder when it has been sorted."""
    cdef PyObject* old = frame.holder
    Py_INCREF(<PyObject*>holder)
    frame.holder = frame.source = <PyObject*>holder
    frame.index = 0
    if type(holder) is tuple:
        frame.access = IN_TUPLE
        frame.count = len(<tuple>holder)
    else:
        frame.access = SORTING
        frame.source = <PyObject*>(<KeyOrder>holder).keys
        frame.count = 0
    Py_XDECREF(old)


cdef inline Frame* push(Stack* stack, PyObject* value, Plan* plan, uint8_t mode, bint skip) except NULL:
    """Open a compound value. If it is left SORTING, the caller must have its keys probed."""
    if stack.top == stack.last:
        return push_slowly(stack, <object>value, <Layout>plan.layout, mode, skip)
    cdef Frame* frame = stack.top + 1
    if plan.shape == NODE:
        prefetch_successors(value)
        frame_start(frame, value, plan, mode)
    elif plan.shape == TUPLE or plan.shape == LIST:
        frame_start(frame, value, plan, mode)
        frame.access = IN_TUPLE if plan.shape == TUPLE else IN_LIST
        frame.count = Py_SIZE(value)
    else:
        return push_slowly(stack, <object>value, <Layout>plan.layout, mode, skip)
    stack.top = frame
    return frame


cdef Frame* push_slowly(Stack* stack, object borrowed, Layout known, uint8_t mode, bint skip) except NULL:
    # Own both before anything is allocated: Python code may drop the other references to them.
    held, _held_layout = borrowed, known
    cdef Layout layout = known
    cdef uint8_t shape = layout.plan.shape
    cdef uint8_t owners = 2
    if stack.top == stack.last:
        stack_grow(stack)
        return push(stack, <PyObject*>borrowed, &layout.plan, mode, skip)
    if layout.skippable and skip:
        holder = ()
    elif shape == RECORD:
        holder = layout.read_stored(borrowed) if layout.stored else None
        if holder is None:
            kept = None if stack.readings == NULL else (<dict>stack.readings).get(<uintptr_t><PyObject*>held)
            layout, holder = layout.read_record(borrowed) if kept is None else kept[0]
            owners = 1  # A computed field may hand out one object to many parents.
    elif shape == SEQUENCE:
        holder = layout.read_fields(borrowed) + tuple(layout.read_items(borrowed))
        owners = 1
    elif shape == ORDERED:
        _, fields, items = take_apart(borrowed)
        holder = fields + items
    else:
        fields, items = layout.read_fields(borrowed), layout.read_items(borrowed)
        holder = plainly_sorted(fields, items, shape == MAPPING)
        if holder is None:
            holder = key_order(fields, items, shape == MAPPING)
            owners = 0  # Keys are visited twice, so remember them.
    cdef Frame* frame = stack.top + 1
    frame_start(frame, <PyObject*>held, &layout.plan, mode)
    frame_hold(frame, holder)
    frame.owners = owners
    if shape == RECORD:
        frame.access = BY_OFFSET
        frame.count = layout.plan.count
    stack.top = frame
    return frame


cdef inline Py_ssize_t recursion_room(Stack* stack) noexcept:
    return min(stack.last - stack.top, <Py_ssize_t>FAST_PATH_DEPTH)


cdef inline void prefetch_successors(PyObject* node) noexcept:
    """Prefetch what follows a node: nodes are walked in about the order in which CPython allocated them."""
    prefetch(<void*>(<uintptr_t>node + 256))


cdef inline void surface(Frame* frame, PyObject* node, Plan* plan, uint8_t mode, Py_ssize_t index) noexcept:
    """Write the frame of a node in which the fast path has stopped."""
    frame_start(frame, node, plan, mode)
    frame.index = index
    frame.shared = False


cdef inline uint8_t mode_inside(Plan* plan, uint8_t mode) noexcept:
    return USE if plan.kind == VAR and mode != BIND else mode


cdef inline void pop(Stack* stack) noexcept:
    stack.top -= 1
    frame_release(stack.top + 1)


cdef inline int tick(Stack* stack) except -1:
    """Answer Ctrl-C. A handler may change anything, so call this while no child is borrowed."""
    stack.ticks += 1
    if stack.ticks % SIGNAL_PERIOD == 0:
        PyErr_CheckSignals()
    return 0


cdef inline PyObject* next_child(Frame* frame, uint8_t* mode) except NULL:
    """The frame's next child and its mode. It is borrowed: own it before any Python code can run."""
    cdef PyObject* child = next_stored(frame, mode)
    cdef Plan* plan
    if wrappers_exist:
        plan = known_plan(child)
        if plan == NULL or plan.is_wrapper:
            return child_stand_in(frame, child)
    return child


cdef inline PyObject* next_stored(Frame* frame, uint8_t* mode) except NULL:
    """As `next_child`, but it leaves a wrapper as it is, and so runs no Python code."""
    cdef Py_ssize_t index = frame.index
    cdef PyObject* child
    frame.index = index + 1
    mode[0] = frame.mode
    if frame.access == BY_OFFSET:
        mode[0] = max(frame.mode, frame.plan.modes[index])
        child = slot_at(frame.source, frame.plan.offsets[index])[0]
        return child if child != NULL else refuse_child(frame)
    if frame.access != IN_LIST:
        return PyTuple_GET_ITEM(frame.source, index)
    if Py_SIZE(frame.source) != frame.count:
        return refuse_child(frame)
    return PyList_GET_ITEM(frame.source, index)


cdef PyObject* refuse_child(Frame* frame) except NULL:
    if frame.access == IN_LIST:
        raise changed_during_walk()
    raise StructureError(f"a late field of {type(<object>frame.value).__name__} is not assigned yet")


cdef inline Plan* known_plan(PyObject* value) noexcept:
    cdef Recent* seat = recent_seat(type_of(value))
    return seat.plan if likely(seat.cls == type_of(value)) else cached_plan(type_of(value))


cdef Plan* cached_plan(PyObject* cls) noexcept:
    cdef Entry* entry = table_find(&plans, cls, 0)
    if entry == NULL:
        return NULL
    recent_seat(cls)[0] = Recent(cls, <Plan*><uintptr_t>entry.value)
    return <Plan*><uintptr_t>entry.value


cdef int meet_class(Frame* frame, PyObject* child) except -1:
    """Describe the class of a child, and step back: that runs Python code, so the child is read again."""
    plan_of(child)
    frame.index -= 1
    return 0


cdef str field_name(Frame* frame, Py_ssize_t index):
    cdef Layout layout = <Layout>frame.plan.layout
    return layout.names[layout.compared[index]]


cdef inline Py_ssize_t entry_width(Frame* frame) noexcept:
    return 2 if frame.plan.shape == MAPPING or frame.plan.shape == ORDERED else 1


cdef bint is_key(Frame* frame, Py_ssize_t index) noexcept:
    index -= frame.plan.count
    return frame.plan.shape >= ORDERED and index >= 0 and index % entry_width(frame) == 0


cdef object step_into(object path, Frame* frame, Py_ssize_t index):
    if frame.access == ALL_FIELDS and index < len((<Layout>frame.plan.layout).names):
        return path.attr((<Layout>frame.plan.layout).names[index])
    if index < frame.plan.count:
        return path.attr(field_name(frame, index))
    if frame.plan.shape < ORDERED:
        return path.array_item(index - frame.plan.count)
    return path.map_item(<object>PyTuple_GET_ITEM(frame.source, index - (not is_key(frame, index))))


cdef Frame* path_end(Stack* stack, Frame* end) noexcept:
    """The first frame below `end` that no path can enter, or that is at a key; else `end`."""
    cdef Frame* frame = stack.frames + 1
    while frame < end:
        if frame.access == SORTING or (<Layout>frame.plan.layout).opaque or is_key(frame, frame.index - 1):
            break
        frame += 1
    return frame


cdef object path_to(Stack* stack, Frame* end):
    """The path of the value in `end`, which may be one past the top: the child that was read last."""
    cdef Frame* frame = stack.frames + 1
    cdef Frame* root
    path = AccessPath.root()
    if stack.outer != NULL:
        root = stack.outer.frames + stack.outer_depth
        path = path_to(stack.outer, root)
        if path_end(stack.outer, root) != root:
            return path
    end = path_end(stack, end)
    while frame < end and frame.index > 0:
        if frame.plan != &redo_layout.plan:
            path = step_into(path, frame, frame.index - 1)
        frame += 1
    return path


cdef object locate(Stack* stack, object error):
    """Tell a StructureError where the walk stood, unless a walk of its own has done so."""
    if error.path is None and stack.top != NULL:
        error._at(path_to(stack, stack.top + 1))
