# The canonical form as bytes: digested for a fingerprint, and compared to put keys in order.
#
# A *probe* encodes one key where its container stands, and then takes back the numbers that it gave.
# Its encoding is *loose*: it may hold addresses, and it spells classes out, since their numbers would
# depend on which key was probed first.
#
# The items of an unordered field spell their classes out for the same reason, and their encodings are sorted.
# Equality compares such fields by *exact* encodings, in which classes and functions stand as themselves.

cdef enum:
    # The tags of remembered encodings. One that holds tentative numbers is tagged by its probe's serial.
    OUTSIDE_PROBES = 0
    IN_ANY_PROBE = 1
    IN_MULTISET = 2
    # Keys that hold sets whose keys hold sets, all binding variables, take exponential time.
    NESTED_PROBE_BUDGET = 100000

cdef uint64_t last_serial = IN_MULTISET


cdef inline uint64_t new_serial() noexcept:
    global last_serial
    last_serial += 1
    return last_serial


@cython.final
@cython.no_gc
@cython.internal
cdef class Encoder:
    """The walk that writes a value's encoding, which FINGERPRINTS.md specifies.

    A long encoding is replaced by its digest, as in a Merkle tree, and that of a shared subtree is
    remembered. A frame's `state` is where its value's encoding starts in `text`.
    """

    cdef Stack stack
    cdef Numbering numbering
    cdef Output text  # The encodings of the values that are open.
    cdef Output records  # The classes, variables and dag nodes, each once.
    cdef Output encodings  # What `memo` points into.
    cdef Table memo
    cdef dict classes
    cdef dict key_digests  # Shared by all encoders of a call: (id, loose, exact) -> [key, digest or None].
    cdef list result  # The entry of `key_digests` that this encoder is to complete.
    cdef uint64_t serial, probe, steps  # `probe` is the serial of the probe that is running.
    cdef Py_ssize_t probe_depth, settled, nested_probes  # Numbers from `settled` on will be taken back.
    cdef uint8_t options
    cdef bint skip
    cdef bint stable  # The result is for other processes.
    cdef bint loose  # The encoder serves a probe of another.
    cdef bint exact  # Outside its probes.
    cdef Py_ssize_t paired  # An exact encoder's count of the levels that belong to the comparison.
    cdef dict tokens  # How classes are spelled in unordered fields. Both sides of a comparison share it.
    cdef Scope scope
    cdef Multisets multisets
    cdef list items  # For each open unordered field, the encodings of its items so far.
    cdef list last_items  # Those of the field that was closed last.
    cdef dict definitions  # For the level of each open home, the texts of its locals by number.
    cdef list probes  # For each open probe: the levels and the numbered locals before it, and its layer.

    def __dealloc__(self):
        stack_release(&self.stack)
        table_release(&self.memo)
        PyMem_Free(self.text.data)
        PyMem_Free(self.records.data)
        PyMem_Free(self.encodings.data)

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
                elif self.scope is None:
                    self.close(frame)
                else:
                    self.close_in_scope(frame)
                continue
            if self.scope is not None:
                inner = self.step_in_scope(frame)
                if inner is not None:
                    return inner
                continue
            child = next_child(frame, &mode)
            plan = known_plan(child)
            self.steps += 1
            if plan == NULL:
                meet_class(frame, child)
            elif plan.shape >= NODE:
                self.visit(NO_SCOPE, frame, child, plan, mode, Py_REFCNT(child) > frame.owners, 0)
            elif plan.shape <= BYTES and not is_long_text(child, plan.shape):
                write_atom(&self.text, child, plan.shape)
            else:
                held = <object>child
                inner = self.write_rare_atom(held, plan.shape)
                if inner is not None:
                    return inner

    cdef object step_in_scope(self, Frame* frame):
        """Returns None, or the encoder of a StructuralKey."""
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef uint8_t mode, site = 0
        if level != NULL:
            site = scope.advance(level, frame)
            if level.site & UNORDERED:
                self.cut_item(level, frame)
        cdef PyObject* child = next_child(frame, &mode)
        cdef Plan* plan = known_plan(child)
        if plan == NULL:
            meet_class(frame, child)
            return None
        cdef bint shared = Py_REFCNT(child) > frame.owners
        held, _layout = <object>child, <object>plan.layout
        cdef int event = scope.meet(held, plan, site)
        self.steps += 1
        if event == BOUND:
            self.write_position(c"^", scope.position(scope.found))
        elif event == LOCAL:
            self.visit_local(frame, scope.local, plan, mode)
        elif event == INSIDE:
            self.enter(child, plan, mode, site, shared)
        elif event == BINDER:
            write_counted(&self.text, c"n" if plan.shape == STR else c"v", scope.binders[scope.found].slot)
            if plan.shape != STR:
                self.enter(child, plan, mode, site, True)
        elif plan.shape >= NODE:
            self.visit(IN_SCOPE, frame, child, plan, mode, shared, site)
        elif plan.shape <= BYTES and not is_long_text(child, plan.shape):
            write_atom(&self.text, child, plan.shape)
        else:
            return self.write_rare_atom(held, plan.shape)

    cdef inline Py_ssize_t paired_levels(self) noexcept:
        return 0 if self.probe_depth else self.paired

    cdef int write_position(self, char tag, uint64_t position) except -1:
        """Of fixed width and big-endian, so that keys keep their order when an edit changes the heights."""
        cdef uint64_t words[2]
        cdef uint8_t raw[9]
        cdef int i
        self.scope.spell(position, self.paired_levels(), words)
        if words[1]:
            write_counted(&self.text, c"~", words[1])
        raw[0] = tag
        for i in range(8):
            raw[8 - i] = <uint8_t>(words[0] >> 8 * i)
        return write(&self.text, raw, 9)

    cdef int visit_local(self, Frame* parent, Local local, Plan* plan, uint8_t mode) except -1:
        if local.number >= 0:
            parent.traits |= TENTATIVE if self.probe_depth else 0
            return self.write_position(c"*", position_of(local))
        self.enter(local.member, plan, mode, 0, local.is_repeat)
        return define_local(self.scope, local, &self.stack, self.numbering.count)

    cdef int close_local(self, Frame* frame, Local local) except -1:
        """Move the encoding of a local to its home, or to the records if this walk will not close that."""
        cdef Level* home = &self.scope.levels[local.home]
        cdef bytes text = tail(&self.text, frame.state)
        self.text.size = frame.state
        levels, _, layer = self.probes[self.probe_depth - 1] if self.probe_depth else (self.paired, 0, 0)
        if local.home >= levels:
            if self.definitions is None:
                self.definitions = {}
            self.definitions.setdefault(local.home, {})[local.number] = text
        else:
            write_counted(&self.records, c"L", layer - home.layer if self.probe_depth else local.home)
            write_number(&self.records, home.height if self.probe_depth else 0)
            write_number(&self.records, local.number)
            write_bytes(&self.records, text)
        return self.visit_local(frame - 1, local, frame.plan, USE)

    cdef int write_locals(self, Level* home) except -1:
        cdef dict texts = self.definitions.pop(home - self.scope.levels)
        write_counted(&self.text, c"L", home.height)
        write_number(&self.text, home.local_count)
        return write_bytes(&self.text, b"".join([texts[number] for number in range(home.local_count)]))

    cdef int enter(self, PyObject* child, Plan* plan, uint8_t mode, uint8_t site, bint shared) except -1:
        """Open a value that is not remembered, because of its site. Its children are, if it is shared."""
        cdef Frame* frame = push(&self.stack, child, plan, mode, self.skip)
        frame.state, frame.steps, frame.shared = self.text.size, self.steps, shared
        if shared:
            frame.owners = 0
        self.write_head(IN_SCOPE, frame)
        self.scope.enter(&self.stack, frame, site).is_sited = True
        if not site & UNORDERED:
            return 0
        if self.multisets is None:
            self.multisets, self.items = Multisets(self.numbering), []
        cdef list free = self.multisets.open(&self.stack, self.probe_depth > 0)
        self.scope.level_of(&self.stack, frame).total = self.text.size
        self.items.append([])
        if free and not self.stable:  # Otherwise the first is refused where it stands.
            frame = push_free(&self.stack, sorted(free, key=id))
            frame.state = self.text.size
        return 0

    cdef int cut_item(self, Level* level, Frame* frame) except -1:
        """Move the encoding of an unordered item out of the text."""
        self.multisets.advance(level)
        if frame.index and <uint64_t>self.text.size > level.total:
            self.items[len(self.items) - 1].append(tail(&self.text, level.total))
        self.text.size = level.total
        return 0

    cdef int close_in_scope(self, Frame* frame) except -1:
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef uint64_t key
        if level != NULL:
            if level.site & UNORDERED:
                self.cut_item(level, frame)
                self.multisets.close(level)
                self.last_items = self.items.pop()
                write_bytes(&self.text, b"".join(sorted(self.last_items)))
            if level.local_count:
                self.write_locals(level)
                scope.memo.charge_unsettled(frame, self.steps)
            scope.leave(level, frame)
            if level.is_sited:
                shorten(&self.text, frame.state)
                (frame - 1).traits |= frame.traits
                if level.local != NULL:
                    self.close_local(frame, <Local>level.local)
                pop(&self.stack)
                return 0
        if scope.memo.is_watching(&self.stack, frame):
            key = scope.memo.unwatch(
                scope, frame.value, self.steps - frame.steps, WORTH_REMEMBERING, self.paired_levels()
            )
            frame.shared = False
            if key and not frame.traits & UNSETTLED:
                shorten(&self.text, frame.state)
                self.keep(frame.value, frame.state, frame.traits, key)
                self.steps = frame.steps
        return self.close(frame)

    cdef bint reuse_in_scope(self, Frame* parent, PyObject* child) except -1:
        cdef Scope scope = self.scope
        cdef uint64_t key = scope.memo.key(scope, child, self.paired_levels())
        if key and self.reuse_memoised(parent, child, key):
            self.steps += len(scope.memo.reuse(scope, child))
            return True
        scope.memo.watch(scope, &self.stack, child)
        return False

    cdef inline int visit(
        self, Context context, Frame* parent, PyObject* child, Plan* plan, uint8_t mode, bint shared,
        uint8_t site,
    ) except -1:
        cdef Py_ssize_t number = 0
        cdef bint free = plan.kind == VAR and mode == USE
        if plan.kind >= DAG:
            number = self.numbering.find(child, plan)
            if number >= 0:
                return self.write_reference(parent, number)
            if free and self.stable:  # In a probe too, or its address would decide an order.
                raise unstable_variable(child)
            number = self.numbering.add(child, plan)
        elif Context is InScope and shared and self.scope.count:
            if self.reuse_in_scope(parent, child):
                return 0
        elif shared and self.reuse_memoised(parent, child, 0):
            return 0
        if Context is NoScope:
            if self.can_recurse(plan, mode) and recursion_room(&self.stack) and not self.is_loose():
                return self.start_fast_path(parent + 1, child, plan, mode, shared, number)
        cdef Frame* frame = push(&self.stack, child, plan, mode, self.skip)
        frame.shared = shared
        frame.number = <uint32_t>number
        frame.steps = self.steps
        frame.state = self.text.size
        if free:
            write_counted(&self.text, c"@", place_of(child, plan) if self.is_loose() else <uintptr_t>child)
        self.write_head(context, frame)
        if frame.plan.scoped:
            self.scope = scope_of(self.numbering, self.skip)
            self.scope.enter(&self.stack, frame, site)
        return 0

    cdef inline bint can_recurse(self, Plan* plan, uint8_t mode) noexcept:
        """Whether a new value is a plain node whose class has its number, and is no free variable."""
        return plan.fast_path and plan.encoder == self.serial and not (plan.kind == VAR and mode == USE)

    cdef inline int start_fast_path(
        self, Frame* frame, PyObject* node, Plan* plan, uint8_t mode, bint shared, Py_ssize_t number
    ) except -1:
        cdef uint64_t start = self.text.size, steps = self.steps
        cdef Py_ssize_t room = recursion_room(&self.stack) - 1
        cdef bint done = self.recurse(frame, room, node, plan, mode_inside(plan, mode))
        frame.state, frame.steps, frame.shared, frame.number = start, steps, shared, <uint32_t>number
        frame.traits = 0
        return self.finish(frame, node, plan) if done else 0

    cdef bint recurse(
        self, Frame* frame, Py_ssize_t room, PyObject* node, Plan* plan, uint8_t mode
    ) except -1:
        """Encode a node by recursion.

        False if a child, or a digest, needs the main loop. The stack then has the frames down to that place.
        """
        cdef Py_ssize_t index, number, start = self.text.size
        cdef PyObject* child
        cdef Plan* inner
        cdef uint8_t inner_mode
        cdef bint done, deepest = True
        self.steps += plan.count
        prefetch_successors(node)
        write_opening(&self.text, plan.number, plan.count)
        for index in range(plan.count):
            child = slot_at(node, plan.offsets[index])[0]
            inner = NULL if child == NULL else known_plan(child)
            if inner == NULL:
                break
            if inner.shape != NODE:
                if write_plain_atom(&self.text, child, inner.shape):
                    continue
                break
            if inner.kind >= DAG:
                number = self.numbering.find(child, inner)
                if number >= 0:
                    write_counted(&self.text, c"#", number)
                    continue
            inner_mode = max(mode, plan.modes[index])
            if room == 0 or not self.can_recurse(inner, inner_mode):
                break
            if inner.kind < DAG and Py_REFCNT(child) == 1:
                done = self.recurse(frame + 1, room - 1, child, inner, inner_mode)
            elif inner.kind >= DAG and self.numbering.has_room_for_node():
                done = self.define(frame + 1, room - 1, child, inner, inner_mode)
            else:
                break
            if not done:
                index += 1
                deepest = False
                break
        else:
            if self.text.size - start <= INLINE_LIMIT:
                return True
            index = plan.count
        surface(frame, node, plan, mode, index)
        frame.state, frame.steps = start, self.steps
        if deepest:
            self.stack.top = frame
        return False

    cdef inline bint define(
        self, Frame* frame, Py_ssize_t room, PyObject* node, Plan* plan, uint8_t mode
    ) except -1:
        """Number a variable or dag node, and recurse into it."""
        cdef Py_ssize_t number = self.numbering.add_node(node)
        cdef uint64_t start = self.text.size, steps = self.steps
        cdef bint done = self.recurse(frame, room, node, plan, mode_inside(plan, mode))
        frame.state, frame.steps, frame.number = start, steps, <uint32_t>number
        if done:
            self.write_definition(frame)
        return done

    cdef inline int write_head(self, Context context, Frame* frame) except -1:
        if self.is_loose():
            write_tag(&self.text, c"{")
            write_bytes(&self.text, class_token(<Layout>frame.plan.layout, type(<object>frame.value)))
        elif Context is InScope and (self.exact or self.scope.multisets):
            write_bytes(&self.text, self.token(<Layout>frame.plan.layout, type(<object>frame.value)))
        else:
            if frame.plan.encoder != self.serial:
                self.number_class(<Layout>frame.plan.layout, type(<object>frame.value))
            write_counted(&self.text, c"(", frame.plan.number)
        if frame.access != SORTING:
            write_number(&self.text, frame.count)
        return 0

    cdef bytes token(self, Layout layout, object cls):
        if self.tokens is None:
            self.tokens = {}
        token = self.tokens.get(layout)
        if token is not None:
            return token
        if self.exact:
            token = self.tokens.setdefault((layout.root(), layout.description), b"[%d]" % len(self.tokens))
        else:
            self.check_lasting(layout, cls)
            token = b"{" + blake3(layout.description).digest()
        self.tokens[layout] = token
        return token

    cdef inline int close(self, Frame* frame) except -1:
        shorten(&self.text, frame.state)
        self.finish(frame, frame.value, frame.plan)
        pop(&self.stack)
        return 0

    cdef inline int finish(self, Frame* frame, PyObject* value, Plan* plan) except -1:
        if plan.kind >= DAG:
            return self.write_definition(frame)
        (frame - 1).traits |= frame.traits
        if frame.shared and self.steps - frame.steps >= WORTH_REMEMBERING and not frame.traits & UNSETTLED:
            self.keep(value, frame.state, frame.traits, 0)
            self.steps = frame.steps
        return 0

    cdef inline int write_definition(self, Frame* frame) except -1:
        """Move the encoding of a variable or dag node to the records, and leave its number."""
        cdef Py_ssize_t start = frame.state
        write_counted(&self.records, c"D", frame.number)
        write(&self.records, self.text.data + start, self.text.size - start)
        self.text.size, self.steps = start, frame.steps
        return self.write_reference(frame - 1, frame.number)

    cdef inline bint is_loose(self) noexcept:
        return self.loose or self.probe_depth > 0

    cdef inline int write_reference(self, Frame* parent, Py_ssize_t number) except -1:
        if self.probe_depth and number >= self.settled:
            parent.traits |= TENTATIVE
        return write_counted(&self.text, c"#", number)

    cdef int check_lasting(self, Layout layout, object cls) except -1:
        if not (layout.named or is_in_its_module(cls) or found_by_name(cls)):
            pop(&self.stack)
            raise unstable_class(cls)
        return 0

    cdef int number_class(self, Layout layout, object cls) except -1:
        self.check_lasting(layout, cls)
        number = self.classes.get(layout.description)
        if number is None:
            number = self.classes[layout.description] = len(self.classes)
            write_sized(&self.records, c"C", layout.description, len(layout.description))
        layout.plan.number = number
        layout.plan.encoder = self.serial
        return 0

    cdef inline uintptr_t tag(self, uint64_t probe, uint64_t key) except? 0xFF:
        """The tag of an encoding that is made here. `probe` serves inside one, and `key` is ScopedMemo's."""
        if self.probe_depth == 0:
            probe = IN_MULTISET if self.scope is not None and self.scope.multisets else OUTSIDE_PROBES
        return self.scope.memo.tag(key, probe) if key else probe

    cdef int keep(self, PyObject* value, Py_ssize_t start, uint8_t traits, uint64_t key) except -1:
        cdef uintptr_t tag = self.tag(self.probe if traits & TENTATIVE else IN_ANY_PROBE, key)
        cdef Py_ssize_t at = self.encodings.size
        write(&self.encodings, self.text.data + start, self.text.size - start)
        cdef Entry* entry = table_put(&self.memo, value, tag)
        entry.value = at
        entry.size = <uint32_t>(self.encodings.size - at)
        entry.traits = traits
        return 0

    cdef inline int reuse_memoised(self, Frame* parent, PyObject* value, uint64_t key) except -1:
        cdef Entry* entry = table_find(&self.memo, value, self.tag(IN_ANY_PROBE, key))
        if entry == NULL and self.probe_depth:
            entry = table_find(&self.memo, value, self.tag(self.probe, key))
        if entry == NULL:
            return False
        write(&self.text, self.encodings.data + entry.value, entry.size)
        parent.traits |= entry.traits
        return True

    cdef object write_rare_atom(self, object atom, uint8_t shape):
        cdef Py_ssize_t start = self.text.size
        if shape == KEY:
            return self.write_key(atom)
        if self.reuse_memoised(self.stack.top, <PyObject*>atom, 0):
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
        self.keep(<PyObject*>atom, start, 0, 0)

    cdef int write_identity(self, object value) except -1:
        from isomorph.structure.classes.registry import declared_layout, lasting_name

        if self.exact and not self.is_loose():
            return write_counted(&self.text, c"&", <uintptr_t><PyObject*>value)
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
        raise StructureError(
            f"the function {qualified_name(value)} has no identity outside this process; "
            "take a snapshot of it with isomorph.Code"
        )

    cdef object write_key(self, object key):
        cdef bint loose = self.is_loose()
        cdef bint exact = self.exact and not loose
        cdef list known = self.key_digests.get((id(key), loose, exact))
        cdef Encoder inner
        if known is None:
            inner = new_encoder(Numbering(), key.skip_tensor_content, self.key_digests)
            inner.start(key.key, key.map_free_vars)
            inner.loose, inner.stable = loose, self.stable
            if exact:
                inner.make_exact(self.tokens)
            inner.result = self.key_digests[id(key), loose, exact] = [key, None]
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
            numbered = self.probes.pop()[1]
            if self.scope is not None and len(self.scope.numbered) > numbered:
                order.unsettled |= len(take_back_locals(self.scope, numbered)) > 0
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
        if self.probes is None:
            self.probes = []
        if self.scope is None:
            self.probes.append((0, 0, 0))
        else:
            self.probes.append((self.scope.level_count, len(self.scope.numbered), self.scope.layer()))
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
        self.scope = self.numbering.scope
        self.stack.top.shared = False
        try:
            self.run_to_end()
        except StructureError as error:
            error._at(None)  # Only that walk knows the way to the container.
            raise
        return 0

    cdef int make_exact(self, dict tokens) except -1:
        self.exact, self.tokens, self.scope = True, tokens, scope_of(self.numbering, self.skip)
        return 0

    cdef list encode_items(self, Stack* side, object items, uint8_t mode, uint8_t site):
        """The encodings of the items of an unordered field, which a comparison has just read from `side`.

        `records` is left with what they define.
        """
        stack_start(&self.stack, (items,), mode)
        self.stack.outer, self.stack.outer_depth = side, side.top + 1 - side.frames
        self.stack.top.index = 1
        self.text.size = self.records.size = 0
        self.paired = self.scope.level_count
        try:
            self.enter(<PyObject*>items, plan_of(<PyObject*>items), mode, site, True)
            self.run_to_end()
        except StructureError as error:
            locate(&self.stack, error)
            raise
        return self.last_items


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


cdef bint is_in_its_module(object cls) except -1:
    """The usual case of `found_by_name`, with no Python code, which is slow beside a small fingerprint."""
    name = getattr(cls, "__module__", None)
    module = sys.modules.get(name) if type(name) is str else None
    return type(module) is ModuleType and (<dict>module.__dict__).get(cls.__qualname__) is cls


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
