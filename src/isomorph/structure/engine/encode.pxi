# The canonical form as bytes: digested for a fingerprint, and compared to put keys in order.
#
# A *probe* encodes one key where its container stands, and then takes back the numbers that it gave.
# Its encoding is *loose*: it may hold addresses, and it spells classes out, since their numbers would
# depend on which key was probed first.

cdef enum:
    # The tags of remembered encodings. One that holds tentative numbers is tagged by its probe's serial.
    OUTSIDE_PROBES = 0
    IN_ANY_PROBE = 1
    # Keys that hold sets whose keys hold sets, all binding variables, take exponential time.
    NESTED_PROBE_BUDGET = 100000

cdef uint64_t last_serial = IN_ANY_PROBE


cdef uint64_t new_serial() noexcept:
    global last_serial
    last_serial += 1
    return last_serial


@cython.final
@cython.no_gc
@cython.internal
cdef class Encoder:
    """The walk that writes a value's encoding, which docs/reference/fingerprints.md specifies.

    A long encoding is replaced by its digest, as in a Merkle tree, and that of a shared subtree is
    remembered. A frame's `state` is where its value's encoding starts in `text`.
    """

    cdef Stack stack
    cdef Numbering numbering
    cdef Output text  # The encodings of the values that are open.
    cdef Output records  # The classes, variables and dag nodes, each once.
    cdef Output kept  # What `memo` points into.
    cdef Table memo
    cdef dict classes
    cdef dict key_digests  # Shared by all encoders of a call: (id, loose) -> [key, digest or None].
    cdef list result  # The entry of `key_digests` that this encoder is to complete.
    cdef uint64_t serial, probe, steps  # `probe` is the serial of the probe that is running.
    cdef Py_ssize_t probe_depth, settled, nested_probes  # Numbers from `settled` on will be taken back.
    cdef uint8_t options
    cdef bint skip
    cdef bint stable  # The result is for other processes.
    cdef bint loose  # The encoder serves a probe of another.

    def __dealloc__(self):
        stack_release(&self.stack)
        table_release(&self.memo)
        PyMem_Free(self.text.data)
        PyMem_Free(self.records.data)
        PyMem_Free(self.kept.data)

    cdef object run(self):
        """Walk to the end and return None, or stop and return the encoder of a StructuralKey."""
        cdef Stack* stack = &self.stack
        cdef Frame* frame
        cdef PyObject* child
        cdef Plan* plan
        cdef uint8_t mode
        while True:
            tick(stack)
            frame = stack.top
            if frame.index == frame.count:
                if frame.access == SORTING and self.next_probe(frame):
                    continue
                if frame == stack.frames:
                    return None
                if frame.access == SORTING:
                    self.finish_sorting(frame)
                else:
                    self.close(frame)
                continue
            child = next_child(frame, &mode)
            plan = known_plan(child)
            self.steps += 1
            if plan == NULL:
                meet_class(frame, child)
            elif plan.shape >= NODE:
                self.visit(frame, child, plan, mode)
            elif plan.shape <= BYTES and not is_long_text(child, plan.shape):
                write_atom(&self.text, child, plan.shape)
            else:
                held = <object>child
                inner = self.write_rare_atom(held, plan.shape)
                if inner is not None:
                    return inner

    cdef inline int visit(self, Frame* parent, PyObject* child, Plan* plan, uint8_t mode) except -1:
        cdef Py_ssize_t number = 0
        cdef bint shared = Py_REFCNT(child) > parent.owners
        cdef bint free = plan.kind == VAR and mode == USE
        if plan.kind >= DAG:
            number = self.numbering.find(child, plan)
            if number >= 0:
                return self.write_reference(parent, number)
            if free and self.stable:  # In a probe too, or its address would decide an order.
                raise unstable_variable(child)
            number = self.numbering.add(child, plan)
        elif shared and self.recall(parent, child):
            return 0
        cdef Frame* frame = push(&self.stack, child, plan, mode, self.skip)
        frame.shared = shared
        frame.number = <uint32_t>number
        frame.steps = self.steps
        frame.state = self.text.size
        if free:
            write_counted(&self.text, c"@", <uintptr_t>child)
        if self.is_loose():
            write_tag(&self.text, c"{")
            write_bytes(&self.text, class_token(<Layout>frame.plan.layout, type(<object>child)))
        else:
            if frame.plan.encoder != self.serial:
                self.number_class(<Layout>frame.plan.layout, type(<object>child))
            write_counted(&self.text, c"(", frame.plan.number)
        if frame.access != SORTING:
            write_number(&self.text, frame.count)
        return 0

    cdef inline int close(self, Frame* frame) except -1:
        cdef Py_ssize_t start = frame.state
        cdef Frame* parent = frame - 1
        shorten(&self.text, start)
        if frame.plan.kind >= DAG:
            write_counted(&self.records, c"D", frame.number)
            write(&self.records, self.text.data + start, self.text.size - start)
            self.text.size = start
            self.steps = frame.steps
            self.write_reference(parent, frame.number)
        else:
            parent.traits |= frame.traits
            if frame.shared and self.steps - frame.steps >= WORTH_REMEMBERING:
                if not frame.traits & UNSETTLED:
                    self.keep(frame.value, start, frame.traits)
                    self.steps = frame.steps
        pop(&self.stack)
        return 0

    cdef inline bint is_loose(self) noexcept:
        return self.loose or self.probe_depth > 0

    cdef inline int write_reference(self, Frame* parent, Py_ssize_t number) except -1:
        if self.probe_depth and number >= self.settled:
            parent.traits |= TENTATIVE
        return write_counted(&self.text, c"#", number)

    cdef int number_class(self, Layout layout, object cls) except -1:
        if not layout.named and not found_by_name(cls):
            pop(&self.stack)
            raise unstable_class(cls)
        number = self.classes.get(layout.description)
        if number is None:
            number = self.classes[layout.description] = len(self.classes)
            write_sized(&self.records, c"C", layout.description, len(layout.description))
        layout.plan.number = number
        layout.plan.encoder = self.serial
        return 0

    cdef int keep(self, PyObject* value, Py_ssize_t start, uint8_t traits) except -1:
        cdef uint64_t tag = self.probe if traits & TENTATIVE else IN_ANY_PROBE
        cdef Py_ssize_t at = self.kept.size
        write(&self.kept, self.text.data + start, self.text.size - start)
        cdef Entry* entry = table_put(&self.memo, value, tag if self.probe_depth else OUTSIDE_PROBES)
        entry.value = at
        entry.size = <uint32_t>(self.kept.size - at)
        entry.traits = traits
        return 0

    cdef inline int recall(self, Frame* parent, PyObject* value) except -1:
        cdef uintptr_t tag = IN_ANY_PROBE if self.probe_depth else OUTSIDE_PROBES
        cdef Entry* entry = table_find(&self.memo, value, tag)
        if entry == NULL and self.probe_depth:
            entry = table_find(&self.memo, value, self.probe)
        if entry == NULL:
            return False
        write(&self.text, self.kept.data + entry.value, entry.size)
        parent.traits |= entry.traits
        return True

    cdef object write_rare_atom(self, object atom, uint8_t shape):
        cdef Py_ssize_t start = self.text.size
        if shape == KEY:
            return self.write_key(atom)
        if self.recall(self.stack.top, <PyObject*>atom):
            return None
        if shape == IDENTITY:
            self.write_identity(atom)
        elif shape != CONTENT:
            write_atom(&self.text, <PyObject*>atom, shape)
        elif self.skip:
            write_tag(&self.text, c"x")
            return None
        else:
            write_bytes(&self.text, b"B" + atom.digest())
            self.steps += WORTH_REMEMBERING
            return None
        shorten(&self.text, start)
        self.keep(<PyObject*>atom, start, 0)

    cdef int write_identity(self, object value) except -1:
        from isomorph.structure.classes.registry import declared_layout, lasting_name

        cdef Layout layout = declared_layout(value) if isinstance(value, type) else None
        cdef bytes name
        lasting = None if layout is not None and layout.named else lasting_name(value)
        if lasting is not None or (layout is not None and layout.named):
            name = spelled(lasting) if layout is None else layout.description
            return write_sized(&self.text, c"c", name, len(name))
        if self.is_loose():
            return write_counted(&self.text, c"&", <uintptr_t><PyObject*>value)
        if isinstance(value, type):
            raise unstable_class(value)
        raise StructureError(f"the function {qualified_name(value)} has no identity outside this process")

    cdef object write_key(self, object key):
        cdef bint loose = self.is_loose()
        cdef list known = self.key_digests.get((id(key), loose))
        cdef Encoder inner
        if known is None:
            inner = new_encoder(Numbering(), key.skip_tensor_content, self.key_digests)
            inner.start(key.key, key.map_free_vars)
            inner.loose, inner.stable = loose, self.stable
            inner.result = self.key_digests[id(key), loose] = [key, None]
            return inner
        if known[1] is None:
            raise cycle_error(key)
        write_bytes(&self.text, b"K" + known[1])

    cdef bint next_probe(self, Frame* frame) except -1:
        """End the probe that was running in a SORTING frame, and begin the next if there is one."""
        cdef KeyOrder order = <KeyOrder>frame.holder
        if order.probed >= 0:
            form = tail(&self.text, order.text_size) + tail(&self.records, order.records_size)
            order.ranks[order.probed] += (form,)
            order.unsettled |= self.numbering.count > order.numbers
            self.text.size, self.records.size = order.text_size, order.records_size
            self.numbering.take_back(order.numbers)
            self.probe = order.outer_probe
            self.probe_depth -= 1
            self.nested_probes += self.probe_depth >= 2 and frame.traits & TENTATIVE != 0
            if self.nested_probes > NESTED_PROBE_BUDGET:
                raise StructureError(
                    "too many sets or dicts are nested inside keys that introduce variables or dag nodes; "
                    "mention those earlier in the value, or use tuples"
                )
        if not order.pending:
            return False
        if self.probe_depth == 0:
            self.settled = self.numbering.count
            self.nested_probes = 0
        order.probed = frame.index = order.pending.pop()
        order.text_size, order.records_size = self.text.size, self.records.size
        order.numbers, order.outer_probe = self.numbering.count, self.probe
        frame.count = frame.index + 1
        self.probe = new_serial()
        self.probe_depth += 1
        return True

    cdef int finish_sorting(self, Frame* frame) except -1:
        hold_sorted(frame)
        return write_number(&self.text, frame.count)

    cdef int start(self, object value, bint map_free_vars) except -1:
        self.options = map_free_vars | self.skip << 1
        return stack_start(&self.stack, (value,), BIND if map_free_vars else USE)

    cdef bytes digest(self):
        hasher = blake3(b"iso1%c" % self.options)
        write_tag(&self.records, c"R")
        write(&self.records, self.text.data, self.text.size)
        hasher.update(tail(&self.records, 0))
        return hasher.digest()

    cdef int run_to_end(self) except -1:
        """Run, and run the encoders of the keys that are met, however deeply those are nested."""
        cdef list waiting = [self]
        cdef Encoder encoder
        while waiting:
            encoder = waiting[len(waiting) - 1]
            inner = encoder.run()
            if inner is not None:
                waiting.append(inner)
            elif waiting.pop() is not self:
                encoder.result[1] = encoder.digest()
                (<Encoder>waiting[len(waiting) - 1]).stack.top.index -= 1  # Meet the key again.
        return 0

    cdef int probe_keys(self, KeyOrder order, uint8_t mode) except -1:
        """Rank the keys for another walk, whose numbering this encoder shares."""
        stack_start(&self.stack, order, mode)
        self.stack.top.shared = False
        try:
            self.run_to_end()
        except StructureError as error:
            error._at(None)  # Only that walk knows the way to the container.
            raise
        return 0


cdef Encoder new_encoder(Numbering numbering, bint skip, dict key_digests):
    cdef Encoder encoder = Encoder.__new__(Encoder)
    encoder.numbering, encoder.skip, encoder.key_digests = numbering, skip, key_digests
    encoder.classes = {}
    encoder.serial = new_serial()
    return encoder


cdef int hold_sorted(Frame* frame) except -1:
    cdef KeyOrder order = <KeyOrder>frame.holder
    if order.unsettled:
        frame.traits |= UNSETTLED
    frame_hold(frame, order.entries())
    return 0


cdef bytes class_token(Layout layout, object cls):
    """What stands for a class in a loose encoding. It is decided once, so that an order never changes."""
    cdef Layout root = layout.root()
    if layout.token is None:
        if root.anonymous is None:
            root.anonymous = not root.named and not found_by_name(cls)
        layout.token = blake3(layout.description + (b"%d" % id(cls) if root.anonymous else b"")).digest()
    return layout.token


cdef object unstable_variable(PyObject* borrowed):
    variable = <object>borrowed
    return StructureError(
        f"the free variable {variable!r} has no identity outside this process; "
        "bind it, or pass map_free_vars=True"
    )


cdef object unstable_class(object cls):
    return StructureError(
        f"the class {qualified_name(cls)} is not the object found under that name, so it has no identity "
        "outside this process; define it at the top of a module, or give it a name="
    )


def fingerprint(value, bint map_free_vars=False, bint skip_tensor_content=False):
    """A key for disks and networks: the same for equal values in every process, and for no others.

    >>> import isomorph as iso
    >>> iso.fingerprint({"a": 1, "b": 2})
    'iso1-...'
    >>> iso.fingerprint({"a": 1, "b": 2}) == iso.fingerprint({"b": 2, "a": 1})
    True
    """
    cdef Encoder encoder = new_encoder(Numbering(), skip_tensor_content, {})
    encoder.stable = True
    encoder.start(value, map_free_vars)
    try:
        encoder.run_to_end()
    except StructureError as error:
        locate(&encoder.stack, error)
        raise
    return "iso1-" + encoder.digest().hex()
