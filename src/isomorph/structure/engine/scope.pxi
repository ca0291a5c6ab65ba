# The binding rule, which docs/reference/scopes.md states. Every walk that tells bound from free asks a Scope.
#
# A *symbol* is a variable or a name. A *binder* is a place in a pattern where a symbol stands, and its
# *owner* is the node whose field is that pattern. A binder's *slot* is its position among the owner's
# binders, or that of the one which it repeats. A *binding* is a binder that is visible where the walk stands.

cdef enum:
    LARGEST_SPARE = 1 << 19  # In items of all its arrays, which then take about 11 MB.
    NO_BINDING = -1
    ASK_AGAIN = -2

# A method that takes a Context is compiled once for each, so that a walk with no scope pays nothing for them.
cdef enum NoScope:
    NO_SCOPE

cdef enum InScope:
    IN_SCOPE

ctypedef fused Context:
    NoScope
    InScope

cdef struct Symbol:
    int32_t innermost  # Its binding, if it has one.
    int32_t latest  # Its last binder. It may be stale, as in a sparse set.
    bint mentioned  # Some dag node or unscoped variable uses it.
    bint is_in_variable  # An unscoped variable does.

cdef struct Binder:
    uint32_t symbol
    uint32_t owner  # The index of a level.
    uint32_t slot
    int32_t earlier  # The symbol's previous binder in this pattern.
    uint64_t group  # Two binders of a symbol in one group are one variable.

cdef struct Binding:
    uint32_t symbol
    int32_t shadowed
    uint64_t position  # Its owner's level, and below that its slot. Two walks that go in step compare these.
    uint64_t serial  # 0 until `Scope.serial_of` is asked.

# What the scope keeps for an open value that has a site, or fields with one.
cdef struct Level:
    Stack* stack  # Probes and scans bring stacks of their own.
    Py_ssize_t depth
    Py_ssize_t bindings, binders, extents  # How many there were before it.
    Py_ssize_t cursor  # An owner's next binder; in a sequence, the first that is not yet visible.
    Py_ssize_t end  # Of an owner's binders.
    Py_ssize_t size
    int64_t height  # Negative until it is needed.
    uint64_t total  # For the walk's use, in an unordered field or an owner.
    uint64_t serial  # 0 until `Scope.identity` is asked.
    uint64_t definitions  # The hash of the fields of an owner's locals.
    PyObject* local  # If it is one. `Scope.locals` owns it.
    uint32_t local_count
    # Heights do not reach into dag nodes, so they tell apart only the owners of one layer. The fields of a
    # local are one layer above its home. An owner's layer is the even one at or next above its place.
    uint32_t layer
    uint32_t outer  # The owner of the pattern in which it stands.
    uint8_t site
    uint8_t settling
    bint is_sited  # It is a binder or INSIDE, as the walk notes.

# What a set of symbols resolves to.
cdef struct Meaning:
    uint64_t key  # 0 if none is bound. For one set, it is the same exactly where all have the same binders.
    Py_ssize_t symbol  # One whose binder has the innermost owner.

cdef struct Extent:
    Py_ssize_t start, end

# The arrays of a scope that has ended. Fresh pages for them would cost a walk half its time again.
cdef struct Spare:
    Symbol* symbols
    Binder* binders
    Binding* bindings
    Py_ssize_t symbol_room, binder_room, binding_room

cdef Spare spares[2]
cdef int spare_count = 0


@cython.final
@cython.no_gc
@cython.internal
cdef class Scope:
    """The bindings that are visible where a walk stands.

    A walk calls `enter` on each frame that has a site or a scoped plan, and `leave` when it ends. Before it
    reads a child it calls `advance`, which gives the child's site, and then `meet` says what the child is.
    """

    cdef Numbering numbers  # Of the symbols.
    cdef dict names  # One object for each spelling.
    cdef dict readings  # By address, the layout and fields of each record in a pattern; and the record.
    cdef Symbol* symbols
    cdef Binder* binders
    cdef Binding* bindings
    cdef Level* levels
    cdef Extent* extents  # For each field of the open nodes, the binders that it makes visible.
    cdef Py_ssize_t count, binder_count, level_count, extent_count
    cdef Py_ssize_t symbol_room, binder_room, binding_room, level_room, extent_room
    cdef Stack patterns
    cdef uint32_t owner  # Of the pattern in which the next child stands.
    cdef Py_ssize_t found  # What `meet` has found: the index of a binding, or of a binder.
    cdef Heights heights
    cdef ScopedMemo memo
    cdef Mentions mentions
    cdef Meaning meaning  # Of the dag node that `use` was given last.
    cdef Local local  # What `meet` has found.
    cdef list locals, numbered
    cdef Table places  # Of each local in `locals`, by key. Under 0, the level where its object last was.
    cdef Py_ssize_t suspects  # How many symbols are both bound and `mentioned`.
    cdef Py_ssize_t multisets, settled  # The open unordered fields, and those with nothing to number.
    cdef bint skip
    cdef bint trusting  # It does not refuse an unscoped variable that uses a binding.

    def __cinit__(self, bint skip):
        global spare_count
        cdef Spare* spare
        self.numbers, self.memo = Numbering.__new__(Numbering), ScopedMemo.__new__(ScopedMemo)
        self.names, self.readings, self.locals, self.numbered, self.skip = {}, {}, [], [], skip
        share_readings(&self.patterns, self.readings)
        if spare_count:
            spare_count -= 1
            spare = &spares[spare_count]
            self.symbols, self.symbol_room = spare.symbols, spare.symbol_room
            self.binders, self.binder_room = spare.binders, spare.binder_room
            self.bindings, self.binding_room = spare.bindings, spare.binding_room

    def __dealloc__(self):
        global spare_count
        stack_release(&self.patterns)
        table_release(&self.places)
        if spare_count < 2 and self.symbol_room + self.binder_room + self.binding_room <= LARGEST_SPARE:
            spares[spare_count] = Spare(
                self.symbols, self.binders, self.bindings,
                self.symbol_room, self.binder_room, self.binding_room,
            )
            spare_count += 1
        else:
            PyMem_Free(self.symbols)
            PyMem_Free(self.binders)
            PyMem_Free(self.bindings)
        PyMem_Free(self.levels)
        PyMem_Free(self.extents)

    cdef inline Level* level_of(self, Stack* stack, Frame* frame) noexcept:
        if self.level_count == 0:
            return NULL
        cdef Level* level = &self.levels[self.level_count - 1]
        return level if level.stack == stack and stack.frames + level.depth == frame else NULL

    cdef Level* enter(self, Stack* stack, Frame* frame, uint8_t site) except NULL:
        """Begin a frame's value, which stands in `site`. No frame above it has a level."""
        make_room(<void**>&self.levels, &self.level_room, self.level_count + 1, sizeof(Level))
        cdef Level* level = &self.levels[self.level_count]
        cdef uint32_t layer = self.layer()
        share_readings(stack, self.readings)
        level.layer = layer + (layer & frame.plan.owns)
        level.serial, level.definitions, level.local, level.local_count = 0, 0, NULL, 0
        self.level_count += 1
        level.stack, level.depth, level.site, level.outer = stack, frame - stack.frames, site, self.owner
        level.bindings, level.binders, level.extents = self.count, self.binder_count, self.extent_count
        level.cursor = level.end = self.binder_count
        level.size = frame.count
        level.height, level.is_sited = -1, False
        if site & SEQUENTIAL:
            level.cursor = self.levels[level.outer].cursor
        elif frame.plan.has_scopes:
            self.collect_patterns(level, frame)
        return level

    cdef inline uint32_t layer(self) noexcept:
        return self.levels[self.level_count - 1].layer if self.level_count else 0

    cdef int collect_patterns(self, Level* level, Frame* frame) except -1:
        """List a node's binders before any field is walked: a field may see those of a later one."""
        cdef Plan* plan = frame.plan
        cdef Py_ssize_t index, start, handed = 0
        cdef uint8_t site
        cdef Extent* extent
        cdef bint is_collected = plan.hands_up and plan.kind != VAR and level.site & PATTERN
        if plan.link_count < 0:
            raise StructureError((<Layout>plan.layout).fault)
        make_room(<void**>&self.extents, &self.extent_room, self.extent_count + plan.count, sizeof(Extent))
        self.extent_count += plan.count
        if is_collected:
            handed = self.levels[level.outer].cursor
        for index in range(plan.count):
            site = site_of_child(plan, index, level.site)
            start = self.binder_count
            if site & PATTERN and (plan.names_outer or not site & OUTER):
                self.collect(level, frame, index, site)
            extent = &self.extents[level.extents + index]
            extent.start, extent.end = start, self.binder_count
            if site & OUTER:  # The owner above has listed these, so they were collected only to be counted.
                extent.start, extent.end = handed, handed + self.binder_count - start
                handed, self.binder_count = extent.end, start
                if handed > self.levels[level.outer].end:
                    raise unsteady_pattern()
        frame.index = 0
        level.end = self.binder_count
        return 0

    cdef int collect(self, Level* level, Frame* owner, Py_ssize_t index, uint8_t site) except -1:
        """Append the binders of one field. A frame's `number` is its site, `state` its group, and `steps` the
        first binder of that group."""
        cdef Stack* stack = &self.patterns
        cdef Frame* frame
        cdef Plan* plan
        cdef uint8_t mode
        cdef int event
        cdef Py_ssize_t size = 0, start = self.binder_count
        cdef uint64_t group = new_serial()
        owner.index = index
        value = <object>next_child(owner, &mode)
        plan = plan_of(<PyObject*>value)
        if plan.kind == VAR and not site & SEQUENTIAL:
            return self.add_binder(level, value, plan, group, start)
        stack_start(stack, (value,), USE)
        stack.outer, stack.outer_depth = level.stack, level.depth + 1
        frame = stack.top
        frame.number, frame.state, frame.steps = 0, group, start
        try:
            while frame != stack.frames or frame.index == 0:
                if frame.plan.shape == TUPLE and frame != stack.frames:
                    self.add_declared(level, frame)
                if frame.index == frame.count:
                    pop(stack)
                    frame -= 1
                    continue
                if frame != stack.frames:
                    site = site_of_child(frame.plan, frame.index, frame.number)
                if not site & PATTERN or (frame != stack.frames and frame.plan.scoped and not site & OUTER):
                    frame.index += 1
                    continue
                tick(stack)
                value = <object>next_child(frame, &mode)
                plan = plan_of(<PyObject*>value)
                _layout = <object>plan.layout
                group, start = frame.state, frame.steps
                if frame.number & SEQUENTIAL:
                    group, start = new_serial(), self.binder_count
                event = classify(<PyObject*>value, plan, site, self.readings)
                if event == BINDER:
                    if frame.number & SEQUENTIAL:
                        raise StructureError(
                            "a bare variable or name in a sequential field could be a use or a binder; "
                            "wrap it in a declaration or a statement"
                        )
                    self.add_binder(level, value, plan, group, start)
                elif event == INSIDE:
                    frame = push(stack, <PyObject*>value, plan, USE, False)
                    frame.number, frame.state, frame.steps, frame.shared = site, group, start, True
                    size += frame.count
                    if size > LARGEST_FIELD:
                        raise too_large()
                    self.expect_binders(frame.count)
                elif plan.shape == NODE or plan.shape == RECORD:
                    check_non_binder(stack, owner, value, <Layout>plan.layout)
        except StructureError as error:
            locate(stack, error)
            raise
        stack_unwind(stack)
        return 0

    cdef inline int expect_binders(self, Py_ssize_t count) except -1:
        """Grow the arrays once for a long pattern, since each time copies them."""
        make_room(<void**>&self.binders, &self.binder_room, self.binder_count + count, sizeof(Binder))
        make_room(<void**>&self.bindings, &self.binding_room, self.count + count, sizeof(Binding))
        return make_room(<void**>&self.symbols, &self.symbol_room, self.numbers.count + count, sizeof(Symbol))

    cdef int add_declared(self, Level* level, Frame* frame) except -1:
        """A short cut through the leading items of a tuple that each declare one variable, as most do."""
        cdef PyObject* part
        cdef Plan* plan
        cdef uint64_t group = frame.state
        cdef Py_ssize_t start = frame.steps
        while frame.index < frame.count:
            part = PyTuple_GET_ITEM(frame.source, frame.index)
            if frame.index + 16 < frame.count:
                prefetch(PyTuple_GET_ITEM(frame.source, frame.index + 16))
            plan = known_plan(part)
            if plan == NULL or plan.declares < 0:
                break
            part = slot_at(part, plan.offsets[plan.declares])[0]
            plan = NULL if part == NULL else known_plan(part)
            if plan == NULL or plan.kind != VAR:
                break
            if frame.number & SEQUENTIAL:
                group, start = new_serial(), self.binder_count
            self.add_binder(level, <object>part, plan, group, start)
            frame.index += 1
        return 0

    cdef inline int add_binder(
        self, Level* level, object value, Plan* plan, uint64_t group, Py_ssize_t start
    ) except -1:
        cdef Py_ssize_t number = self.symbol(value, plan), at = self.binder_count
        cdef Py_ssize_t earlier = self.symbols[number].latest
        make_room(<void**>&self.binders, &self.binder_room, at + 1, sizeof(Binder))
        if not level.binders <= earlier < at or self.binders[earlier].symbol != number:
            earlier = -1
        cdef Binder* binder = &self.binders[at]
        binder.symbol, binder.owner, binder.slot = number, level - self.levels, at - level.binders
        binder.earlier, binder.group = earlier, group
        while earlier >= start and self.binders[earlier].group != group:
            earlier = self.binders[earlier].earlier
        if earlier >= start:
            binder.slot = self.binders[earlier].slot
        self.symbols[number].latest = at
        self.binder_count += 1
        return 0

    cdef inline Py_ssize_t symbol(self, object value, Plan* plan) except -1:
        """The number of a symbol, which is given one if it has none."""
        cdef PyObject* member = <PyObject*>value
        if plan.shape == STR:
            value = self.names.setdefault(value, value)
            member = <PyObject*>value
        cdef Py_ssize_t number = self.numbers.find(member, plan)
        if number < 0:
            make_room(<void**>&self.symbols, &self.symbol_room, self.numbers.count + 1, sizeof(Symbol))
            number = self.numbers.add(member, plan)
            self.symbols[number] = Symbol(NO_BINDING, -1, False, False)
        return number

    cdef inline int advance(self, Level* level, Frame* frame) except -1:
        """Make visible what the frame's next child sees, and give its site. A repeated call does no harm."""
        cdef Plan* plan = frame.plan
        cdef uint8_t site = site_of_child(plan, frame.index, level.site)
        cdef Py_ssize_t i
        cdef Extent* extent
        self.owner = level - self.levels if plan.scoped and not site & OUTER else level.outer
        if level.site & SEQUENTIAL:
            self.show(level.cursor, self.levels[level.outer].cursor)
            level.cursor = self.levels[level.outer].cursor
        elif plan.link_count > 0:
            self.hide(level.bindings)
            for i in range(plan.link_count):  # In the order of the patterns: a later one is the inner.
                if plan.links[i].field == frame.index:
                    extent = &self.extents[level.extents + plan.links[i].pattern]
                    self.show(extent.start, extent.end)
        return site

    cdef inline int show(self, Py_ssize_t start, Py_ssize_t end) except -1:
        cdef Py_ssize_t at
        cdef Binder* binder
        cdef Binding* binding
        cdef Symbol* symbol
        make_room(<void**>&self.bindings, &self.binding_room, self.count + end - start, sizeof(Binding))
        for at in range(start, end):
            binder = &self.binders[at]
            symbol = &self.symbols[binder.symbol]
            binding = &self.bindings[self.count]
            binding.symbol, binding.shadowed = binder.symbol, symbol.innermost
            binding.position, binding.serial = <uint64_t>binder.owner << 32 | binder.slot, 0
            if symbol.mentioned:
                self.suspects += symbol.innermost < 0
                self.mentions.touch(binder.symbol, symbol.is_in_variable)
            symbol.innermost = self.count
            self.count += 1
        return 0

    cdef inline void hide(self, Py_ssize_t count) noexcept:
        cdef Symbol* symbol
        while self.count > count:
            self.count -= 1
            symbol = &self.symbols[self.bindings[self.count].symbol]
            symbol.innermost = self.bindings[self.count].shadowed
            if symbol.mentioned:
                self.suspects -= symbol.innermost < 0
                self.mentions.touch(self.bindings[self.count].symbol, False)

    cdef inline int meet(self, object value, Plan* plan, uint8_t site) except -1:
        """The event for the child that was read last. The caller owns its layout."""
        cdef int event = self.place(value, plan, site)
        if event != BINDER and self.count and (event == FREE_NAME or plan.kind >= DAG):
            self.found = self.use(value, plan)
            if self.found >= 0 and plan.kind == DAG:
                self.local = local_of(self, <PyObject*>value)
            if self.found >= 0:
                return LOCAL if plan.kind == DAG else BOUND
        return event

    cdef inline int place(self, object value, Plan* plan, uint8_t site) except -1:
        """As `meet`, if no use is bound."""
        cdef int event = classify(<PyObject*>value, plan, site, self.readings) if site else ORDINARY
        cdef Level* owner
        if event == BINDER:
            owner = &self.levels[self.owner]
            self.found = owner.cursor
            if owner.cursor == owner.end or self.binders[owner.cursor].symbol != self.symbol(value, plan):
                raise unsteady_pattern()
            owner.cursor += 1
        return event

    cdef Py_ssize_t use(self, object value, Plan* plan) except -2:
        """As `resolve`, for a symbol or dag node that the walk has come to."""
        cdef Py_ssize_t at = self.resolve(value, plan)
        if self.memo.is_listing:
            self.memo.note(value, at)
        return at

    cdef inline Py_ssize_t resolve(self, object value, Plan* plan) except -2:
        """The binding of a symbol, one of those of a local's home, or NO_BINDING."""
        cdef Py_ssize_t at = self.find(value, plan)
        if at >= 0 or plan.kind < DAG or holds_only_atoms(<PyObject*>value, plan):
            return at
        if plan.kind == VAR and self.trusting:
            return at
        if self.mentions is None:
            self.mentions = Mentions.__new__(Mentions)
        self.meaning = self.mentions.meaning(self, value, plan)
        return self.symbols[self.meaning.symbol].innermost if self.meaning.key else NO_BINDING

    cdef inline Py_ssize_t home_of(self, Meaning meaning) noexcept:
        return self.position(self.symbols[meaning.symbol].innermost) >> 32

    cdef uint64_t identity(self, Py_ssize_t at) except 0:
        """A number for a binding's binder in this occurrence of its owner, however often it is shown."""
        cdef Level* owner = &self.levels[self.position(at) >> 32]
        if owner.serial == 0:
            owner.serial = new_serial()
        return self.memo.tag(owner.serial, <uint32_t>self.position(at))

    cdef inline Py_ssize_t find(self, object value, Plan* plan) except -2:
        if plan.shape == STR:
            value = self.names.get(value)
        return self.binding_of(<PyObject*>value, plan)

    cdef inline Py_ssize_t binding_of(self, PyObject* member, Plan* plan) noexcept:
        cdef Py_ssize_t number = self.numbers.find(member, plan)
        return NO_BINDING if number < 0 else self.symbols[number].innermost

    cdef inline Py_ssize_t glance(self, PyObject* member, Plan* plan) noexcept:
        """As `use`, for the fast path. ASK_AGAIN if it takes the main loop."""
        if self.memo.is_listing:
            return ASK_AGAIN
        cdef Py_ssize_t at = self.binding_of(member, plan)
        return at if at >= 0 or self.count == 0 or holds_only_atoms(member, plan) else ASK_AGAIN

    cdef inline Py_ssize_t glance_at_binder(self, PyObject* member, Plan* plan) noexcept:
        """The slot of a declaration's binder on the fast path, or ASK_AGAIN. See `pass_binder`."""
        cdef Level* owner = &self.levels[self.owner]
        if owner.cursor == owner.end or not plan.fast_path:
            return ASK_AGAIN
        cdef Binder* binder = &self.binders[owner.cursor]
        return binder.slot if self.numbers.members[binder.symbol] == member else ASK_AGAIN

    cdef inline void pass_binder(self) noexcept:
        self.levels[self.owner].cursor += 1

    cdef inline int leave(self, Level* level, Frame* frame) except -1:
        if frame.plan.scoped:
            if level.cursor != level.end:
                raise unsteady_pattern()
        elif level.site & NAME and level != self.levels:
            (level - 1).size += level.size
            if level.size > LARGEST_FIELD:
                raise too_large()
        self.unwind(level)
        return 0

    cdef inline void unwind(self, Level* level) noexcept:
        self.hide(level.bindings)
        self.binder_count, self.extent_count = level.binders, level.extents
        self.level_count = level - self.levels

    cdef void retreat(self, Stack* stack, Frame* frame) noexcept:
        """Go back to a frame that has no level, after a walk has stopped above it."""
        while self.level_count and stack.frames + self.levels[self.level_count - 1].depth > frame:
            self.unwind(&self.levels[self.level_count - 1])

    cdef inline uint64_t serial_of(self, Py_ssize_t at) noexcept:
        """A number that stands for a binding together with all those outside it."""
        if self.bindings[at].serial == 0:
            self.bindings[at].serial = new_serial()
        return self.bindings[at].serial

    cdef inline uint64_t position(self, Py_ssize_t at) noexcept:
        return self.bindings[at].position

    cdef inline uint64_t whole(self) except 0:
        """A number for all that is visible, and for how it is spelled."""
        cdef uint64_t serial = self.serial_of(self.count - 1)
        return self.memo.tag(serial, self.layer()) if self.layer() else serial

    cdef inline uint64_t label(self, uint64_t position) noexcept:
        """The owner's height, which must have been measured, and below that the slot."""
        return <uint64_t>self.levels[position >> 32].height << 32 | <uint32_t>position

    cdef inline uint32_t distance(self, uint64_t position) noexcept:
        """How many layers the walk stands above the owner."""
        return self.layer() - self.levels[position >> 32].layer

    cdef int measure(self, Level* level) except -1:
        if level.height < 0:
            if self.heights is None:
                self.heights = Heights.__new__(Heights, self.skip)
            level.height = self.heights.of(level)
        return 0

    cdef int spell(self, uint64_t position, Py_ssize_t paired, uint64_t* words) except -1:
        """Two words: a position itself if it is in the first `paired` levels, else its label and distance."""
        if <Py_ssize_t>(position >> 32) < paired:
            words[0], words[1] = position | 1ULL << 63, 0
        else:
            self.measure(&self.levels[position >> 32])
            words[0], words[1] = self.label(position), self.distance(position)
        return 0


cdef Scope scope_of(Numbering numbering, bint skip):
    """The one scope of all the walks that share a numbering. It is made when the first needs it."""
    if numbering.scope is None:
        numbering.scope = Scope.__new__(Scope, skip)
    return numbering.scope
