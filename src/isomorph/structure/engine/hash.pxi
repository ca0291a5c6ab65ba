# The 64-bit hash. A variable or dag node hashes as its number wherever it stands, and its fields are
# hashed once, into a separate word. So the hash of a subtree is right at each later occurrence.

cdef enum:
    REFERENCE_SEED = 0x2545F491


cdef inline bint hash_word(PyObject* atom, Plan* plan, uint64_t* result) noexcept:
    """Hash an atom, if that takes no Python code."""
    cdef int overflow = 0
    cdef uint64_t word
    if plan.shape == INT:
        word = <uint64_t>int_word(atom, &overflow)
    elif plan.shape == STR:
        word = <uint64_t>PyObject_Hash(atom) + PyUnicode_GET_LENGTH(atom)
    elif plan.shape == FLOAT:
        word = float_bits(atom)
    elif plan.shape == BYTES:
        word = <uint64_t>PyObject_Hash(atom)
    elif plan.shape <= IDENTITY:
        word = <uintptr_t>atom
    else:
        return False
    result[0] = mix(plan.seed, word)
    return not overflow


@cython.final
@cython.no_gc
@cython.internal
cdef class Hasher:
    """The walk that hashes a value bottom-up, and can list its variables on the way.

    A frame's `state` is the hash of its children so far, and `definitions` that of the fields of all
    variables and dag nodes. A node with no traits keeps its hash for later walks. The hashes of other shared
    subtrees are in `memo`, for this walk only.
    """

    cdef Stack stack
    cdef Numbering numbering
    cdef Encoder prober
    cdef Table memo
    cdef uint64_t definitions, steps
    cdef bint skip
    cdef list met  # If wanted: each new variable with whether it is bound, and each StructuralKey.

    def __dealloc__(self):
        stack_release(&self.stack)
        table_release(&self.memo)

    cdef int run(self) except -1:
        cdef Stack* stack = &self.stack
        cdef Frame* frame = stack.top
        cdef PyObject* child
        cdef Plan* plan
        cdef uint8_t mode
        cdef uint64_t word
        while True:
            if frame.index == frame.count:
                if frame == stack.frames:
                    return 0
                self.finish(frame, frame.value, frame.plan, frame.count)
                pop(stack)
                frame -= 1
                continue
            tick(stack)
            child = next_child(frame, &mode)
            plan = known_plan(child)
            self.steps += 1
            if plan == NULL:
                meet_class(frame, child)
            elif plan.shape >= NODE:
                frame = self.visit(frame, child, plan, mode)
            elif hash_word(child, plan, &word):
                frame.state = mix(frame.state, word)
            else:
                held = <object>child
                self.add_rare_atom(frame, held, plan.shape)

    cdef inline Frame* visit(self, Frame* parent, PyObject* child, Plan* plan, uint8_t mode) except NULL:
        """Fold a compound child into its parent if its hash is known, else open it. Returns the top frame."""
        cdef Py_ssize_t number = 0
        cdef bint shared = Py_REFCNT(child) > parent.owners
        cdef Entry* entry
        if plan.kind >= DAG:
            number = self.numbering.find(child, plan)
            if number >= 0:
                fold(parent, mix(REFERENCE_SEED, number), OPEN)
                return parent
            number = self.numbering.add(child, plan)
            if self.met is not None and plan.kind == VAR:
                self.met.append(<object>child)
                self.met.append(mode != USE)
        elif plan.shape == NODE and (<NodeBase>child).note.hash:
            fold(parent, (<NodeBase>child).note.hash, 0)
            return parent
        elif shared:
            entry = table_find(&self.memo, child, 0)
            if entry != NULL:
                fold(parent, entry.value, entry.traits)
                return parent
        cdef uint64_t steps = self.steps
        cdef Py_ssize_t room = dive_room(&self.stack)
        cdef Frame* frame = parent + 1
        cdef bint done = False
        if plan.shape == NODE and room:
            done = self.dive(
                frame, room - 1, child, plan, mode_inside(plan, mode), seed_of(child, plan, mode)
            )
        else:
            frame = push(&self.stack, child, plan, mode, self.skip)
            frame.state = seed_of(frame.value, frame.plan, mode)
            if frame.access == SORTING:
                self.sort(frame)
        frame.shared = shared
        frame.number = <uint32_t>number
        frame.steps = steps
        if done:
            self.finish(frame, child, plan, plan.count)
        return self.stack.top

    cdef bint dive(
        self, Frame* frame, Py_ssize_t room, PyObject* node, Plan* plan, uint8_t mode, uint64_t state
    ) noexcept:
        """Hash a node by recursion, and leave its state and traits in `frame`.

        False if it met a child that needs the main loop. The stack then has the frames down to that child.
        """
        cdef Py_ssize_t index, number
        cdef PyObject* child
        cdef Plan* inner
        cdef uint64_t word
        cdef uint8_t traits = 0
        cdef bint deepest = True
        self.steps += plan.count
        prefetch_successors(node)
        for index in range(plan.count):
            child = slot_at(node, plan.offsets[index])[0]
            inner = NULL if child == NULL else known_plan(child)
            if inner == NULL:
                break
            if inner.shape != NODE:
                if not hash_word(child, inner, &word):
                    break
            elif inner.kind >= DAG:
                number = self.numbering.find(child, inner)
                if number < 0:
                    if room == 0 or self.met is not None or not self.numbering.has_room_for_node():
                        break
                    number = self.numbering.count
                    if not self.define(frame + 1, room - 1, child, inner, max(mode, plan.modes[index])):
                        index += 1
                        deepest = False
                        break
                word = mix(REFERENCE_SEED, number)
                traits |= OPEN
            elif (<NodeBase>child).note.hash:
                word = (<NodeBase>child).note.hash
            elif room == 0 or Py_REFCNT(child) > 1:
                break
            elif self.dive(frame + 1, room - 1, child, inner, max(mode, plan.modes[index]), inner.seed):
                word = mix(frame[1].state, inner.count)
                traits |= frame[1].traits
                if frame[1].traits == 0:
                    (<NodeBase>child).note.hash = word
            else:
                index += 1
                deepest = False
                break
            state = mix(state, word)
        else:
            frame.state, frame.traits = state, traits
            return True
        surface(frame, node, plan, mode, index)
        frame.state, frame.traits, frame.steps = state, traits, self.steps
        if deepest:
            self.stack.top = frame
        return False

    cdef inline bint define(
        self, Frame* frame, Py_ssize_t room, PyObject* node, Plan* plan, uint8_t mode
    ) noexcept:
        """Number a variable or dag node, and dive into it."""
        cdef Py_ssize_t number = self.numbering.add_node(node)
        cdef uint64_t steps = self.steps, seed = seed_of(node, plan, mode)
        cdef bint done = self.dive(frame, room, node, plan, mode_inside(plan, mode), seed)
        frame.number, frame.steps = <uint32_t>number, steps
        if done:
            self.fold_definition(frame, mix(frame.state, plan.count))
        return done

    cdef inline void fold_definition(self, Frame* frame, uint64_t result) noexcept:
        self.definitions = mix(mix(self.definitions, frame.number), result)
        self.steps = frame.steps

    cdef inline int finish(self, Frame* frame, PyObject* value, Plan* plan, Py_ssize_t count) except -1:
        cdef uint64_t result = mix(frame.state, count)
        cdef Entry* entry
        if plan.kind >= DAG:
            self.fold_definition(frame, result)
            fold(frame - 1, mix(REFERENCE_SEED, frame.number), OPEN)
            return 0
        fold(frame - 1, result, frame.traits)
        if frame.traits == 0 and plan.shape == NODE:
            (<NodeBase>value).note.hash = result
            self.steps = frame.steps
        elif frame.shared and self.steps - frame.steps >= WORTH_REMEMBERING and not frame.traits & UNSETTLED:
            entry = table_put(&self.memo, value, 0)
            entry.value = result
            entry.traits = frame.traits
            self.steps = frame.steps
        return 0

    cdef int sort(self, Frame* frame) except -1:
        if self.prober is None:
            self.prober = new_encoder(self.numbering, self.skip, {})
        self.prober.probe_keys(<KeyOrder>frame.holder, frame.mode)
        return hold_sorted(frame)

    cdef int add_rare_atom(self, Frame* frame, object atom, uint8_t shape) except -1:
        cdef uint64_t word = 0
        if shape == INT:
            word = <uint64_t>hash(big_int_bytes(atom))
        elif shape == KEY:
            if self.met is not None:
                self.met += atom, False
            word = mix(<int64_t>atom.hash_i64, atom.map_free_vars + 2 * atom.skip_tensor_content)
        elif not self.skip and self.met is None:
            word = atom.hash()
            self.steps += WORTH_REMEMBERING
        fold(frame, mix(shape, word), 0 if shape == INT else MUTABLE)
        return 0

    cdef uint64_t result(self) noexcept:
        return mix(mix(self.stack.frames.state, self.definitions), 0)


cdef inline uint64_t seed_of(PyObject* value, Plan* plan, uint8_t mode) noexcept:
    """The state with which a value's hash starts. That of a free variable includes its address."""
    return plan.seed + (<uintptr_t>value if plan.kind == VAR and mode == USE else 0)


cdef inline void fold(Frame* parent, uint64_t child, uint8_t traits) noexcept:
    parent.state = mix(parent.state, child)
    parent.traits |= traits


cdef Hasher hashed(object value, bint map_free_vars, bint skip, list met=None):
    cdef Hasher hasher = Hasher.__new__(Hasher)
    hasher.numbering = Numbering.__new__(Numbering)
    hasher.skip, hasher.met = skip, met
    stack_start(&hasher.stack, (value,), BIND if map_free_vars else USE)
    try:
        hasher.run()
    except StructureError as error:
        locate(&hasher.stack, error)
        raise
    return hasher


def structural_hash(value, bint map_free_vars=False, bint skip_tensor_content=False):
    """A hash below 2**64 that is the same for equal values, within this process.

    >>> import isomorph as iso
    >>> iso.structural_hash({"a": [1], "b": [2]}) == iso.structural_hash({"b": [2], "a": [1]})
    True
    """
    return hashed(value, map_free_vars, skip_tensor_content).result()


def constant_hash(value):
    """The structural hash, or None if the value holds a variable, a dag node or anything mutable."""
    cdef Hasher hasher = hashed(value, False, True)
    return None if hasher.stack.frames.traits & (OPEN | MUTABLE) else hasher.result()


def variables(value, bint map_free_vars):
    """(variable, whether it is bound) and (StructuralKey, False), in the order of the canonical form."""
    met = []
    hashed(value, map_free_vars, False, met)
    return zip(met[::2], met[1::2])
