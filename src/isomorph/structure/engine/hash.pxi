# The 64-bit hash. A variable or dag node hashes as its number wherever it stands, and its fields are
# hashed once, into a separate word. So the hash of a subtree is right at each later occurrence.

cdef enum:
    REFERENCE_SEED = 0x2545F491
    BOUND_SEED = 0x4F6CDD1D
    BINDER_SEED = 0x3C6EF372
    LOCAL_SEED = 0x510E527F


class WrongGuess(Exception):
    """The hash must start again and measure heights: there is an owner in an owner, or one is asked for."""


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
    variables and dag nodes. A node with no traits keeps its hash for later walks, and so does a closed owner.
    The hashes of other shared subtrees are in `memo`, for this walk only.
    """

    cdef Stack stack
    cdef Numbering numbering
    cdef Encoder prober
    cdef Table memo
    cdef uint64_t definitions, steps
    cdef bint skip
    cdef list met  # If wanted: each new variable with whether it is bound, each free name and StructuralKey.
    cdef list binders  # With `met`: the symbol of each binder that it has walked.
    cdef Scope scope
    cdef Multisets multisets
    cdef bint is_scanner, saw_binding_mode  # See Multisets.
    # Measuring takes a walk of its own, so each owner is taken to be 1 high until that is seen to be wrong.
    cdef bint guesses
    cdef Py_ssize_t guessed  # The count of levels up to the open owner whose height is a guess, or 0.
    # The lowest binding that the innermost open owner has used, or else its own first. If it is lower than
    # that, the owner is not closed. An owner's level has the value for the owner around it, in `total`.
    cdef uint32_t outermost
    cdef uint8_t options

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
                if self.scope is None:
                    self.finish(frame, frame.value, frame.plan, frame.count)
                else:
                    self.finish_in_scope(frame, frame.value, frame.plan, frame.count)
                pop(stack)
                frame -= 1
                continue
            tick(stack)
            if self.scope is not None:
                self.step_in_scope(frame)
                frame = stack.top
                continue
            child = next_child(frame, &mode)
            plan = known_plan(child)
            self.steps += 1
            if plan == NULL:
                meet_class(frame, child)
            elif plan.shape >= NODE:
                frame = self.visit(NO_SCOPE, frame, child, plan, mode, Py_REFCNT(child) > frame.owners, 0)
            elif hash_word(child, plan, &word):
                frame.state = mix(frame.state, word)
            else:
                held = <object>child
                self.add_rare_atom(frame, held, plan.shape)

    cdef int step_in_scope(self, Frame* frame) except -1:
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef uint8_t mode, site = 0
        cdef uint64_t word
        if level != NULL:
            site = scope.advance(level, frame)
            if level.site & UNORDERED:
                self.add_item(level, frame)
        cdef PyObject* child = next_child(frame, &mode)
        cdef Plan* plan = known_plan(child)
        if plan == NULL:
            return meet_class(frame, child)
        cdef bint shared = Py_REFCNT(child) > frame.owners
        if is_declaration(plan, site) and not (shared or self.is_scanner) and recursion_room(&self.stack):
            return self.declare(frame + 1, child, plan, mode, site)
        held, _layout = <object>child, <object>plan.layout
        cdef int event = scope.meet(held, plan, site)
        self.steps += 1
        self.saw_binding_mode |= mode != USE
        if event == BOUND:
            fold(frame, self.bound(scope.found), OPEN)
        elif event == LOCAL:
            self.visit_local(frame, scope.local, plan, mode)
        elif event == INSIDE:
            self.enter(child, plan, mode, site, shared)
        elif event == BINDER:
            fold(frame, mix(BINDER_SEED, scope.binders[scope.found].slot), OPEN)
            if plan.shape == STR or (plan.fast_path and plan.count == 0):
                fold(frame, plan.seed, 0)
            else:
                self.enter(child, plan, mode, site, True)
        elif plan.shape >= NODE:
            self.visit(IN_SCOPE, frame, child, plan, mode, shared, site)
        elif hash_word(child, plan, &word):
            fold(frame, word, UNSCOPED if event == FREE_NAME else 0)
            if event == FREE_NAME and self.met is not None:
                self.met += held, False
        else:
            self.add_rare_atom(frame, held, plan.shape)
        return 0

    cdef inline int declare(
        self, Frame* frame, PyObject* node, Plan* plan, uint8_t mode, uint8_t site
    ) except -1:
        """Take the fast path into a declaration, which needs a level only if that stops."""
        if self.descend(IN_SCOPE, frame, recursion_room(&self.stack) - 1, node, plan, mode, plan.seed):
            fold(frame - 1, mix(frame.state, plan.count), frame.traits | plan.traits)
        else:
            frame.traits |= plan.traits
            self.scope.enter(&self.stack, frame, site).is_sited = True
        return 0

    cdef inline uint64_t bound(self, Py_ssize_t binding) noexcept:
        self.outermost = min(self.outermost, <uint32_t>binding)
        return self.spelled(BOUND_SEED, self.scope.position(binding))

    cdef inline uint64_t spelled(self, uint64_t seed, uint64_t position) noexcept:
        return mix(seed + self.scope.distance(position), self.scope.label(position))

    cdef int visit_local(self, Frame* parent, Local local, Plan* plan, uint8_t mode) except -1:
        if local.number >= 0:
            fold(parent, self.spelled(LOCAL_SEED, position_of(local)), OPEN | UNSCOPED)
            return 0
        self.enter(local.member, plan, mode, 0, local.is_repeat)
        return define_local(self.scope, local, &self.stack, self.numbering.count)

    cdef int finish_local(self, Frame* frame, Local local, uint64_t result) except -1:
        cdef Level* home = &self.scope.levels[local.home]
        if not self.is_scanner:
            home.definitions = mix(mix(home.definitions, local.number), result)
        (frame - 1).traits |= frame.traits & UNSETTLED
        return self.visit_local(frame - 1, local, frame.plan, USE)

    cdef int enter(self, PyObject* child, Plan* plan, uint8_t mode, uint8_t site, bint shared) except -1:
        """Open a value that is not remembered, because of its site. Its children are, if it is shared."""
        cdef Frame* frame = push(&self.stack, child, plan, mode, self.skip)
        frame.state, frame.steps, frame.shared = frame.plan.seed, self.steps, shared
        if shared:
            frame.owners = 0
        self.enter_scope(site).is_sited = True
        if site & UNORDERED:
            self.open_multiset()
        return 0

    cdef Level* enter_scope(self, uint8_t site) except NULL:
        if self.scope is None:
            self.scope = scope_of(self.numbering, self.skip)
        cdef Level* level = self.scope.enter(&self.stack, self.stack.top, site)
        cdef Frame* frame = self.stack.top
        cdef Py_ssize_t at
        for at in range(level.binders, level.binders if self.binders is None else level.end):
            self.binders.append(<object>self.scope.numbers.members[self.scope.binders[at].symbol])
        if frame.plan.owns:
            level.total, self.outermost = self.outermost, <uint32_t>level.bindings
        if frame.plan.owns and self.guesses:
            self.expect_no_guess()
            level.height, self.guessed = 1, self.scope.level_count
            frame.traits &= ~OWNER  # Until it closes, so that the trait tells of those below.
        elif level.end > level.binders:
            self.scope.measure(level)  # Now, because the fast path cannot.
        return level

    cdef inline int expect_no_guess(self) except -1:
        if self.guessed:
            raise WrongGuess()
        return 0

    cdef int open_multiset(self) except -1:
        self.expect_no_guess()
        if self.multisets is None:
            self.multisets = Multisets(self.numbering)
        cdef list free = self.multisets.open(&self.stack, False)
        if free:
            push_free(&self.stack, sorted(free, key=id) if self.met is None else free).state = 0
        return 0

    cdef inline void add_item(self, Level* level, Frame* frame) noexcept:
        """Add the hash of an unordered item to a sum, in which the order is lost."""
        self.multisets.advance(level)
        if frame.index:
            level.total += frame.state
        frame.state = 0

    cdef int finish_in_scope(self, Frame* frame, PyObject* value, Plan* plan, Py_ssize_t count) except -1:
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef uint64_t key
        if level != NULL:
            if level.site & UNORDERED:
                self.add_item(level, frame)
                self.multisets.close(level)
                frame.state = mix(plan.seed, level.total)
            if self.guessed == scope.level_count:
                if frame.traits & OWNER:  # It was in a subtree that is remembered.
                    raise WrongGuess()
                frame.traits, self.guessed = frame.traits | OWNER, 0
            if level.local_count:
                frame.state = mix(frame.state, level.definitions)
                scope.memo.charge_unsettled(frame, self.steps)
            if plan.owns:
                self.finish_owner(level, frame)
            scope.leave(level, frame)
            if level.local != NULL:
                return self.finish_local(frame, <Local>level.local, mix(frame.state, count))
            if level.is_sited:
                fold(frame - 1, mix(frame.state, count), frame.traits)
                return 0
        if scope.memo.is_watching(&self.stack, frame):
            key = scope.memo.unwatch(scope, value, self.steps - frame.steps, WORTH_REMEMBERING, 0)
            frame.shared = False
            if key and not frame.traits & UNSETTLED:
                self.keep(frame, value, key, mix(frame.state, count))
        return self.finish(frame, value, plan, count)

    cdef inline int finish_owner(self, Level* level, Frame* frame) except -1:
        """Cache the hash in the node, if it may."""
        cdef bint is_closed = self.outermost == level.bindings
        cdef CachedHash cached
        self.outermost = min(self.outermost, <uint32_t>level.total)
        if is_closed and frame.plan.hash_offset and not frame.traits & NOT_CACHEABLE and self.met is None:
            self.scope.measure(level)
            cached = new_cached_hash(frame.value, frame.plan)
            cached.hash, cached.height = mix(frame.state, frame.count), <uint32_t>level.height
            cached.traits, cached.options = frame.traits, self.options
        return 0

    cdef inline bint reuse_cached_hash(self, Frame* parent, PyObject* child, Plan* plan) except -1:
        """Fold in a cached hash. Not for a walk that lists variables, which also notes each class."""
        cdef PyObject* cached = cached_hash(child, plan)
        if cached == NULL or (<CachedHash>cached).options != self.options or self.met is not None:
            return False
        self.expect_no_guess()
        fold(parent, (<CachedHash>cached).hash, (<CachedHash>cached).traits)
        return True

    cdef bint reuse_in_scope(self, Frame* parent, PyObject* child) except -1:
        cdef Scope scope = self.scope
        cdef uint64_t key = scope.memo.key(scope, child, 0)
        cdef Entry* entry = table_find(&self.memo, child, key) if key else NULL
        if entry == NULL:
            scope.memo.watch(scope, &self.stack, child)
            return False
        fold(parent, entry.value, entry.traits)
        cdef uint32_t outermost = entry.size
        cdef tuple symbols = scope.memo.reuse(scope, child)
        self.steps += len(symbols)
        if not symbols:  # If it uses any bindings, they are the very ones that it was walked under.
            self.outermost = min(self.outermost, outermost)
        for symbol in symbols:  # NO_BINDING becomes the greatest number.
            self.outermost = min(self.outermost, <uint32_t>scope.find(symbol, plan_of(<PyObject*>symbol)))
        return True

    cdef inline Frame* visit(
        self, Context context, Frame* parent, PyObject* child, Plan* plan, uint8_t mode, bint shared,
        uint8_t site,
    ) except NULL:
        """Fold a compound child into its parent if its hash is known, else open it. Returns the top frame."""
        cdef Py_ssize_t number = 0
        cdef Entry* entry
        if plan.kind >= DAG:
            number = self.numbering.find(child, plan)
            if number >= 0:
                fold(parent, mix(REFERENCE_SEED, number), OPEN | UNSCOPED)
                return parent
            number = self.numbering.add(child, plan)
            if self.met is not None and plan.kind == VAR:
                self.met.append(<object>child)
                self.met.append(mode != USE)
        elif plan.shape == NODE and (<NodeBase>child).note.hash:
            fold(parent, (<NodeBase>child).note.hash, 0)
            return parent
        elif plan.hash_offset and self.reuse_cached_hash(parent, child, plan):
            return parent
        elif Context is InScope and shared and self.scope.count:
            if self.reuse_in_scope(parent, child):
                return parent
        elif shared:
            entry = table_find(&self.memo, child, 0)
            if entry != NULL:
                fold(parent, entry.value, entry.traits)
                return parent
        cdef uint64_t steps = self.steps
        cdef Py_ssize_t room = recursion_room(&self.stack)
        cdef Frame* frame = parent + 1
        cdef bint done = False
        if plan.fast_path and room and not (Context is InScope and self.is_scanner):
            done = self.descend(
                context, frame, room - 1, child, plan, mode_inside(plan, mode), seed_of(child, plan, mode)
            )
        else:
            frame = push(&self.stack, child, plan, mode, self.skip)
            frame.state = seed_of(frame.value, frame.plan, mode)
            if frame.access == SORTING:
                self.sort(frame)
            elif frame.plan.scoped:
                self.enter_scope(site)
        frame.shared = shared
        frame.number = <uint32_t>number
        frame.steps = steps
        if Context is InScope and done:
            self.finish_in_scope(frame, child, plan, plan.count)
        elif done:
            self.finish(frame, child, plan, plan.count)
        return self.stack.top

    cdef bint descend(
        self, Context context, Frame* frame, Py_ssize_t room, PyObject* node, Plan* plan, uint8_t mode,
        uint64_t state,
    ) noexcept:
        """Hash a node on the fast path, and leave its state and traits in `frame`.

        False if it met a child that needs the main loop. The stack then has the frames down to that child.
        """
        cdef Frame* first = frame
        cdef Frame* last = frame + room
        cdef Py_ssize_t number, index = 0
        cdef PyObject* child
        cdef Plan* inner
        cdef uint64_t word, steps = self.steps + plan.count
        cdef uint8_t traits = 0
        while True:
            if index == plan.count:
                if frame == first:
                    frame.state, frame.traits, self.steps = state, traits, steps
                    return True
                word = mix(state, index)
                if plan.kind >= DAG:
                    self.fold_definition(frame, word)
                    word, traits, steps = mix(REFERENCE_SEED, frame.number), OPEN | UNSCOPED, frame.steps
                elif traits == 0:
                    (<NodeBase>node).note.hash = word
                frame -= 1
                node, plan, index, mode = frame.value, frame.plan, frame.index, frame.mode
                state, traits = mix(frame.state, word), traits | frame.traits
                continue
            child = slot_at(node, plan.offsets[index])[0]
            inner = NULL if child == NULL else known_plan(child)
            if inner == NULL:
                break
            if inner.shape != NODE:
                if not hash_word(child, inner, &word):
                    break
                state, index = mix(state, word), index + 1
                continue
            if inner.kind < DAG:
                if (<NodeBase>child).note.hash:
                    state, index = mix(state, (<NodeBase>child).note.hash), index + 1
                    continue
                if frame == last or Py_REFCNT(child) > inner.fast_path:
                    break
            else:
                if Context is InScope:
                    if index == plan.declares:
                        number = self.scope.glance_at_binder(child, inner)
                        if number == ASK_AGAIN or inner.count:
                            break
                        self.scope.pass_binder()
                        state = mix(mix(state, mix(BINDER_SEED, number)), inner.seed)
                        traits, index = traits | OPEN, index + 1
                        continue
                    number = self.scope.glance(child, inner)
                    if number == ASK_AGAIN:
                        break
                    if number >= 0:
                        state, traits, index = mix(state, self.bound(number)), traits | OPEN, index + 1
                        continue
                number = self.numbering.find(child, inner)
                if number >= 0:
                    state = mix(state, mix(REFERENCE_SEED, number))
                    traits, index = traits | OPEN | UNSCOPED, index + 1
                    continue
                if frame == last or self.met is not None or not inner.fast_path:
                    break
                if not self.numbering.has_room_for_node():
                    break
                frame[1].number, frame[1].steps = self.numbering.add_node(child), steps
            frame.value, frame.plan, frame.index, frame.mode = node, plan, index + 1, mode
            frame.state, frame.traits = state, traits
            frame += 1
            mode = max(mode, plan.modes[index])
            state, mode = seed_of(child, inner, mode), mode_inside(inner, mode)
            node, plan, index, traits = child, inner, 0, 0
            steps += plan.count
            prefetch_successors(node)
        frame.value, frame.plan, frame.index, frame.mode = node, plan, index, mode
        frame.state, frame.traits = state, traits
        self.stack.top, self.steps = frame, steps
        while frame >= first:
            traits = frame.traits
            surface(frame, frame.value, frame.plan, frame.mode, frame.index)
            frame.traits = traits
            if frame.plan.kind < DAG:
                frame.steps = steps
            frame -= 1
        return False

    cdef inline void fold_definition(self, Frame* frame, uint64_t result) noexcept:
        self.definitions = mix(mix(self.definitions, frame.number), result)
        self.steps = frame.steps

    cdef inline int finish(self, Frame* frame, PyObject* value, Plan* plan, Py_ssize_t count) except -1:
        cdef uint64_t result = mix(frame.state, count)
        if plan.kind >= DAG:
            self.fold_definition(frame, result)
            fold(frame - 1, mix(REFERENCE_SEED, frame.number), OPEN | UNSCOPED)
            return 0
        fold(frame - 1, result, frame.traits)
        if frame.traits == 0 and plan.shape == NODE:
            (<NodeBase>value).note.hash = result
            self.steps = frame.steps
        elif frame.shared and self.steps - frame.steps >= WORTH_REMEMBERING and not frame.traits & UNSETTLED:
            self.keep(frame, value, 0, result)
        return 0

    cdef inline int keep(self, Frame* frame, PyObject* value, uint64_t key, uint64_t result) except -1:
        cdef Entry* entry = table_put(&self.memo, value, key)
        entry.value = result
        entry.traits, entry.size = frame.traits, self.outermost
        self.steps = frame.steps
        return 0

    cdef int sort(self, Frame* frame) except -1:
        self.expect_no_guess()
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
    return plan.seed + (place_of(value, plan) if plan.kind == VAR and mode == USE else 0)


cdef inline void fold(Frame* parent, uint64_t child, uint8_t traits) noexcept:
    parent.state = mix(parent.state, child)
    parent.traits |= traits


cdef Hasher hashed(object value, bint map_free_vars, bint skip, list met=None):
    try:
        return hashed_once(value, map_free_vars, skip, met, True)
    except WrongGuess:
        if met is not None:
            met.clear()
    return hashed_once(value, map_free_vars, skip, met, False)


cdef inline Hasher hashed_once(object value, bint map_free_vars, bint skip, list met, bint guesses):
    cdef Hasher hasher = Hasher.__new__(Hasher)
    hasher.numbering = Numbering.__new__(Numbering)
    hasher.skip, hasher.met, hasher.guesses = skip, met, guesses
    hasher.binders = None if met is None else []
    hasher.options = map_free_vars | skip << 1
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
    """The unscoped variables, free names and StructuralKeys; and the symbols of the binders in patterns.

    Each of the first comes with whether it is bound, in the order of the canonical form. A name may come more
    than once. The second is None if no class in the value is scoped.
    """
    met = []
    cdef Hasher hasher = hashed(value, map_free_vars, False, met)
    return zip(met[::2], met[1::2]), None if hasher.scope is None else hasher.binders
