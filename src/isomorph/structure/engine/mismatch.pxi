# The paths to the place where a comparison has stopped.

cdef tuple mismatch_paths(Comparison walk, int outcome):
    """The two paths to the mismatch, and whether they reach the very children that were read last."""
    cdef Frame* end = walk.left.top + (outcome != UNEVEN)
    cdef Frame* left = path_end(&walk.left, end)
    cdef Frame* right = walk.right.frames + (left - walk.left.frames)
    cdef Py_ssize_t index
    to_left, to_right = path_to(&walk.left, left), path_to(&walk.right, right)
    if left > walk.left.top and outcome == UNMATCHED:
        return *unmatched_items(to_left, to_right, walk.unmatched[0], walk.unmatched[1]), False
    if left > walk.left.top or (<Layout>left.plan.layout).opaque:
        return to_left, to_right, left > walk.left.top
    index = left.index - (left < end)
    if left.plan.shape >= ORDERED:
        steps = key_steps(walk, left, right, index)
    elif left.plan.shape == RECORD:
        steps = field_steps(left, right, index)
    else:
        position = index - left.plan.count
        steps = ("array_item", position, index < left.count, position, index < right.count)
    kind, left_key, left_has, right_key, right_has = steps
    return (
        getattr(to_left, kind if left_has else kind + "_missing")(left_key),
        getattr(to_right, kind if right_has else kind + "_missing")(right_key),
        False,
    )


cdef tuple key_steps(Comparison walk, Frame* left, Frame* right, Py_ssize_t index):
    if walk.left_scope is not None:
        walk.left_scope.retreat(&walk.left, left)
        walk.right_scope.retreat(&walk.right, right)
    cdef KeyOrder ours = ranked_keys(walk, &walk.left, left, index)
    cdef KeyOrder theirs = ranked_keys(walk, &walk.right, right, index)
    return ("map_item", *parting(ours.keys, ours.ranks, theirs.keys, theirs.ranks))


cdef KeyOrder ranked_keys(Comparison walk, Stack* side, Frame* frame, Py_ssize_t index):
    cdef KeyOrder order = KeyOrder((), (<tuple>frame.source)[index::entry_width(frame)], None)
    order.pending = [i for i, rank in enumerate(order.ranks) if rank[0] == 2]
    walk.prober(side).probe_keys(order, frame.mode)
    return order


cdef tuple unmatched_items(object to_left, object to_right, list ours, list theirs):
    """The paths to the first item of each unordered field that the other lacks, given their encodings."""
    cdef Py_ssize_t i = first_spare(ours, theirs), j = first_spare(theirs, ours)
    if i < 0 and j < 0:  # They differ in the fields of a variable or a dag node.
        return to_left, to_right
    return (
        to_left.array_item(i) if i >= 0 else to_left.array_item_missing(len(ours)),
        to_right.array_item(j) if j >= 0 else to_right.array_item_missing(len(theirs)),
    )


cdef Py_ssize_t first_spare(list ours, list theirs) except -2:
    spare = Counter(theirs)
    for at, item in enumerate(ours):
        if not spare[item]:
            return at
        spare[item] -= 1
    return -1


cdef tuple field_steps(Frame* left, Frame* right, Py_ssize_t index):
    ours = tuple([field_name(left, i) for i in range(index, left.count)])
    theirs = tuple([field_name(right, i) for i in range(index, right.count)])
    return ("attr", *parting(ours, list(ours), theirs, list(theirs)))


cdef tuple parting(tuple ours, list our_ranks, tuple theirs, list their_ranks):
    """The key to blame on each side, given the keys that remain there.

    Returns the left key, whether the left side has it, and the same two for the right.
    """
    cdef bint only_ours = len(ours) > 0 and our_ranks[0] not in their_ranks
    cdef bint only_theirs = len(theirs) > 0 and their_ranks[0] not in our_ranks
    if only_ours and (not only_theirs or our_ranks[0] < their_ranks[0]):
        return ours[0], True, ours[0], False
    if only_theirs:
        return theirs[0], False, theirs[0], True
    return ours[0], True, theirs[0], True


def get_first_structural_mismatch(lhs, rhs, bint map_free_vars=False, bint skip_tensor_content=False):
    """The paths to the first place where two values differ, or None if they are equal.

    >>> import isomorph as iso
    >>> iso.get_first_structural_mismatch({"shape": [2, 3]}, {"shape": [2, 4]})
    (<root>['shape'][1], <root>['shape'][1])
    >>> iso.get_first_structural_mismatch([1, 2], [1])
    (<root>[1], <root>[<missing:1>])
    """
    cdef list chain = []
    cdef int outcome = new_comparison(lhs, rhs, map_free_vars, skip_tensor_content, True).run_to_end(chain)
    cdef Comparison comparison
    if outcome == SAME:
        return None
    to_left = to_right = AccessPath.root()
    for comparison in chain:
        last = comparison is chain[len(chain) - 1]
        left, right, exact = mismatch_paths(comparison, outcome if last else DIFFERENT)
        to_left, to_right = to_left._extended(left), to_right._extended(right)
        if last or not exact:
            return to_left, to_right
        to_left, to_right = to_left.attr("key"), to_right.attr("key")
