# A hash table with linear probing, keyed by an address and one more word. No entry is ever removed.

cdef struct Entry:
    PyObject* key
    uintptr_t tag
    uint64_t value
    uint32_t size
    uint32_t traits

cdef struct Table:
    Entry* entries
    size_t mask
    size_t used


cdef inline uint64_t mix(uint64_t state, uint64_t word) noexcept:
    state = (((state << 23) | (state >> 41)) ^ word) * 0x9E3779B97F4A7C15ULL
    return state ^ (state >> 32)


cdef inline Entry* table_seat(Table* table, PyObject* key, uintptr_t tag) noexcept:
    """The entry that has this key, or else the empty one where it would go."""
    cdef size_t at = <size_t>(((<uint64_t><uintptr_t>key + tag * 31) * 0x9E3779B97F4A7C15ULL) >> 32)
    cdef Entry* entry
    while True:
        entry = &table.entries[at & table.mask]
        if (entry.key == key and entry.tag == tag) or entry.key == NULL:
            return entry
        at += 1


cdef inline Entry* table_find(Table* table, PyObject* key, uintptr_t tag) noexcept:
    if table.used == 0:
        return NULL
    cdef Entry* entry = table_seat(table, key, tag)
    return entry if entry.key != NULL else NULL


cdef int table_grow(Table* table) except -1:
    cdef Table old = table[0]
    cdef size_t capacity = 4 * (old.mask + 1) if old.entries != NULL else 16
    cdef size_t i
    cdef Entry* entries = <Entry*>PyMem_Calloc(capacity, sizeof(Entry))
    if entries == NULL:
        raise MemoryError()
    table.entries = entries
    table.mask = capacity - 1
    if old.entries != NULL:
        for i in range(old.mask + 1):
            if old.entries[i].key != NULL:
                table_seat(table, old.entries[i].key, old.entries[i].tag)[0] = old.entries[i]
        PyMem_Free(old.entries)
    return 0


cdef inline Entry* table_put(Table* table, PyObject* key, uintptr_t tag, bint hold=True) except NULL:
    """Find or add an entry. Holding the key stops a later object from taking its address."""
    if table.used * 3 >= table.mask * 2:
        table_grow(table)
    cdef Entry* entry = table_seat(table, key, tag)
    if entry.key == NULL:
        entry.key = key
        entry.tag = tag
        table.used += 1
        if hold:
            Py_INCREF(key)
    return entry


cdef void table_release(Table* table) noexcept:
    """Free a table that holds its keys."""
    cdef size_t i
    if table.entries != NULL:
        for i in range(table.mask + 1):
            Py_XDECREF(table.entries[i].key)
        PyMem_Free(table.entries)
    table.entries = NULL
    table.mask = table.used = 0
