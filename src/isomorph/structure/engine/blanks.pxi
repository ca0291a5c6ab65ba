# Pairs the blanks of two summaries. These are the loops of `diff` that see every item of a program.

cdef double BYPASS = 0.25  # The cost of using an added or removed binding, which may be no change of its own.
cdef object unmet = object()


cdef inline object address_of(object value):
    return <uintptr_t><PyObject*>value


@cython.final
cdef class Agreement:
    """Tells that two subtrees are equal from their summaries alone, so that the walk need not enter them.

    `scopes` has the walk's open scopes. `one_sided` has, for each side, what an added or removed item brings.
    The classes in `handled` are compared in a way of their own.
    """

    cdef Summariser left, right
    cdef dict forth, back, scopes, left_only, right_only, handled
    cdef set failed  # Pairs of dag nodes that hold a difference. The summaries keep them alive.

    def __cinit__(self, summaries, partners, scopes, one_sided, handled):
        self.left, self.right = <Summariser?>summaries[0], <Summariser?>summaries[1]
        self.forth, self.back = partners
        self.left_only, self.right_only = one_sided
        self.scopes, self.handled, self.failed = scopes, handled, set()

    def passes(self, x, y):
        """Whether two parts are plainly equal here. If so, their binders and new dag nodes are paired."""
        cdef Summary left = self.left.of(x), right = self.right.of(y)
        cdef Term p, q
        cdef Py_ssize_t at
        if not says_all(left, right):
            return False
        cdef tuple ours = left.blanks, theirs = right.blanks
        if ours and (ours[0] is x or theirs[0] is y):
            return ours[0] is x and theirs[0] is y and self.pair_all((x,), (y,), [])
        cdef list paired = []
        for at in range(len(left.binders)):
            p, q = left.binders[at], right.binders[at]
            if not binds_alike(p, q) or p.variable.owner not in self.scopes:
                return self.take_back(paired)
            if address_of(p.variable) in self.forth or address_of(q.variable) in self.back:
                return self.take_back(paired)
            self.pair(p.variable, q.variable, paired)
        if not self.pair_all(ours, theirs, paired):
            return False
        for at, p in enumerate(left.binders):
            self.scopes[p.variable.owner].pairs.append(paired[at])
        return True

    def passes_below(self, x, y):
        """Whether the operands of two dag nodes are plainly equal. If so, they are paired."""
        cdef Summary left = self.left.of(x), right = self.right.of(y)
        if left.binders != () or right.binders != () or len(left.blanks) != len(right.blanks):
            return False
        return len(left.blanks) > 1 and self.pair_all(left.blanks[1:], right.blanks[1:], [])

    cdef bint pair_all(self, tuple ours, tuple theirs, list paired) except -1:
        """Whether these blanks are partners, or are new dag nodes whose own blanks are, to any depth."""
        cdef list stack = []
        cdef Summary left, right
        cdef Py_ssize_t at = 0
        while True:
            if at == len(ours):
                if not stack:
                    return True
                ours, theirs, at = stack.pop()
                at += 1
            elif at == 0 and self.holds_failure(ours, theirs):
                break
            elif self.are_paired(ours[at], theirs[at]):
                at += 1
            else:
                x, y = ours[at], theirs[at]
                if not self.may_pair(x, y):
                    break
                left, right = self.left.of(x), self.right.of(y)
                stack.append((ours, theirs, at))
                if not says_all(left, right) or left.binders:
                    break
                self.pair(x, y, paired)
                ours, theirs, at = left.blanks, right.blanks, 0
        # So that the walk, on its way down to the difference, does not come here again from each level.
        for ours, theirs, at in stack:
            self.failed.add((address_of(ours[at]), address_of(theirs[at])))
        return self.take_back(paired)

    cdef bint holds_failure(self, tuple ours, tuple theirs) except -1:
        for x, y in zip(ours, theirs) if self.failed else ():
            if (address_of(x), address_of(y)) in self.failed and not self.are_paired(x, y):
                return True
        return False

    cdef inline bint are_paired(self, object x, object y) except -1:
        return self.forth.get(address_of(x)) is y and self.back.get(address_of(y)) is x

    cdef bint may_pair(self, object x, object y) except -1:
        if type(x) is not type(y) or type(x) in self.handled or type(x) is Term:
            return False
        if address_of(x) in self.forth or address_of(y) in self.back or plan_of(<PyObject*>x).kind != DAG:
            return False
        return address_of(x) not in self.left_only and address_of(y) not in self.right_only

    cdef inline int pair(self, object x, object y, list paired) except -1:
        self.forth[address_of(x)], self.back[address_of(y)] = y, x
        paired.append((x, y))
        return 0

    cdef bint take_back(self, list paired) except -1:
        for x, y in paired:
            del self.forth[address_of(x)], self.back[address_of(y)]
        return False


cdef bint says_all(Summary left, Summary right) except -1:
    """Whether two subtrees are equal if their blanks and binders pair."""
    if left.shape != right.shape or left.binders is None or right.binders is None:
        return False
    return len(left.blanks) == len(right.blanks) and len(left.binders) == len(right.binders)


cdef bint binds_alike(Term p, Term q) except -1:
    if p.is_repeat or q.is_repeat or type(p.value) is not type(q.value) or p.layout is not q.layout:
        return False
    return len(p.parts) == 0 or all(map(plainly_same, p.parts, q.parts))


cpdef bint plainly_same(object x, object y) except -1:
    return type(x) is type(y) and (x is None or type(x) in (int, str, bool)) and x == y


def alignment_cost(steps, tuple items not None, tuple known not None, tuple met not None):
    """Estimate the changes in these steps of an alignment, by pairing the blanks as the walk would.

    Each argument but the first has both sides: their summaries, their partners, and the blanks that earlier
    steps have met. Those map to a partner or to None, and the new ones are added.
    """
    cdef dict forth, back, met_left, met_right
    cdef Summary ours, theirs
    cdef Py_ssize_t at
    cdef double worst, total = 0
    our_items, their_items = items
    forth, back = known
    met_left, met_right = met
    for i, j in steps:
        if i is None or j is None:
            side = i is None
            for blank in (their_items[j] if side else our_items[i]).blanks:
                if address_of(blank) not in (back if side else forth):
                    (met_right if side else met_left).setdefault(address_of(blank), None)
            total += 1
            continue
        ours, theirs = <Summary?>our_items[i], <Summary?>their_items[j]
        worst = ours.shape != theirs.shape
        for at in range(min(len(ours.blanks), len(theirs.blanks))):
            a, b = ours.blanks[at], theirs.blanks[at]
            a_key, b_key = address_of(a), address_of(b)
            a_mate = met_left.get(a_key, unmet) if a_key not in forth else forth[a_key]
            if a_mate is b:
                continue
            b_mate = met_right.get(b_key, unmet) if b_key not in back else back[b_key]
            if a_mate is unmet and b_mate is unmet:
                met_left[a_key], met_right[b_key] = b, a
            else:
                worst = max(worst, BYPASS if a_mate is None or b_mate is None else 1)
        total += worst
    return total
