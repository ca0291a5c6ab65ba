# A value with each use tied to its binder, for the operations that are written in Python.

cdef enum:
    TERM_COST = 8  # What a step counts against the work budget, since it allocates.


@cython.final
@cython.trashcan(True)
cdef class Term:
    """A value in one scope. Its `parts` are terms and atoms: the fields that count, and then the items.

    | `sort` | It is |
    |---|---|
    | "tree" | Any other value with parts |
    | "bound" | The variable or name of one binder. It stands at each use, and has no parts |
    | "binder" | A place in a pattern. `variable` is its "bound" term. It has the variable's fields |
    | "free", "dag", "key" | An unscoped variable, a dag node or a StructuralKey: one term for each object |
    | "local" | A dag node that uses bound variables. `home` is its owner, and `slot` its number there |
    | "name" | A free name: one term for each spelling |

    `owner` is the place in `Resolver.owners` of a term that binds, or of the one that binds this variable.
    A term `is_scoped` if a binder or a bound use is in it, and `is_pattern` if it hands binders up.
    """

    cdef readonly object value
    cdef readonly Layout layout
    cdef readonly str sort
    cdef readonly tuple parts
    cdef readonly Term variable
    cdef readonly int32_t owner, home, slot, height
    cdef readonly bint is_scoped, is_pattern
    cdef readonly bint is_repeat  # A binder of the same variable as an earlier one.
    cdef readonly bint captures  # See `Resolver.brought`.
    # Tables by term would be slow, so their users have fields here.
    cdef public int32_t form, anchor  # For terms/subterms.py.
    cdef int32_t summary  # For summaries.pxi.
    cdef uint8_t marks  # This and the next two are for rebuild.pxi.
    cdef public object new
    cdef Term twin
    cdef object read

    def __init__(self):
        raise TypeError("a term is made by a Resolver")

    def with_ignored(self, list parts):
        """The parts, with the values of the ignored fields in their places among them."""
        return with_ignored(self.value, self.layout, self.read, parts)


cdef inline tuple tuple_from(list items, Py_ssize_t start):
    cdef Py_ssize_t at
    cdef tuple made = PyTuple_New(len(items) - start)
    for at in range(len(made)):
        fill(made, at, items[start + at])
    return made


cdef Term new_term(object value, Layout layout, str sort):
    cdef Term term = Term.__new__(Term)
    term.value, term.layout, term.sort, term.parts = value, layout, sort, ()
    term.owner = term.home = term.form = term.anchor = -1
    return term


@cython.final
@cython.no_gc
cdef class Resolver:
    """The walk that makes terms. Containers keep their stored order, and nothing is checked but patterns.

    `terms` has each "tree", "binder" and "local" term after its parts, but for the locals that close a cycle.
    `unscoped` has the terms with one for each object or spelling. `brought` maps the key of a free symbol or
    dag node to the symbols that are to come in its place: a variable `captures` if it is visible there and is
    one of those.
    """

    cdef readonly list terms, unscoped, owners
    cdef readonly dict binders  # For each "bound" term, the first place where a pattern has it.
    cdef Stack stack
    cdef Scope scope
    cdef Table memo  # The values are places in `terms`.
    cdef list variables  # For each owner, its "bound" terms by slot. None stands for one that is not met yet.
    cdef dict by_key, brought
    cdef set marked
    cdef list open_terms, results
    cdef Py_ssize_t explored
    cdef uint64_t steps
    cdef bint is_busy

    def __cinit__(self, dict brought=None):
        self.terms, self.unscoped, self.owners, self.open_terms, self.results = [], [], [], [], []
        self.by_key, self.variables, self.binders, self.marked = {}, [], {}, set()
        self.brought = brought
        self.scope = Scope(False)
        self.scope.trusting = True

    def __dealloc__(self):
        stack_release(&self.stack)
        table_release(&self.memo)

    cpdef object explore(self, object root):
        """The term of a value, or the value if it is an atom. All unscoped terms get their parts too."""
        cdef Term term, inside
        result = self.run(root, False)
        while self.explored < len(self.unscoped):
            term = self.unscoped[self.explored]
            self.explored += 1
            if term.sort != "name":
                inside = self.run(term.value, True)
                self.terms.pop()
                term.layout, term.parts, term.read = inside.layout, inside.parts, inside.read
                if inside.owner >= 0:
                    term.owner, term.height = inside.owner, inside.height
                    self.owners[term.owner] = term
        return result

    def inside(self, value):
        """The term of a value that has fields. The unscoped terms in it are left without parts."""
        if not NODE <= plan_of(<PyObject*>value).shape <= RECORD:
            raise TypeError(f"a {type(value).__name__} has no fields")
        return self.run(value, True)

    cdef object run(self, object root, bint opens):
        cdef Stack* stack = &self.stack
        if self.is_busy:  # It stays so after an error, which leaves the scope half way.
            raise ValueError("the resolver is running already, or has failed")
        self.is_busy = True
        stack_start(stack, (root,), USE)
        try:
            if opens:
                stack.top.index = 1
                self.open(root, <Layout>plan_of(<PyObject*>root).layout, "tree", 0, False)
            while stack.top != stack.frames or stack.top.index == 0:
                tick(stack)
                if stack.top.index == stack.top.count:
                    self.close(stack.top)
                else:
                    self.step(stack.top)
        except StructureError as error:
            locate(stack, error)
            raise
        self.is_busy = False
        return self.results.pop()

    cdef int step(self, Frame* frame) except -1:
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef uint8_t mode, site = 0 if level == NULL else scope.advance(level, frame)
        cdef Term term
        cdef Binder binder
        value = <object>next_child(frame, &mode)
        cdef bint shared = Py_REFCNT(<PyObject*>value) > frame.owners + 1
        cdef Layout layout = <Layout>plan_of(<PyObject*>value).layout
        cdef Plan* plan = &layout.plan
        cdef int event = scope.meet(value, plan, site)
        self.steps += TERM_COST
        if event == BOUND:
            self.results.append(self.variable_of(scope.found))
        elif event == BINDER:
            binder = scope.binders[scope.found]
            is_repeat = binder.slot != scope.found - scope.levels[binder.owner].binders
            if plan.shape == STR:
                term = new_term(value, layout, "binder")
                term.is_scoped = term.is_pattern = True
                self.terms.append(term)
                self.results.append(term)
            else:
                term = self.open(value, layout, "binder", site, True)
            term.variable = self.variable(binder.owner, binder.slot, <PyObject*>value)
            term.is_repeat = is_repeat
            self.binders.setdefault(term.variable, term)
        elif event == LOCAL:
            self.visit_local(scope.local, layout)
        elif event == INSIDE:
            self.open(value, layout, "tree", site, shared).is_pattern = site & PATTERN != 0
        elif event == FREE_NAME or plan.kind >= DAG or plan.shape == KEY:
            self.results.append(self.unscoped_term(value, layout))
        elif plan.shape < NODE or not is_entered(<PyObject*>value, plan):
            self.results.append(value)
        elif not (shared and self.reuse_memoised(value)):
            self.open(value, layout, "tree", 0, shared)
        return 0

    cdef int visit_local(self, Local local, Layout layout) except -1:
        cdef Term term
        if self.brought is not None:
            self.mark_captors(symbol_key(<object>local.member))
        if local.number >= 0:
            self.results.append(local.term)
            return 0
        local.term = term = self.open(<object>local.member, layout, "local", 0, False)
        if local.is_repeat:  # So that its children are watched, and count against the budget.
            self.stack.top.owners = 0
        define_local(self.scope, local, &self.stack, 0)
        term.home, term.slot, term.is_scoped = self.scope.levels[local.home].height - 1, local.number, True
        return 0

    cdef Term variable_of(self, Py_ssize_t at):
        cdef Binding* binding = &self.scope.bindings[at]
        return self.variable(
            binding.position >> 32, <uint32_t>binding.position, self.scope.numbers.members[binding.symbol]
        )

    @cython.boundscheck(True)
    cdef Term variable(self, uint32_t level, uint32_t slot, PyObject* symbol):
        cdef int64_t owner = self.scope.levels[level].height - 1
        cdef list variables = self.variables[owner]
        cdef Term term = variables[slot]
        if term is None:
            term = variables[slot] = new_term(<object>symbol, <Layout>plan_of(symbol).layout, "bound")
            term.owner, term.slot, term.is_scoped = owner, slot, True
        return term

    cdef Term unscoped_term(self, object value, Layout layout):
        key = symbol_key(value)
        cdef Term term = self.by_key.get(key)
        if term is None:
            sort = {"var": "free", "dag": "dag"}.get(layout.kind) or ("name" if key is value else "key")
            term = self.by_key[key] = new_term(value, layout, sort)
            self.unscoped.append(term)
        if self.brought is not None:
            self.mark_captors(key)
        return term

    cdef int mark_captors(self, object key) except -1:
        cdef Py_ssize_t at
        for symbol in self.brought.get(key, ()):
            at = self.scope.find(symbol, plan_of(<PyObject*>symbol))
            while at >= 0 and self.scope.serial_of(at) not in self.marked:
                self.marked.add(self.scope.serial_of(at))
                self.variable_of(at).captures = True
                at = self.scope.bindings[at].shadowed
        return 0

    cdef bint reuse_memoised(self, object value) except -1:
        """Take the term that a shared value has in this scope. If it has none, watch the value."""
        cdef Scope scope = self.scope
        cdef uint64_t key = scope.memo.key(scope, <PyObject*>value, 0) if scope.count else 0
        cdef Entry* entry = table_find(&self.memo, <PyObject*>value, key) if key or not scope.count else NULL
        if entry == NULL:
            if scope.count:
                scope.memo.watch(scope, &self.stack, <PyObject*>value)
            return False
        self.results.append(self.terms[entry.value])
        for symbol in scope.memo.reuse(scope, <PyObject*>value) if key else ():
            self.steps += 1
            if self.brought is not None and scope.find(symbol, plan_of(<PyObject*>symbol)) < 0:
                self.mark_captors(symbol_key(symbol))
        return True

    cdef Term open(self, object value, Layout layout, str sort, uint8_t site, bint shared):
        cdef Frame* frame = enter(&self.stack, <PyObject*>value, &layout.plan)
        cdef Term term = new_term(value, <Layout>frame.plan.layout, sort)
        cdef Level* level
        frame.shared, frame.steps, frame.number = shared, self.steps, site
        if frame.holder != NULL:
            term.read = <object>frame.holder
        if site and shared:
            frame.owners = 0
        if site or frame.plan.scoped:
            level = self.scope.enter(&self.stack, frame, site)
            if frame.plan.owns:
                term.owner = len(self.owners)
                self.owners.append(term)
                self.variables.append([None] * (level.end - level.binders))
                level.height = len(self.owners)  # Labels then tell each binder from all others.
        self.open_terms.append(term)
        return term

    cdef int close(self, Frame* frame) except -1:
        cdef Scope scope = self.scope
        cdef Level* level = scope.level_of(&self.stack, frame)
        cdef Term term = self.open_terms.pop()
        cdef Py_ssize_t start = len(self.results) - frame.count
        cdef uint64_t key = 0
        cdef bint is_memoised = frame.shared and not frame.number
        term.parts = tuple_from(self.results, start)
        PyList_SetSlice(self.results, start, start + frame.count, NULL)
        self.results.append(term)
        for part in term.parts:
            if type(part) is Term:
                term.is_scoped |= (<Term>part).is_scoped
                if (<Term>part).height and (<Term>part).sort in ("tree", "binder", "local"):
                    term.height = max(term.height, (<Term>part).height)
        term.height += term.owner >= 0
        if term.sort == "binder":
            term.is_scoped = term.is_pattern = True
        if level != NULL:
            scope.leave(level, frame)
        if scope.memo.is_watching(&self.stack, frame):
            key = scope.memo.unwatch(scope, frame.value, self.steps - frame.steps, 0, 0)
            is_memoised = key != 0
        if is_memoised:
            table_put(&self.memo, frame.value, key).value = len(self.terms)
            self.steps = frame.steps
        self.terms.append(term)
        pop(&self.stack)
        return 0
