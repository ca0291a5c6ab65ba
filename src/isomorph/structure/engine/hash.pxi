# The 64-bit hash. A variable or dag node hashes as its number wherever it stands, and its fields are
# folded in once, on the side; so the hash of a subtree is right at each later occurrence.

cdef enum:
    REFERENCE_SEED = 0x2545F491


cdef inline uint64_t hash_atom(PyObject* atom, Plan* plan) except? 0:
    cdef int overflow
    cdef uint64_t word
    if plan.shape == INT:
        word = <uint64_t>PyLong_AsLongLongAndOverflow(atom, &overflow)
        if overflow:
            word = <uint64_t>hash(big_int_bytes(<object>atom))
    elif plan.shape == STR:
        word = <uint64_t>PyObject_Hash(atom) + PyUnicode_GET_LENGTH(atom)
    elif plan.shape == FLOAT:
        word = float_bits(atom)
    elif plan.shape == BYTES:
        word = <uint64_t>PyObject_Hash(atom)
    else:
        word = <uintptr_t>atom
    return mix(plan.seed, word)


@cython.final
@cython.no_gc
cdef class Hasher:
    cdef Stack stack
    cdef Numbering numbering
    cdef Encoder prober
    cdef Table memo
    cdef uint64_t definitions, steps
    cdef bint skip

    def __dealloc__(self):
        stack_release(&self.stack)
        table_release(&self.memo)

    cdef int run(self) except -1:
        cdef Stack* stack = &self.stack
        cdef Frame* frame = stack.top
        cdef PyObject* child
        cdef Plan* plan
        cdef uint8_t mode
        while True:
            if frame.index == frame.count:
                if frame == stack.frames:
                    return 0
                self.close(frame)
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
            elif plan.shape <= IDENTITY:
                frame.state = mix(frame.state, hash_atom(child, plan))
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
        elif plan.shape == NODE and (<NodeBase>child).note.hash:
            fold(parent, (<NodeBase>child).note.hash, 0)
            return parent
        elif shared:
            entry = table_find(&self.memo, child, 0)
            if entry != NULL:
                fold(parent, entry.value, entry.traits)
                return parent
        cdef Frame* frame = push(&self.stack, child, plan, mode, self.skip)
        frame.shared = shared
        frame.number = <uint32_t>number
        frame.steps = self.steps
        frame.state = frame.plan.seed
        if frame.plan.kind == VAR and mode == USE:
            frame.state = mix(frame.state, <uintptr_t>child)
        if frame.access == SORTING:
            self.sort(frame)
        return frame

    cdef inline int close(self, Frame* frame) except -1:
        cdef uint64_t result = mix(frame.state, frame.count)
        cdef Entry* entry
        if frame.plan.kind >= DAG:
            self.definitions = mix(mix(self.definitions, frame.number), result)
            self.steps = frame.steps
            fold(frame - 1, mix(REFERENCE_SEED, frame.number), OPEN)
        else:
            fold(frame - 1, result, frame.traits)
            if frame.traits == 0 and frame.plan.shape == NODE:
                (<NodeBase>frame.value).note.hash = result
                self.steps = frame.steps
            elif frame.shared and self.steps - frame.steps >= WORTH_REMEMBERING:
                if not frame.traits & UNSETTLED:
                    entry = table_put(&self.memo, frame.value, 0)
                    entry.value = result
                    entry.traits = frame.traits
                    self.steps = frame.steps
        pop(&self.stack)
        return 0

    cdef int sort(self, Frame* frame) except -1:
        if self.prober is None:
            self.prober = new_encoder(self.numbering, self.skip, {})
        self.prober.probe_keys(<KeyOrder>frame.holder, frame.mode)
        return hold_sorted(frame)

    cdef int add_rare_atom(self, Frame* frame, object atom, uint8_t shape) except -1:
        cdef uint64_t word = 0
        if shape == KEY:
            word = mix(<int64_t>atom.hash_i64, atom.map_free_vars + 2 * atom.skip_tensor_content)
        elif not self.skip:
            word = atom.hash()
            self.steps += WORTH_REMEMBERING
        fold(frame, mix(shape, word), MUTABLE)
        return 0

    cdef uint64_t result(self) noexcept:
        return mix(mix(self.stack.frames.state, self.definitions), 0)


cdef inline void fold(Frame* parent, uint64_t child, uint8_t traits) noexcept:
    parent.state = mix(parent.state, child)
    parent.traits |= traits


cdef Hasher hashed(object value, bint map_free_vars, bint skip):
    cdef Hasher hasher = Hasher.__new__(Hasher)
    hasher.numbering = Numbering.__new__(Numbering)
    hasher.skip = skip
    stack_start(&hasher.stack, (value,), BIND if map_free_vars else USE)
    try:
        hasher.run()
    except StructureError as error:
        locate(&hasher.stack, error)
        raise
    return hasher


def structural_hash(value, bint map_free_vars=False, bint skip_tensor_content=False):
    """A hash below 2**64 that is the same for equal values, within this process."""
    return hashed(value, map_free_vars, skip_tensor_content).result()


def constant_hash(value):
    """The structural hash, or None if the value holds a variable, a dag node or anything mutable."""
    cdef Hasher hasher = hashed(value, False, True)
    return None if hasher.stack.frames.traits & (OPEN | MUTABLE) else hasher.result()
