# Unordered fields. Their items are walked in their stored order, and the results are combined without order.
#
# That is right only if the order does not decide which number a variable or dag node gets. So a scan goes
# ahead. The new free variables that it finds are numbered first, by address. Any others must get the same
# numbers whichever item comes first.
#
# To tell whether they do, list for each item the dag nodes, and the variables bound by `def` or
# `map_free_vars`, that the value has not mentioned before the field. The field is accepted if every list is
# the start of the longest one. With new dag nodes `a` and `b`, `Sum((a, Add(a, b)))` is accepted, and
# `Sum((b, Add(a, b)))` is refused. A dag node that belongs to a binder inside the item is not listed.

cdef enum Settling:
    UNSETTLED_FIELD  # Some item has something to number.
    SETTLES  # Once the free variables are numbered, none has.
    SETTLED


@cython.final
@cython.no_gc
@cython.internal
cdef class Multisets:
    """Opens and closes the unordered fields of one walk."""

    cdef Numbering numbering
    cdef Scope scope
    cdef Hasher scanner  # It remembers shared subtrees from field to field, as having nothing new.
    cdef bint saw_locals  # In the last scan, also if their home is inside an item.

    def __cinit__(self, Numbering numbering):
        self.numbering, self.scope = numbering, numbering.scope

    cdef list open(self, Stack* stack, bint is_probe):
        """Begin the field in the top frame. Returns the new free variables, in order of first use."""
        cdef Scope scope = self.scope
        cdef list free = []
        cdef uint8_t settling = SETTLES
        if not scope.settled:
            scope.settled += 1
            settling = self.scan(stack, free, is_probe or scope.multisets > 0)
            scope.settled -= 1
        cdef Level* level = scope.level_of(stack, stack.top)
        level.settling, level.total = settling, 0
        scope.multisets += 1
        return free

    cdef inline void advance(self, Level* level) noexcept:
        if level.settling == SETTLES:
            level.settling = SETTLED
            self.scope.settled += 1

    cdef inline void close(self, Level* level) noexcept:
        self.scope.settled -= level.settling == SETTLED
        self.scope.multisets -= 1

    cdef int scan(self, Stack* stack, list free, bint is_nested) except -1:
        if self.scanner is None and not is_nested:
            self.scanner = new_scanner(self.numbering)
        cdef Hasher scanner = new_scanner(self.numbering) if is_nested else self.scanner
        cdef Frame* frame = stack.top
        cdef tuple items = tuple(<object>frame.value)
        found, others = self.introduced(scanner, stack, items, is_nested)
        # The unordered fields in an item may have that item's own locals to number.
        if not (others or self.saw_locals) and not (found and scanner.saw_binding_mode):
            free += found
            return SETTLES
        cdef dict is_free = {}
        cdef list longest = []
        cdef Py_ssize_t introducers = 0
        cdef bint has_inner_order = False
        for item in items:
            scanner = new_scanner(self.numbering)
            found, others = self.introduced(scanner, stack, (item,), True)
            free += [each for each in found if id(each) not in is_free]
            addresses = [id(each) for each in others]
            conflicts = [not is_free.setdefault(id(each), True) for each in found]
            conflicts += [is_free.setdefault(address, False) for address in addresses]
            introducers += len(others) > 0
            # A dict or an unordered field inside might be walked otherwise once another item has been.
            has_inner_order |= len(others) > 0 and scanner.stack.frames.traits & UNSETTLED != 0
            has_inner_order |= len(others) > 1 - self.saw_locals and scanner.multisets is not None
            if len(addresses) > len(longest):
                addresses, longest = longest, addresses
            is_ambiguous = any(conflicts) or (has_inner_order and introducers > 1)
            if is_ambiguous or addresses != longest[:len(addresses)]:
                raise StructureError(
                    "the order of these unordered items would decide how variables are bound or dag nodes "
                    "numbered; bind the variables with binds=, or mention them earlier in the value"
                )
        return UNSETTLED_FIELD

    cdef tuple introduced(self, Hasher scanner, Stack* stack, tuple items, bint is_repeat):
        """The free variables that walking the items would number, and all else that it would number."""
        cdef Numbering numbering = self.numbering
        cdef Py_ssize_t at, start = numbering.count, local_start = len(self.scope.numbered)
        cdef Local local
        cdef uint32_t ticks = scanner.stack.ticks
        scanner.met, scanner.saw_binding_mode = [], False
        stack_start(&scanner.stack, (items,), stack.top.mode)
        scanner.stack.outer, scanner.stack.outer_depth = stack, stack.top - stack.frames
        try:
            scanner.run()
        except StructureError as error:
            locate(&scanner.stack, error)
            raise
        self.scope.memo.account(scanner.stack.ticks - ticks, is_repeat)
        self.saw_locals = len(self.scope.numbered) > local_start
        if numbering.count == start and not self.saw_locals:
            return (), ()
        free = {id(each) for each, is_bound in zip(scanner.met[::2], scanner.met[1::2]) if not is_bound}
        members = [<object>numbering.members[at] for at in range(start, numbering.count)]
        numbering.take_back(start)
        if self.saw_locals:
            order = [(start + at, True, at, members[at]) for at in range(len(members))]
            for local in take_back_locals(self.scope, local_start):
                order.append((local.after, False, len(order), local))
            members = [each[3] for each in sorted(order)]
        others = [each for each in members if id(each) not in free]
        return [each for each in members if id(each) in free], others


cdef Hasher new_scanner(Numbering numbering):
    cdef Hasher scanner = Hasher.__new__(Hasher)
    scanner.numbering, scanner.scope, scanner.skip = numbering, numbering.scope, numbering.scope.skip
    scanner.is_scanner = True
    return scanner


cdef Layout free_layout = Layout("free variables", "tuple", frozen=True, opaque=True)


cdef Frame* push_free(Stack* stack, list free) except NULL:
    """Open the free variables of an unordered field, as a child before its first item."""
    cdef tuple members = tuple(free)
    cdef Frame* frame = push(stack, <PyObject*>members, &free_layout.plan, USE, False)
    frame.shared = False
    return frame
