# The paths of terms.

cpdef object path_to_part(Term term, Py_ssize_t at, object path):
    """The path of a part of the term at `path`. None for a key of a mapping, or inside an array."""
    if term is None or not 0 <= at < len(term.parts):
        raise IndexError("the term has no such part")
    cdef Layout layout = term.layout
    cdef Py_ssize_t item = at - layout.plan.count
    if not has_path(term, at):
        return None
    if item < 0:
        return path.attr(layout.names[layout.compared[at]])
    if layout.plan.shape < ORDERED:
        return path.array_item(item)
    key = term.parts[at if layout.plan.shape == SET else at - 1]
    return path.map_item((<Term>key).value if type(key) is Term else key)


cdef inline bint has_path(Term term, Py_ssize_t at) noexcept:
    cdef Plan* plan = &term.layout.plan
    cdef bint is_key = ORDERED <= plan.shape <= MAPPING and at >= plan.count and (at - plan.count) % 2 == 0
    return not (is_key or term.layout.opaque)


def first_paths(Term root not None, wanted):
    """Each wanted term that a path can reach, parents first, with the first such path. It marks the terms."""
    cdef list found = [(root, AccessPath.root())] if root in wanted else []
    # The open terms, and the next part of each. Paths are made only down to a wanted term.
    cdef list opened = [root], places = [0], paths = [AccessPath.root()]
    cdef Py_ssize_t at, depth = 0
    cdef Term holder, term
    root.marks |= IS_ENTERED
    while depth >= 0:
        holder, at = opened[depth], places[depth]
        if at == len(holder.parts):
            del opened[depth], places[depth], paths[depth:]
            depth -= 1
            continue
        places[depth] = at + 1
        part = holder.parts[at]
        if type(part) is not Term or (<Term>part).marks & IS_ENTERED or not has_path(holder, at):
            continue
        term, depth = part, depth + 1
        term.marks |= IS_ENTERED
        opened.append(term)
        places.append(0)
        if term in wanted:
            for at in range(len(paths) - 1, depth):
                paths.append(path_to_part(opened[at], places[at] - 1, paths[at]))
            found.append((term, paths[depth]))
    return found
