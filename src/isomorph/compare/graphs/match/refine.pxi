# The hashes of `signatures.py`. Each array has an item for each vertex.

cdef inline uint64_t mixed(uint64_t state, uint64_t item) noexcept:
    """SplitMix64's finaliser. Unlike the hash of a tuple it is far from linear, so results can be summed."""
    state = state * 0x9E3779B97F4A7C15ULL + item + 1
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9ULL
    state = (state ^ state >> 27) * 0x94D049BB133111EBULL
    return state ^ state >> 31


def merkle(const int64_t[::1] labels not None, below):
    """A hash of each label with the results for the operands. One that closes a cycle gives its label."""
    cdef Rows operands = Rows(below)
    cdef Py_ssize_t vertex, at
    cdef uint64_t state
    result = zeros(len(labels))
    cdef int64_t[::1] hashes = result
    hashes[:] = labels
    for vertex in range(len(labels)):
        state = mixed(0, labels[vertex])
        for at in range(operands.starts[vertex], operands.starts[vertex + 1]):
            state = mixed(state, hashes[operands.targets[at]])
        hashes[vertex] = state
    return result


def refined(const int64_t[::1] labels not None, const int64_t[::1] level not None, below, above):
    """A hash of each label with the `level` of the operands in order, and of the users in any order.

    `below` or `above` may be None.
    """
    cdef Rows operands = None if below is None else Rows(below)
    cdef Rows users = None if above is None else Rows(above)
    cdef Py_ssize_t vertex, at
    cdef uint64_t state
    result = zeros(len(labels))
    cdef int64_t[::1] hashes = result
    for vertex in range(len(labels)):
        state = 0
        if users is not None:
            for at in range(users.starts[vertex], users.starts[vertex + 1]):
                state += mixed(0, level[users.targets[at]])
        state = mixed(mixed(0, labels[vertex]), state)
        if operands is not None:
            for at in range(operands.starts[vertex], operands.starts[vertex + 1]):
                state = mixed(state, level[operands.targets[at]])
        hashes[vertex] = state
    return result


def combined(const int64_t[::1] first not None, const int64_t[::1] second not None):
    cdef Py_ssize_t vertex
    result = zeros(len(first))
    cdef int64_t[::1] hashes = result
    for vertex in range(len(first)):
        hashes[vertex] = mixed(mixed(0, first[vertex]), second[vertex])
    return result
