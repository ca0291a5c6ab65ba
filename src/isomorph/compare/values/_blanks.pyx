# cython: language_level=3, auto_pickle=False, wraparound=False
"""Pairs the blanks of two summaries. These are the loops of `diff` that see every item of a program."""

cimport cython

from isomorph.compare.handlers import HANDLERS
from isomorph.structure._engine import Term, layout_of

cdef double BYPASS = 0.25  # The cost of using an added or removed binding, which may be no change of its own.
cdef object unmet = object()


cdef inline object address(object value):
    return <size_t><void*>value


@cython.final
cdef class Agreement:
    """Tells that two subtrees are equal from their summaries alone, so that the walk need not enter them.

    `scopes` has the walk's open scopes. `one_sided` has, for each side, what an added or removed item brings.
    """

    cdef object of_left, of_right
    cdef dict forth, back, scopes, left_only, right_only
    cdef set failed  # Pairs of dag nodes that hold a difference. The summaries keep them alive.

    def __init__(self, summaries, pairing, scopes, one_sided):
        self.of_left, self.of_right = [each.of for each in summaries]
        self.forth, self.back = pairing.partners
        self.left_only, self.right_only = one_sided
        self.scopes, self.failed = scopes, set()

    def passes(self, x, y):
        """Whether two parts are plainly equal here. If so, their binders and new dag nodes are paired."""
        left, right = self.of_left(x), self.of_right(y)
        if not says_all(left, right):
            return False
        cdef tuple ours = left.blanks, theirs = right.blanks
        if ours and (ours[0] is x or theirs[0] is y):
            return ours[0] is x and theirs[0] is y and self.pair_all((x,), (y,), [])
        cdef list paired = []
        for p, q in zip(<tuple?>left.binders, <tuple?>right.binders):
            if not binds_alike(p, q) or p.variable.owner not in self.scopes:
                return self.take_back(paired)
            if address(p.variable) in self.forth or address(q.variable) in self.back:
                return self.take_back(paired)
            self.pair(p.variable, q.variable, paired)
        cdef Py_ssize_t at, variables = len(paired)
        if not self.pair_all(ours, theirs, paired):
            return False
        for at in range(variables):
            self.scopes[paired[at][0].owner].pairs.append(paired[at])
        return True

    def passes_below(self, x, y):
        """Whether the operands of two dag nodes are plainly equal. If so, they are paired."""
        left, right = self.of_left(x), self.of_right(y)
        if left.binders != () or right.binders != () or len(left.blanks) != len(right.blanks):
            return False
        return len(left.blanks) > 1 and self.pair_all(left.blanks[1:], right.blanks[1:], [])

    cdef bint pair_all(self, tuple ours, tuple theirs, list paired) except -1:
        """Whether these blanks are partners, or are new dag nodes whose own blanks are, to any depth."""
        cdef list stack = []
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
                left, right = self.of_left(x), self.of_right(y)
                stack.append((ours, theirs, at))
                if not says_all(left, right) or left.binders:
                    break
                self.pair(x, y, paired)
                ours, theirs, at = left.blanks, right.blanks, 0
        # So that the walk, on its way down to the difference, does not come here again from each level.
        for ours, theirs, at in stack:
            self.failed.add((address(ours[at]), address(theirs[at])))
        return self.take_back(paired)

    cdef bint holds_failure(self, tuple ours, tuple theirs) except -1:
        for x, y in zip(ours, theirs) if self.failed else ():
            if (address(x), address(y)) in self.failed and not self.are_paired(x, y):
                return True
        return False

    cdef inline bint are_paired(self, object x, object y) except -1:
        return self.forth.get(address(x)) is y and self.back.get(address(y)) is x

    cdef bint may_pair(self, object x, object y) except -1:
        if type(x) is not type(y) or type(x) in HANDLERS or type(x) is Term:
            return False
        if address(x) in self.forth or address(y) in self.back or layout_of(type(x)).kind != "dag":
            return False
        return address(x) not in self.left_only and address(y) not in self.right_only

    cdef inline int pair(self, object x, object y, list paired) except -1:
        self.forth[address(x)], self.back[address(y)] = y, x
        paired.append((x, y))
        return 0

    cdef bint take_back(self, list paired) except -1:
        for x, y in paired:
            del self.forth[address(x)], self.back[address(y)]
        return False


cdef bint says_all(object left, object right) except -1:
    """Whether two subtrees are equal if their blanks and binders pair."""
    if left.shape != right.shape or left.binders is None or right.binders is None:
        return False
    return len(left.blanks) == len(right.blanks) and len(left.binders) == len(right.binders)


cdef bint binds_alike(object p, object q) except -1:
    if p.is_repeat or q.is_repeat or type(p.value) is not type(q.value) or p.layout is not q.layout:
        return False
    for x, y in zip(<tuple?>p.parts, <tuple?>q.parts):
        if not plainly_same(x, y):
            return False
    return True


cpdef bint plainly_same(object x, object y) except -1:
    return type(x) is type(y) and (x is None or type(x) in (int, str, bool)) and x == y


def cost_of(steps, tuple items not None, tuple known not None, tuple met not None):
    """Estimate the changes in these steps of an alignment, by pairing the blanks as the walk would.

    Each argument but the first has both sides: their summaries, their partners, and the blanks that earlier
    steps have met. Those map to a partner or to None, and the new ones are added.
    """
    cdef dict forth, back, met_left, met_right
    cdef double worst, total = 0
    forth, back = known
    met_left, met_right = met
    for i, j in steps:
        if i is None or j is None:
            side = i is None
            for blank in items[side][j if side else i].blanks:
                if address(blank) not in known[side]:
                    met[side].setdefault(address(blank), None)
            total += 1
            continue
        ours, theirs = items[0][i], items[1][j]
        worst = ours.shape != theirs.shape
        for a, b in zip(<tuple?>ours.blanks, <tuple?>theirs.blanks):
            a_key, b_key = address(a), address(b)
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
