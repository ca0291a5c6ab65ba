# The phases of the matcher that make no guess, and that pair nearly every vertex: anchoring and growing.

cdef enum:
    UNMATCHED = -1
    PROGRESS_EVERY = 1024
    HUB = 32  # From so many neighbours, `Overlaps` is quicker than comparing each with each.


@cython.final
cdef class Side:
    """A `Half`, with its parts at hand."""

    cdef list mates
    cdef Rows below, above
    cdef object whole, around, users
    cdef set calls, pinned
    cdef dict parameters, roles
    cdef object sorts

    def __cinit__(self, half):
        graph, signatures, self.mates = half
        self.below, self.above = Rows(graph.below), Rows(graph.above)
        self.calls, self.pinned = graph.calls, graph.pinned
        self.parameters, self.roles, self.sorts = graph.parameters, graph.roles, graph.sorts or None
        self.whole, self.around, self.users = signatures.whole, signatures.around, signatures.up[2]

    cdef inline Py_ssize_t mate(self, Py_ssize_t vertex) except -2:
        return self.mates[vertex]

    cdef inline Rows edges(self, bint upward):
        return self.above if upward else self.below

    cdef list unmatched(self, Rows rows, Py_ssize_t vertex):
        cdef Py_ssize_t at, start = rows.starts[vertex], end = rows.starts[vertex + 1]
        return [rows.targets[at] for at in range(start, end) if self.mate(rows.targets[at]) == UNMATCHED]

    cdef inline int kind(self, vertex) except -1:
        return (vertex in self.calls) + 2 * (vertex in self.parameters)

    cdef inline object sort(self, vertex):
        return None if self.sorts is None else self.sorts.get(vertex)

    cdef bint has_mate_outside(self, Rows rows, Py_ssize_t vertex, Rows others, Py_ssize_t other) except -1:
        """Whether a neighbour of `vertex` has a partner that is no neighbour of `other`."""
        cdef Py_ssize_t at, mate
        for at in range(rows.starts[vertex], rows.starts[vertex + 1]):
            mate = self.mate(rows.targets[at])
            if mate != UNMATCHED and not others.links(other, mate):
                return True
        return False


@cython.final
cdef class Growth:
    """Fills in the `mates` of two halves, with a left vertex `x` and a right vertex `y` for each pair."""

    cdef Side left, right
    cdef object overlaps, pair_parameters, progress
    cdef list fresh  # The left vertices of the pairs whose neighbours have not been looked at.
    cdef readonly list doubtful  # Pairs with neighbours that did not plainly agree.
    cdef readonly list linked  # The left vertices, in the order in which they were paired.

    def __cinit__(self, left, right, overlaps, pair_parameters, progress):
        self.left, self.right, self.linked = Side(left), Side(right), overlaps.linked
        self.overlaps, self.pair_parameters, self.progress = overlaps, pair_parameters, progress
        self.fresh, self.doubtful = [], []

    def resume(self, border):
        """Go on from the matched left vertices of `border`, after pairs have been released."""
        self.progress = None
        self.overlaps.forget()
        self.fresh.extend(border)

    cpdef bint are_free(self, Py_ssize_t x, Py_ssize_t y) except -1:
        return self.left.mate(x) == UNMATCHED and self.right.mate(y) == UNMATCHED

    cpdef bint may_pair(self, x, y) except -1:
        if self.left.kind(x) != self.right.kind(y) or self.left.sort(x) != self.right.sort(y):
            return False
        return x not in self.left.pinned and y not in self.right.pinned

    cpdef link(self, x, y):
        self.left.mates[x], self.right.mates[y] = y, x
        self.linked.append(x)
        self.fresh.append(x)
        if self.progress is not None and len(self.linked) % PROGRESS_EVERY == 0:
            self.progress(PROGRESS_EVERY)

    cpdef pair(self, x, y):
        """Link two vertices and, if they are graphs, their parameters."""
        self.link(x, y)
        if x in self.left.parameters:
            for p, q in self.pair_parameters(x, y):
                if self.are_free(p, q):
                    self.link(p, q)

    cpdef pair_if_plain(self, x, y):
        if self.are_free(x, y) and self.may_pair(x, y) and not self.is_contradicted(x, y):
            self.pair(x, y)

    cdef bint is_contradicted(self, Py_ssize_t x, Py_ssize_t y) except -1:
        """Whether a matched neighbour of either has a partner that is no neighbour of the other."""
        cdef Side left = self.left, right = self.right
        cdef int upward
        for upward in range(2):
            ours, theirs = left.edges(upward), right.edges(upward)
            if ours.count(x) >= HUB or theirs.count(y) >= HUB:
                if len(set(self.overlaps.between(x, y, upward))) > 1:
                    return True
            elif left.has_mate_outside(ours, x, theirs, y) or right.has_mate_outside(theirs, y, ours, x):
                return True
        return False

    cpdef anchor(self, ours, our_keys, theirs, their_keys):
        """Among some vertices of each side, pair those whose key is unique on both."""
        cdef dict others = unique(theirs, their_keys)
        for key, x in unique(ours, our_keys).items():
            if x is not None and (y := others.get(key)) is not None:
                self.pair_if_plain(x, y)

    def grow(self):
        """From each new pair, pair the neighbours that have the same signatures and no rival."""
        while self.fresh:
            x = self.fresh.pop()
            y = self.left.mates[x]
            is_doubtful = self.grow_toward(x, y, False)
            if self.grow_toward(x, y, True) or is_doubtful:
                self.doubtful.append((x, y))

    cdef bint grow_toward(self, Py_ssize_t x, Py_ssize_t y, bint upward) except -1:
        """True if that leaves a left neighbour without a partner, although there were candidates."""
        cdef Side left = self.left, right = self.right
        ps = left.unmatched(left.edges(upward), x)
        if not ps or not (qs := right.unmatched(right.edges(upward), y)):
            return False
        if len(ps) == len(qs) == 1:
            if left.around[ps[0]] == right.around[qs[0]]:
                self.pair_if_plain(ps[0], qs[0])
        else:
            self.anchor(set(ps), left.around, set(qs), right.around)
            if not upward:
                self.pair_lookalikes(left.below.row(x), right.below.row(y))
        return len(left.unmatched(left.edges(upward), x)) > 0

    cdef pair_lookalikes(self, list ps, list qs):
        """Pair operands that no signature tells apart: first by their roles, and then by position."""
        cdef Side left = self.left, right = self.right
        if left.roles and right.roles:
            ours = {p: (left.whole[p], left.roles[p]) for p in set(ps) if p in left.roles}
            theirs = {q: (right.whole[q], right.roles[q]) for q in set(qs) if q in right.roles}
            self.anchor(ours, ours, theirs, theirs)
        if len(ps) == len(qs):
            for p, q in zip(ps, qs):
                if left.whole[p] == right.whole[q] and left.users[p] == right.users[q]:
                    self.pair_if_plain(p, q)


cdef dict unique(vertices, keys):
    """From each key to its vertex, or to None if several have it."""
    cdef dict found = {}
    for vertex in vertices:
        key = keys[vertex]
        if found.setdefault(key, vertex) is not vertex:
            found[key] = None
    return found


def disturbed(left, right):
    """The left vertices that lack a partner, or have one with other labels or other operands."""
    cdef Side ours = Side(left), theirs = Side(right)
    cdef list our_ops = left.graph.op, their_ops = right.graph.op
    cdef list our_labels = left.graph.exact, their_labels = right.graph.exact
    cdef list found = []
    cdef Py_ssize_t x, y
    for x in range(len(ours.mates)):
        y = ours.mate(x)
        if y == UNMATCHED or our_ops[x] != their_ops[y] or our_labels[x] != their_labels[y]:
            found.append(x)
        elif [ours.mates[p] for p in ours.below.row(x)] != theirs.below.row(y):
            found.append(x)
    return found
