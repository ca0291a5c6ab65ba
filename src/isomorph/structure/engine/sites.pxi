# Sites: what a field declares of the values in it, and so what each of those is to a scope.
#
# A pattern holds variables and nodes, in tuples and lists to any depth. A named tuple counts as a node. A
# symbol that stands twice in a parallel pattern is one binder. Outside a pattern, an OUTER field is a use.
# These are refused:
# - A bare variable as an item of a sequential pattern, since `{x; x}` would equal `{y; y}`.
# - In a parallel pattern, a tree node whose fields are all ignored, or a node in a field whose annotation
#   allows no variable or declaration. It would bind nothing, and probably lacks `kind="var"`.

# What a child is to the scope.
cdef enum Event:
    ORDINARY
    BINDER
    BOUND  # A use of a binding.
    FREE_NAME
    LOCAL
    INSIDE  # Its parts stand in the same site, so what is known of it from elsewhere does not hold.

cdef enum:
    LARGEST_FIELD = 1 << 24  # In parts of a pattern or a field of names, which sharing cannot shorten.


cdef inline bint is_sequence(Plan* plan) noexcept:
    return plan.shape == TUPLE or plan.shape == LIST


cdef inline uint8_t site_of_child(Plan* plan, Py_ssize_t index, uint8_t site) noexcept:
    """The site of a child, given that of its parent."""
    if not plan.scoped:
        return site & (NAME | PATTERN) if is_sequence(plan) else 0
    if plan.sites[index] & OUTER and (plan.kind == VAR or not site & PATTERN):
        return plan.sites[index] & NAME  # No pattern collects it, so it is a use.
    return plan.sites[index]


cdef inline int classify(PyObject* child, Plan* plan, uint8_t site, dict readings) except -1:
    """The event for a child that has a site, if no use is bound. The caller owns the child and its layout."""
    if is_sequence(plan):
        return INSIDE
    if site & (SEQUENTIAL | UNORDERED) or plan.shape >= SEQUENCE:
        raise misplaced(<object>child, site)
    if plan.shape == STR and site & NAME:
        return BINDER if site & PATTERN else FREE_NAME
    if site & NAME and plan.kind != VAR and isinstance(<object>child, str):
        raise StructureError(f"a name must be a plain str, not a {class_name(child)}; convert it first")
    if plan.shape < NODE or not site & PATTERN:
        return ORDINARY
    if plan.kind == VAR:
        return BINDER
    if not (plan if plan.shape == NODE else plan_of_record(<object>child, plan, readings)).hands_up:
        return ORDINARY
    if plan.kind == DAG:
        raise StructureError(f"{class_name(child)} is a dag node, so it cannot hand variables to a pattern")
    return INSIDE


cdef Plan* plan_of_record(object value, Plan* plan, dict readings) except NULL:
    """The plan of this one instance. A walk meets a pattern twice, so what a hook gives is kept."""
    cdef Layout layout = <Layout>plan.layout
    if not layout.dynamic or (layout.stored and layout.read_stored(value) is not None):
        return plan
    address = <uintptr_t><PyObject*>value
    if address not in readings:
        readings[address] = layout.read_record(value), value
    return &(<Layout>readings[address][0][0]).plan


cdef int check_non_binder(Stack* patterns, Frame* owner, object value, Layout layout) except -1:
    """Have Python judge a node in a pattern that binds nothing, once for each class and field."""
    cdef Frame* frame = patterns.top
    while frame != patterns.frames and is_sequence(frame.plan):
        if frame.number & SEQUENTIAL:
            return 0  # It is a statement.
        frame -= 1
    if frame == patterns.frames:
        frame = owner
    cdef Layout holder = <Layout>frame.plan.layout
    if layout.dynamic:
        layout = layout.read_record(value)[0]
    key = frame.index, layout.description
    if holder.non_binders is None:
        holder.non_binders = set()
    if key not in holder.non_binders:
        from isomorph.structure.terms import binders

        field = holder.names[holder.compared[frame.index - 1]]
        binders.check_non_binder(type(<object>frame.value), field, type(value), layout)
        holder.non_binders.add(key)
    return 0


cdef str class_name(PyObject* value):
    return type(<object>value).__name__


cdef object misplaced(object value, uint8_t site):
    cls = type(value).__name__
    if site & (SEQUENTIAL | UNORDERED):
        field = "a sequential" if site & SEQUENTIAL else "an unordered"
        return StructureError(f"{field} field must hold a tuple or a list, not a {cls}")
    field = "a pattern" if site & PATTERN else "a field of names"
    return StructureError(f"{field} reaches through tuples and lists, but not through a {cls}")


cdef object too_large():
    return StructureError(f"a pattern or a field of names may have at most {LARGEST_FIELD:,} parts")


cdef object unsteady_pattern():
    return StructureError("a pattern held other variables when it was read again")


cdef inline bint is_declaration(Plan* plan, uint8_t site) noexcept:
    """Whether a child is INSIDE a pattern, and simple enough for the fast path."""
    return plan.declares >= 0 and site & (PATTERN | SEQUENTIAL) == PATTERN


cdef inline bint holds_only_atoms(PyObject* member, Plan* plan) noexcept:
    """True if a node plainly holds no symbol."""
    cdef Py_ssize_t index
    cdef PyObject* part
    cdef Plan* inner
    if not plan.fast_path:
        return False
    for index in range(plan.count):
        part = slot_at(member, plan.offsets[index])[0]
        inner = NULL if part == NULL else known_plan(part)
        if inner == NULL or inner.shape >= NODE:
            return False
    return True
