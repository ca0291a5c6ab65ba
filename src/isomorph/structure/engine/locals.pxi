# Dag nodes under binders.
#
# A dag node that uses bindings is *local*: it is one node for each way in which its symbols resolve, and its
# *home* is the innermost owner of those. It is numbered within its home, and its fields are folded in there.
# One that holds itself under a new binder of a variable that it uses is refused: copying it would never end.

cdef enum:
    LOCAL_COST = 32  # What a local counts against the work budget.


@cython.final
@cython.no_gc
@cython.internal
cdef class Local:
    """A dag node under one resolution of its symbols."""

    cdef PyObject* member
    cdef Py_ssize_t home  # The index of a level.
    cdef uint64_t home_serial
    cdef Py_ssize_t number  # Within its home, or -1.
    cdef Py_ssize_t after  # How many unscoped variables and dag nodes had numbers when it got its own.
    cdef bint is_repeat  # The object has been another local before.
    cdef object term  # For the Resolver.


cdef inline uint64_t position_of(Local local) noexcept:
    """As that of a binding, with the number for a slot."""
    return <uint64_t>local.home << 32 | local.number


cdef Local local_of(Scope scope, PyObject* member):
    """The local for the dag node that the scope has just resolved."""
    cdef Entry* entry = table_find(&scope.places, member, scope.meaning.key)
    if entry != NULL:
        return scope.locals[entry.value]
    cdef Local local = Local.__new__(Local)
    local.member, local.home, local.number = member, scope.home_of(scope.meaning), -1
    local.home_serial = scope.levels[local.home].serial
    local.is_repeat = table_find(&scope.places, member, 0) != NULL
    table_put(&scope.places, member, scope.meaning.key).value = len(scope.locals)
    scope.locals.append(local)
    return local


cdef int define_local(Scope scope, Local local, Stack* stack, Py_ssize_t after) except -1:
    """Number a local, which the walk has just opened in the top frame."""
    cdef Level* level = scope.level_of(stack, stack.top)
    if level == NULL:
        level = scope.enter(stack, stack.top, 0)
    cdef Level* home = &scope.levels[local.home]
    cdef Entry* entry = table_put(&scope.places, local.member, 0)
    cdef Level* last = &scope.levels[min(<Py_ssize_t>entry.value, level - scope.levels)]
    if last.local != NULL and (<Local>last.local).member == local.member:
        pop(stack)
        raise StructureError(
            f"the dag node {class_name(local.member)} holds itself under a new binder of a variable that "
            "it uses, so it would be copied without end; bind another variable there"
        )
    entry.value = level - scope.levels
    level.local = <PyObject*>local
    level.layer = home.layer + 1 + stack.top.plan.owns
    local.number, local.after = home.local_count, after
    home.local_count += 1
    scope.numbered.append(local)
    return scope.memo.account(LOCAL_COST, local.is_repeat)


cdef list take_back_locals(Scope scope, Py_ssize_t count):
    """Leave that many locals `numbered`. Returns those of the others whose home is still open."""
    cdef Local local
    cdef list lasting = []
    for local in scope.numbered[count:]:
        local.number = -1
        if local.home < scope.level_count and scope.levels[local.home].serial == local.home_serial:
            scope.levels[local.home].local_count -= 1
            lasting.append(local)
    del scope.numbered[count:]
    return lasting
