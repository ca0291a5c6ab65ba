# A set of rules, as a decision tree whose leaves have the few patterns that may still match.

@cython.final
cdef class Template:
    """A template as steps that each fill a register. The first registers hold the terms of the holes.

    A step is a value to rebuild, its layout, what was read out of it, and the registers of its parts. Or it
    is a constant, with None for the rest. `rename(terms, free sets)` gives new constants by register.
    """

    cdef tuple holes, steps
    cdef Py_ssize_t result
    cdef object rename
    cdef readonly tuple free
    cdef readonly bint is_built  # The result is no hole's term, and no variable or dag node of the template.

    def __init__(self, tuple holes, tuple steps, Py_ssize_t result, rename, tuple free, bint is_built):
        self.holes, self.steps, self.result = holes, steps, result
        self.rename, self.free, self.is_built = rename, free, is_built

    @cython.boundscheck(True)
    cdef object filled(self, dict terms, Rewriter context):
        cdef list registers = [terms[name] for name in self.holes]
        cdef dict names = None if self.rename is None else self.rename(terms, free_sets_of(context))
        cdef Layout layout
        cdef tuple operands
        for value, layout, read, operands in self.steps:
            if layout is not None:
                value = with_children(value, layout, read, [registers[at] for at in operands], False)
            elif names:
                value = names.get(len(registers), value)
            registers.append(value)
        return registers[self.result]


@cython.final
cdef class Case:
    """One order of one rule's pattern. `template` is a Template or a function."""

    cdef readonly Pattern pattern
    cdef readonly object rule, when, template

    def __init__(self, rule, Pattern pattern not None, when, template):
        self.rule, self.pattern, self.when, self.template = rule, pattern, when, template


@cython.final
cdef class Decision:
    """A node of the tree. It asks for the class of the part at `path`, or else for its atom or identity.

    A branch is None until a value takes it, and then `grow(decision, key)` makes it. So the tree, which could
    be exponential, has only the parts that are used. A leaf has no path.
    """

    cdef readonly tuple cases, path
    cdef readonly bint asks_value
    cdef readonly object asked
    cdef dict branches

    def __init__(self, tuple cases not None, tuple path, bint asks_value, asked, keys):
        self.cases, self.path, self.asks_value, self.asked = cases, path, asks_value, asked
        self.branches = dict.fromkeys([*keys, absent])


cpdef object test_key(object part, bint asks_value):
    """What a decision branches on. Equal values have equal keys."""
    if not asks_value:
        return (<Layout>plan_of(<PyObject*>part).layout).description
    return part if type(part) is int or type(part) is str else <uintptr_t><PyObject*>part


cdef object part_at(object value, tuple path):
    cdef Layout layout
    cdef Py_ssize_t at
    cdef PyObject* part
    for at in path:
        layout = <Layout>plan_of(<PyObject*>value).layout
        if layout.plan.shape == NODE:
            if not 0 <= at < layout.plan.count:
                return absent
            part = slot_at(<PyObject*>value, layout.plan.offsets[at])[0]
            if part == NULL:
                return absent
            value = <object>part
        else:
            parts = counted_parts(value, layout)[1]
            if not 0 <= at < len(parts):
                return absent
            value = parts[at]
    return value


@cython.final
cdef class RuleSet:
    """`symbols` are free in some pattern or template. terms/rules.py gives the three functions.

    `uncaptured(case, terms, result, free sets)` mends what a function has built if that captures a variable.
    `spans(class of a result, class of a node)` gives the ignored fields that the one takes from the other.
    """

    cdef Decision root
    cdef object grow, uncaptured, spans
    cdef readonly tuple symbols

    def __init__(self, Decision root not None, tuple symbols not None, grow, uncaptured, spans):
        self.root, self.symbols = root, symbols
        self.grow, self.uncaptured, self.spans = grow, uncaptured, spans

    def __call__(self, node):
        cdef Rewriter context = running.get()
        return self.applied(node, None if context is None or context.is_over else context, False)

    cdef object applied(self, object node, Rewriter context, bint is_own):
        """The replacement, or the node. The context `is_own` if it was given this very set."""
        cdef Decision decision = self.root
        cdef Case case
        while decision.path is not None:
            part = part_at(node, decision.path)
            key = absent if part is absent else test_key(part, decision.asks_value)
            branch = decision.branches.get(key, absent)
            if branch is absent:
                key, branch = absent, decision.branches[absent]
            if branch is None:
                branch = decision.branches[key] = self.grow(decision, key)
            decision = branch
        for case in decision.cases:
            terms = case.pattern.matched(node, context)
            if terms is None:
                continue
            if context is not None and context.first_bound(case.pattern.free, is_own, False):
                continue
            if case.when is not None and not case.when(**terms):
                continue
            if type(case.template) is Template:
                result = self.filled(case, terms, node, context, is_own)
            else:
                result = self.called(case, terms, node, context)
                if result is None:
                    continue
            if is_own:
                context.last_rule = case.rule
            return result
        return node

    cdef object filled(self, Case case, dict terms, object node, Rewriter context, bint is_own):
        cdef Template template = <Template>case.template
        captured = None if context is None else context.first_bound(template.free, is_own, True)
        if captured:
            raise StructureError(
                f"{case.rule!r} would put {captured[0]!r} where a binder captures it; "
                "rewrite that binder's body instead"
            )
        result = template.filled(terms, context)
        return self.with_spans(result, node) if template.is_built else result

    cdef object called(self, Case case, dict terms, object node, Rewriter context):
        cdef uint64_t before = scoped_nodes_made
        result = case.template(**terms)
        if result is None or plan_of(<PyObject*>result).shape < NODE:
            return result
        if scoped_nodes_made != before or has_scoped_records:
            result = self.uncaptured(case, terms, result, free_sets_of(context))
        # If nothing else refers to it, the function has built it.
        if Py_REFCNT(<PyObject*>result) == 1 and plan_of(<PyObject*>result).kind != VAR:
            return self.with_spans(result, node)
        return result

    cdef object with_spans(self, object result, object node):
        cdef Layout layout = <Layout>plan_of(<PyObject*>result).layout, other
        if len(layout.compared) == len(layout.names) or layout.plan.kind == SINGLETON:
            return result
        cdef tuple spans = self.spans(type(result), type(node))
        if not spans:
            return result
        layout, own = all_parts(result, layout)
        other, theirs = all_parts(node, <Layout>plan_of(<PyObject*>node).layout)
        cdef list parts = list(own)
        cdef bint has_changed = False
        for name, default in spans:
            at, span = layout.names.index(name), theirs[other.names.index(name)]
            is_default = parts[at] is default or (type(parts[at]) is type(default) and parts[at] == default)
            if is_default and span is not parts[at] and span is not absent:
                parts[at], has_changed = span, True
        return build_value(type(result), layout, layout.names, parts, False) if has_changed else result


cdef object free_sets_of(Rewriter context):
    """One for a whole rewrite, which keeps that linear."""
    if context is not None and context.free_sets is not None:
        return context.free_sets
    from isomorph.structure.terms.free_sets import FreeSets

    sets = FreeSets()
    if context is not None:
        context.free_sets = sets
    return sets
