# Equality: two walks in step, which stop at the first difference of the canonical forms.

cdef enum Outcome:
    SAME
    DIFFERENT  # The children that were read last differ.
    UNEVEN  # The top frames agree as far as both go, and one has a child that the other lacks.
    UNMATCHED  # The children that were read last are unordered fields, and these differ.
    WAITING  # For the comparison in `inner`.

# Two nodes that the fast path has open.
cdef struct OpenPair:
    PyObject* a
    PyObject* b
    Plan* plan
    Py_ssize_t index
    uint64_t steps  # The walk's cost before the open child, if that is a variable or a dag node.
    uint8_t mode


cdef inline bint same_short_atom(PyObject* a, PyObject* b, uint8_t shape) noexcept:
    """Whether two atoms are equal floats, equal ints that fit a machine word, or equal short ASCII texts."""
    cdef int a_overflow = 0, b_overflow = 0
    if unlikely(shape != INT):
        return float_bits(a) == float_bits(b) if shape == FLOAT else shape == STR and same_short_text(a, b)
    if int_word(a, &a_overflow) != int_word(b, &b_overflow):
        return False
    return not (a_overflow or b_overflow)


cdef bint same_short_text(PyObject* a, PyObject* b) noexcept:
    cdef Py_ssize_t length = PyUnicode_GET_LENGTH(a)
    if length != PyUnicode_GET_LENGTH(b) or length > LONG_TEXT:
        return False
    if not (PyUnicode_IS_ASCII(a) and PyUnicode_IS_ASCII(b)):
        return False
    return memcmp(PyUnicode_DATA(a), PyUnicode_DATA(b), length) == 0


cdef inline int same_atom(PyObject* a, PyObject* b, uint8_t shape) except -1:
    if a == b or same_short_atom(a, b, shape):
        return True
    if shape == CONSTANT or shape == FLOAT or shape == IDENTITY:
        return False
    return PyObject_RichCompareBool(a, b, Py_EQ)


cdef bint same_flat_dicts(object a, object b) except -1:
    """True if two dicts plainly hold the same atoms under the same names, which takes no sort.

    Look-ups among exact strs run no Python code.
    """
    cdef Py_ssize_t position = 0
    cdef PyObject* key
    cdef PyObject* x
    cdef PyObject* y
    cdef Plan* plan
    if len(<dict>a) != len(<dict>b):
        return False
    while PyDict_Next(b, &position, &key, &y):
        plan = known_plan(y)
        if type_of(key) != <PyObject*>str or plan == NULL or plan.shape > STR or is_long_text(y, plan.shape):
            return False
    position = 0
    while PyDict_Next(a, &position, &key, &x):
        y = PyDict_GetItemWithError(b, <object>key) if type_of(key) == <PyObject*>str else NULL
        if y == NULL or type_of(x) != type_of(y) or not same_atom(x, y, known_plan(y).shape):
            return False
    return True


cdef inline bint have_one_home(Local x, Local y) noexcept:
    return x is not None and y is not None and x.home == y.home


cdef object field_role(Frame* frame, Py_ssize_t index):
    cdef Layout layout = <Layout>frame.plan.layout
    return layout.roles[layout.compared[index]]


cdef Py_ssize_t common_fields(Frame* left, Frame* right) except -1:
    """How many leading fields two instances of a dynamic class agree on, in name and role."""
    cdef Py_ssize_t i, count = min(left.count, right.count)
    for i in range(count):
        if field_name(left, i) != field_name(right, i) or field_role(left, i) != field_role(right, i):
            return i
    return count


@cython.final
@cython.no_gc
@cython.internal
cdef class Comparison:
    """The walk that compares two values, with a stack and a numbering for each side.

    Two variables or dag nodes match if they have the same number. The left frame's `state` is the number of
    children to compare in a pair of frames. A pair of StructuralKeys gets an `inner` comparison of its own.
    """

    cdef Stack left, right
    cdef Numbering left_numbers, right_numbers
    cdef Encoder left_prober, right_prober
    cdef Scope left_scope, right_scope  # Both or neither.
    cdef Encoder left_exact, right_exact
    cdef tuple unmatched  # The encodings of the items of two unordered fields that differ.
    cdef Table memo  # Pairs that were found equal.
    cdef list partners  # Keeps the right halves of those pairs alive.
    cdef dict keys  # Shared by all comparisons of a call: a pair of ids -> [left, right, is it done].
    cdef dict key_digests, tokens
    cdef list result
    cdef Comparison inner
    cdef uint64_t steps
    cdef bint skip
    cdef bint tracing  # Go on to the first differing item of sequences whose lengths differ.
    cdef Stack* reading  # The side to blame for an error.

    def __dealloc__(self):
        stack_release(&self.left)
        stack_release(&self.right)
        table_release(&self.memo)

    cdef int run(self) except -1:
        cdef Frame* left = self.left.top
        cdef Frame* right = self.right.top
        cdef PyObject* a
        cdef PyObject* b
        cdef Plan* plan
        cdef uint8_t mode
        cdef int outcome
        cdef bint a_shared, b_shared
        while True:
            if <uint64_t>left.index == left.state:
                if left.index != left.count or left.index != right.count:
                    return UNEVEN
                if left == self.left.frames:
                    return SAME
                if self.left_scope is None:
                    self.close(left, right)
                elif not self.close_in_scope(left, right):
                    return DIFFERENT
                left -= 1
                right -= 1
                continue
            tick(&self.left)
            if self.left_scope is not None:
                outcome = self.step_in_scope(left, right)
                if outcome != SAME:
                    return outcome
                left, right = self.left.top, self.right.top
                continue
            self.reading = &self.right
            b = next_stored(right, &mode)
            self.reading = &self.left
            a = next_stored(left, &mode)
            plan = known_plan(a)
            self.steps += 1
            if plan == NULL or (type_of(a) != type_of(b) and plan != known_plan(b)):
                if self.meet_classes(a, b):
                    continue
                return DIFFERENT
            if plan.is_wrapper:
                _layout = <object>plan.layout
                pair_stand_ins(left, right, &a, &b)
            if plan.shape >= NODE:
                a_shared, b_shared = Py_REFCNT(a) > left.owners, Py_REFCNT(b) > right.owners
                if not self.visit(NO_SCOPE, a, b, plan, mode, a_shared, b_shared):
                    return DIFFERENT
                left, right = self.left.top, self.right.top
            elif plan.shape <= IDENTITY and not is_long_text(a, plan.shape):
                if not same_atom(a, b, plan.shape):
                    return DIFFERENT
            else:
                held_a, held_b = <object>a, <object>b
                outcome = self.compare_rare_atoms(held_a, held_b, plan.shape)
                if outcome != SAME:
                    return outcome

    cdef int step_in_scope(self, Frame* left, Frame* right) except -1:
        """Compare the next children. SAME if the walk is to go on."""
        cdef Scope ours = self.left_scope, theirs = self.right_scope
        cdef Level* level = ours.level_of(&self.left, left)
        cdef uint8_t mode, site = 0
        if level != NULL:
            site = ours.advance(level, left)
            theirs.advance(theirs.level_of(&self.right, right), right)
        self.reading = &self.right
        cdef PyObject* b = next_stored(right, &mode)
        self.reading = &self.left
        cdef PyObject* a = next_stored(left, &mode)
        cdef Plan* plan = known_plan(a)
        self.steps += 1
        if plan == NULL or (type_of(a) != type_of(b) and plan != known_plan(b)):
            return SAME if self.meet_classes(a, b) else DIFFERENT
        _layout = <object>plan.layout
        if plan.is_wrapper:
            pair_stand_ins(left, right, &a, &b)
        cdef bint a_shared = Py_REFCNT(a) > left.owners, b_shared = Py_REFCNT(b) > right.owners
        if is_declaration(plan, site) and not (a_shared or b_shared) and self.room():
            return self.declare(left + 1 - self.left.frames, a, b, plan, mode, site)
        held_a, held_b = <object>a, <object>b
        cdef int event = ours.meet(held_a, plan, site)
        self.reading = &self.right
        cdef int other = theirs.meet(held_b, plan, site)
        self.reading = &self.left
        if event == LOCAL or other == LOCAL:
            return self.compare_locals(a, b, plan, mode, event == LOCAL, other == LOCAL)
        if event != other:
            return DIFFERENT
        cdef bint same
        if event == BOUND:
            same = ours.position(ours.found) == theirs.position(theirs.found)
        elif event == BINDER:
            same = ours.binders[ours.found].slot == theirs.binders[theirs.found].slot
            if same and plan.shape != STR and not (plan.fast_path and plan.count == 0):
                same = self.enter(a, b, plan, mode, site, True)
        elif site & UNORDERED:
            return self.compare_multisets(held_a, held_b, mode, site)
        elif event == INSIDE:
            same = self.enter(a, b, plan, mode, site, a_shared or b_shared)
        elif plan.shape >= NODE:
            same = self.visit(IN_SCOPE, a, b, plan, mode, a_shared, b_shared)
        elif plan.shape <= IDENTITY and not is_long_text(a, plan.shape):
            same = same_atom(a, b, plan.shape)
        else:
            return self.compare_rare_atoms(held_a, held_b, plan.shape)
        return SAME if same else DIFFERENT

    cdef int compare_locals(
        self, PyObject* a, PyObject* b, Plan* plan, uint8_t mode, bint a_is_local, bint b_is_local
    ) except -1:
        """Compare two dag nodes, of which one may be no local.

        New ones are opened even if their homes differ, so that the path leads to the cause.
        """
        cdef Scope ours = self.left_scope, theirs = self.right_scope
        cdef Local x = ours.local if a_is_local else None, y = theirs.local if b_is_local else None
        cdef Py_ssize_t number = self.left_numbers.find(a, plan) if x is None else x.number
        if number != (self.right_numbers.find(b, plan) if y is None else y.number):
            return DIFFERENT
        if number >= 0:
            return SAME if have_one_home(x, y) else DIFFERENT
        cdef bint is_repeat = False
        if x is not None and y is not None:  # If either is met for the first time, that pays for both.
            x.is_repeat = y.is_repeat = is_repeat = x.is_repeat and y.is_repeat
        if not self.enter(a, b, plan, mode, 0, is_repeat):
            return DIFFERENT
        if ours.level_of(&self.left, self.left.top) == NULL:
            self.enter_scopes(self.left.top - self.left.frames, 0)
        ours.level_of(&self.left, self.left.top).is_sited = True
        if x is not None:
            define_local(ours, x, &self.left, self.left_numbers.count)
        self.reading = &self.right
        if y is not None:
            define_local(theirs, y, &self.right, self.right_numbers.count)
        return SAME

    cdef inline Py_ssize_t room(self) noexcept:
        return min(recursion_room(&self.left), recursion_room(&self.right))

    cdef inline int declare(
        self, Py_ssize_t depth, PyObject* a, PyObject* b, Plan* plan, uint8_t mode, uint8_t site
    ) except -1:
        """Take the fast path into two declarations. They need levels only if it stops."""
        if not self.descend(IN_SCOPE, depth, self.room() - 1, a, b, plan, mode):
            self.enter_scopes(depth, site)
        return SAME

    cdef inline bint enter(
        self, PyObject* a, PyObject* b, Plan* plan, uint8_t mode, uint8_t site, bint shared
    ) except -1:
        """Open two values that are not remembered, because of their site. Their children are, if shared."""
        cdef bint may_be_same = self.open_slowly(a, b, plan, mode, site)
        self.left.top.shared = self.right.top.shared = shared
        if shared:
            self.left.top.owners = self.right.top.owners = 0
        return may_be_same

    cdef int enter_scopes(self, Py_ssize_t depth, uint8_t site) except -1:
        if self.left_scope is None:
            self.left_scope = scope_of(self.left_numbers, self.skip)
            self.right_scope = scope_of(self.right_numbers, self.skip)
        self.right_scope.enter(&self.right, self.right.frames + depth, site)
        self.reading = &self.left
        self.left_scope.enter(&self.left, self.left.frames + depth, site).is_sited = site != 0
        return 0

    cdef bint close_in_scope(self, Frame* left, Frame* right) except -1:
        """False if the two are dag nodes with different homes."""
        cdef Level* level = self.left_scope.level_of(&self.left, left)
        cdef Level* other
        cdef bint shared, same = True
        if level != NULL:
            other = self.right_scope.level_of(&self.right, right)
            if level.local != NULL and other.local != NULL:
                same = have_one_home(<Local>level.local, <Local>other.local)
            else:
                same = level.local == other.local
            self.left_scope.leave(level, left)
            self.right_scope.leave(other, right)
        if level == NULL or not level.is_sited:
            shared = left.shared or right.shared
            self.finish_in_scope(left, left.value, right.value, left.plan, shared, left.steps)
        pop(&self.left)
        pop(&self.right)
        return same

    cdef inline bint finish_in_scope(
        self, Frame* frame, PyObject* a, PyObject* b, Plan* plan, bint shared, uint64_t steps
    ) except -1:
        if not self.left_scope.memo.is_watching(&self.left, frame):
            return self.finish(a, b, plan, shared, steps)
        cdef Scope ours = self.left_scope, theirs = self.right_scope
        cdef uint64_t cost = self.steps - steps
        cdef uint64_t a_key = ours.memo.unwatch(ours, a, cost, WORTH_REMEMBERING, ours.level_count)
        cdef uint64_t b_key = theirs.memo.unwatch(theirs, b, cost, WORTH_REMEMBERING, ours.level_count)
        if a_key and b_key:
            table_put(&self.memo, a, self.tag(a_key, b, b_key))  # The right scope keeps `b` alive.
            self.steps = steps
        return True

    cdef uintptr_t tag(self, uint64_t a_key, PyObject* b, uint64_t b_key) except 0:
        return self.left_scope.memo.tag(a_key, self.right_scope.memo.tag(b_key, <uintptr_t>b))

    cdef bint reuse_in_scope(self, PyObject* a, PyObject* b) except -1:
        cdef Scope ours = self.left_scope, theirs = self.right_scope
        cdef uint64_t a_key = ours.memo.key(ours, a, ours.level_count)
        cdef uint64_t b_key = theirs.memo.key(theirs, b, ours.level_count)
        if a_key and b_key and table_find(&self.memo, a, self.tag(a_key, b, b_key)) != NULL:
            self.steps += len(ours.memo.reuse(ours, a))
            self.reading = &self.right
            theirs.memo.reuse(theirs, b)
            return True
        ours.memo.watch(ours, &self.left, a)
        theirs.memo.watch(theirs, &self.right, b)
        return False

    cdef int compare_multisets(self, object a, object b, uint8_t mode, uint8_t site) except -1:
        if len(a) != len(b) and not self.tracing:
            return DIFFERENT
        if self.left_exact is None:
            self.share_tables()
            self.left_exact = new_encoder(self.left_numbers, self.skip, self.key_digests)
            self.right_exact = new_encoder(self.right_numbers, self.skip, self.key_digests)
            self.left_exact.make_exact(self.tokens)
            self.right_exact.make_exact(self.tokens)
        cdef uint32_t ticks = self.left_exact.stack.ticks
        cdef list ours = self.left_exact.encode_items(&self.left, a, mode, site)
        cdef list theirs = self.right_exact.encode_items(&self.right, b, mode, site)
        self.steps += self.left_exact.stack.ticks - ticks
        cdef bint define_alike = same_output(&self.left_exact.records, &self.right_exact.records)
        if define_alike and sorted(ours) == sorted(theirs):
            return SAME
        self.unmatched = ours, theirs
        return UNMATCHED

    cdef bint meet_classes(self, PyObject* a, PyObject* b) except -1:
        """If either class is new, describe it and step back."""
        if known_plan(a) == NULL:
            meet_class(self.left.top, a)
            self.right.top.index -= 1
        elif known_plan(b) == NULL:
            self.reading = &self.right
            meet_class(self.right.top, b)
            self.left.top.index -= 1
        else:
            return False
        return True

    cdef inline bint visit(
        self, Context context, PyObject* a, PyObject* b, Plan* plan, uint8_t mode, bint a_shared,
        bint b_shared,
    ) except -1:
        """Open two compound values of one class, unless the answer is known. False if they differ."""
        cdef Py_ssize_t number
        cdef bint shared = a_shared or b_shared
        if plan.kind >= DAG:
            number = self.left_numbers.find(a, plan)
            if number != self.right_numbers.find(b, plan):
                return False
            if number >= 0:
                return True
            if plan.kind == VAR and mode == USE and a != b:
                return False
            self.left_numbers.add(a, plan)
            self.right_numbers.add(b, plan)
        elif a == b and plan.shape == NODE and (<NodeBase>a).note.hash:
            return True  # A stored hash shows that there is no variable or dag node inside.
        elif plan.shape == RECORD and is_member(<object>a) and type_of(a) == type_of(b):
            return a == b  # Reading them would call Python.
        elif Context is InScope and shared and self.left_scope.count and self.right_scope.count:
            # If only one side has bindings, two patterns differ, and the walk will yet come to them.
            if self.reuse_in_scope(a, b):
                return True
        elif shared and table_find(&self.memo, a, <uintptr_t>b) != NULL:
            return True
        cdef uint64_t steps = self.steps
        cdef Py_ssize_t room = self.room()
        cdef Py_ssize_t depth = self.left.top + 1 - self.left.frames
        cdef bint done = False
        if plan.fast_path and room:
            done = self.descend(context, depth, room - 1, a, b, plan, mode_inside(plan, mode))
        elif type_of(a) == <PyObject*>dict and same_flat_dicts(<object>a, <object>b):
            self.steps += 2 * len(<dict>a)
            done = True
        elif not self.open_slowly(a, b, plan, mode, 0):
            return False
        if Context is InScope and done:
            return self.finish_in_scope(self.left.frames + depth, a, b, plan, shared, steps)
        if done:
            return self.finish(a, b, plan, shared, steps)
        self.left.frames[depth].shared, self.right.frames[depth].shared = a_shared, b_shared
        self.left.frames[depth].steps = steps
        return True

    cdef bint descend(
        self, Context context, Py_ssize_t depth, Py_ssize_t room, PyObject* a, PyObject* b, Plan* plan,
        uint8_t mode,
    ) noexcept:
        """Compare two nodes on the fast path. True if they are equal.

        False if it met a pair that needs the main loop. The stacks then have the frames down to that pair.
        """
        cdef OpenPair above[FAST_PATH_DEPTH]
        cdef OpenPair* top = above
        cdef OpenPair* last = above + room
        cdef Py_ssize_t number, other, index = 0
        cdef uint64_t steps = self.steps + plan.count
        cdef PyObject* x
        cdef PyObject* y
        cdef Plan* inner
        while True:
            if index == plan.count:
                if top == above:
                    self.steps = steps
                    return True
                top -= 1
                if plan.kind >= DAG:
                    steps = top.steps
                a, b, plan, index, mode = top.a, top.b, top.plan, top.index, top.mode
                continue
            x = slot_at(a, plan.offsets[index])[0]
            y = slot_at(b, plan.offsets[index])[0]
            if unlikely(x == NULL or y == NULL or type_of(x) != type_of(y)):
                break
            inner = known_plan(x)
            if unlikely(inner == NULL):
                break
            if inner.shape != NODE:
                if inner.shape > IDENTITY or not (x == y or same_short_atom(x, y, inner.shape)):
                    break
                index += 1
                continue
            if inner.kind < DAG:
                if unlikely(top == last or Py_REFCNT(x) > inner.fast_path or Py_REFCNT(y) > 1):
                    break
            else:
                if Context is InScope:
                    if index == plan.declares:
                        if not self.pass_binders(x, y, inner):
                            break
                        index += 1
                        continue
                    number, other = self.left_scope.glance(x, inner), self.right_scope.glance(y, inner)
                    if number >= 0 and other >= 0:
                        if self.left_scope.position(number) == self.right_scope.position(other):
                            index += 1
                            continue
                    if number != NO_BINDING or other != NO_BINDING:
                        break
                number = self.left_numbers.find(x, inner)
                if number != self.right_numbers.find(y, inner):
                    break
                if number >= 0:
                    index += 1
                    continue
                if top == last or not self.can_define(x, y, inner, max(mode, plan.modes[index])):
                    break
                self.left_numbers.add_node(x)
                self.right_numbers.add_node(y)
                top.steps = steps
            top.a, top.b, top.plan, top.index, top.mode = a, b, plan, index + 1, mode
            top += 1
            mode = mode_inside(inner, max(mode, plan.modes[index]))
            a, b, plan, index = x, y, inner, 0
            steps += plan.count
            prefetch_successors(a)
            prefetch_successors(b)
        top.a, top.b, top.plan, top.index, top.mode = a, b, plan, index, mode
        self.steps = steps
        self.surface_pairs(depth, above, top - above + 1)
        return False

    cdef void surface_pairs(self, Py_ssize_t depth, OpenPair* pairs, Py_ssize_t count) noexcept:
        cdef Py_ssize_t at
        for at in range(count):
            self.left.top, self.right.top = self.left.frames + depth + at, self.right.frames + depth + at
            surface(self.left.top, pairs[at].a, pairs[at].plan, pairs[at].mode, pairs[at].index)
            surface(self.right.top, pairs[at].b, pairs[at].plan, pairs[at].mode, pairs[at].index)
            self.left.top.state = pairs[at].plan.count
            if at and pairs[at].plan.kind >= DAG:
                self.left.top.steps = pairs[at - 1].steps

    cdef inline bint can_define(self, PyObject* a, PyObject* b, Plan* plan, uint8_t mode) noexcept:
        if not plan.fast_path or (plan.kind == VAR and mode == USE and a != b):
            return False
        return self.left_numbers.has_room_for_node() and self.right_numbers.has_room_for_node()

    cdef inline bint pass_binders(self, PyObject* a, PyObject* b, Plan* plan) noexcept:
        """Go past the binders of two declarations, if they are plainly equal."""
        cdef Py_ssize_t index, slot = self.left_scope.glance_at_binder(a, plan)
        if slot == ASK_AGAIN or slot != self.right_scope.glance_at_binder(b, plan):
            return False
        if not holds_only_atoms(a, plan):
            return False
        for index in range(plan.count):
            if slot_at(a, plan.offsets[index])[0] != slot_at(b, plan.offsets[index])[0]:
                return False
        self.left_scope.pass_binder()
        self.right_scope.pass_binder()
        return True

    cdef bint open_slowly(self, PyObject* a, PyObject* b, Plan* plan, uint8_t mode, uint8_t site) except -1:
        held = <object>b  # Opening the left side may run Python code.
        cdef Layout layout = <Layout>plan.layout
        cdef Frame* left = push(&self.left, a, &layout.plan, mode, self.skip)
        if left.access == SORTING:
            self.prober(&self.left).probe_keys(<KeyOrder>left.holder, left.mode)
            hold_sorted(left)
        self.reading = &self.right
        cdef Frame* right = push(&self.right, <PyObject*>held, &layout.plan, mode, self.skip)
        if right.access == SORTING:
            self.prober(&self.right).probe_keys(<KeyOrder>right.holder, right.mode)
            hold_sorted(right)
        left.state = min(left.count, right.count) if left.plan == right.plan else common_fields(left, right)
        if not self.tracing and left.count != right.count:
            return False
        if site or left.plan.scoped or right.plan.scoped:
            self.enter_scopes(left - self.left.frames, site)
        return True

    cdef Encoder prober(self, Stack* side):
        if self.left_prober is None:
            self.share_tables()
            self.left_prober = new_encoder(self.left_numbers, self.skip, self.key_digests)
            self.right_prober = new_encoder(self.right_numbers, self.skip, self.key_digests)
        return self.left_prober if side == &self.left else self.right_prober

    cdef int share_tables(self) except -1:
        if self.keys is None:
            self.keys, self.key_digests, self.tokens = {}, {}, {}
        return 0

    cdef inline int close(self, Frame* left, Frame* right) except -1:
        self.finish(left.value, right.value, left.plan, left.shared or right.shared, left.steps)
        pop(&self.left)
        pop(&self.right)
        return 0

    cdef inline bint finish(self, PyObject* a, PyObject* b, Plan* plan, bint shared, uint64_t cost) except -1:
        """Note that a pair is equal. What is never walked again adds nothing to its parent's cost."""
        if plan.kind >= DAG:
            self.steps = cost
        elif shared and self.steps - cost >= WORTH_REMEMBERING:
            self.keep(a, b)
            self.steps = cost
        return True

    cdef int keep(self, PyObject* a, PyObject* b) except -1:
        partner = <object>b  # Own both before making a list, which may start a collection.
        table_put(&self.memo, a, <uintptr_t>b)
        if self.partners is None:
            self.partners = []
        self.partners.append(partner)
        return 0

    cdef int compare_rare_atoms(self, object a, object b, uint8_t shape) except -1:
        if shape == KEY:
            return self.compare_keys(a, b)
        if shape == CONTENT:
            self.steps += WORTH_REMEMBERING
            return SAME if self.skip or a.equals(b) else DIFFERENT
        if a is not b and table_find(&self.memo, <PyObject*>a, <uintptr_t><PyObject*>b) == NULL:
            if a != b:
                return DIFFERENT
            self.keep(<PyObject*>a, <PyObject*>b)
        return SAME

    cdef int compare_keys(self, object a, object b) except -1:
        if (a.map_free_vars, a.skip_tensor_content) != (b.map_free_vars, b.skip_tensor_content):
            return DIFFERENT
        self.share_tables()
        cdef list known = self.keys.get((id(a), id(b)))
        if known is None:
            self.inner = new_comparison(a.key, b.key, a.map_free_vars, a.skip_tensor_content, self.tracing)
            self.inner.keys, self.inner.key_digests = self.keys, self.key_digests
            self.inner.tokens = self.tokens
            self.inner.result = self.keys[id(a), id(b)] = [a, b, False]
            return WAITING
        if not known[2]:
            raise cycle_error(a)
        return SAME

    cdef int run_to_end(self, list waiting) except -1:
        """Run, and run the comparisons of the keys that are met. `waiting` is left leading to a mismatch."""
        cdef Comparison current = self
        cdef int outcome
        try:
            while True:
                outcome = current.run()
                if outcome == WAITING:
                    waiting.append(current)
                    current = current.inner
                    (<Comparison>waiting[len(waiting) - 1]).inner = None
                elif outcome == SAME and waiting:
                    current.result[2] = True
                    current = waiting.pop()
                else:
                    waiting.append(current)
                    return outcome
        except StructureError as error:
            locate(self.reading, error)
            raise


cdef Comparison new_comparison(object lhs, object rhs, bint map_free_vars, bint skip, bint tracing):
    cdef Comparison comparison = Comparison.__new__(Comparison)
    cdef uint8_t mode = BIND if map_free_vars else USE
    comparison.left_numbers = Numbering.__new__(Numbering)
    comparison.right_numbers = Numbering.__new__(Numbering)
    comparison.skip, comparison.tracing = skip, tracing
    comparison.reading = &comparison.left
    stack_start(&comparison.left, (lhs,), mode)
    stack_start(&comparison.right, (rhs,), mode)
    comparison.left.top.state = 1
    return comparison


def structural_equal(lhs, rhs, bint map_free_vars=False, bint skip_tensor_content=False):
    """Whether two values are the same up to the renaming of bound variables.

    >>> import isomorph as iso
    >>> class Var(iso.Node, kind="var"):
    ...     name: str = iso.field(role="ignore")
    >>> class Lambda(iso.Node):
    ...     param: Var = iso.field(binds="body")
    ...     body: object
    >>> x, y = Var("x"), Var("y")
    >>> iso.structural_equal(Lambda(x, x), Lambda(y, y))
    True
    >>> iso.structural_equal(x, y), iso.structural_equal(x, y, map_free_vars=True)
    (False, True)
    """
    return new_comparison(lhs, rhs, map_free_vars, skip_tensor_content, False).run_to_end([]) == SAME
