# The loops of hash-consing, which terms/subterms.py and terms/sharing.py explain.

def number_forms(list terms not None, dict numbers not None, atom_key, irregular_key):
    """Give each term the number of its class and its parts' forms, and give those whose form is not unique.

    `irregular_key(term, forms)` stands in for the forms of a term whose parts are not all in a fixed order.
    """
    cdef Term term
    cdef dict definitions = {}  # By an owner, the forms of its locals, which are part of it.
    cdef dict descriptions = {}
    cdef Py_ssize_t form, known
    cdef list forms
    cdef bytearray is_repeated = bytearray()  # By form.
    for term in terms:
        forms = [form_of(part, numbers, atom_key) for part in (<Term?>term).parts]
        if len(term.layout.unordered) or term.layout.plan.shape >= MAPPING:
            forms = [number_in(numbers, tuple(irregular_key(term, forms)))]
        if definitions and term.owner in definitions:
            forms.append(number_in(numbers, tuple(definitions.pop(term.owner))))
        forms.append(<uintptr_t>type_of(<PyObject*>term.value))
        forms.append(number_in(descriptions, term.layout.description))
        forms.append(-1 if term.variable is None else term.variable.slot)
        known = len(numbers)
        form = number_in(numbers, packed(forms))
        if term.sort == "local":
            definitions.setdefault(term.home, []).extend((term.form, form))
            continue
        term.form = form
        if form != known:
            if form >= len(is_repeated):
                is_repeated += bytes(known + 1)
            is_repeated[form] = True
    known = len(is_repeated)
    repeated = [term for term in terms if 0 <= term.form < known and is_repeated[term.form]]
    return [term for term in repeated if not term.is_pattern]


cdef inline object number_in(dict numbers, object key):
    return numbers.setdefault(key, len(numbers))


cpdef inline object form_of(object part, dict numbers, object atom_key):
    """The form of a term, or the number of an atom."""
    if type(part) is Term:
        return (<Term>part).form
    return number_in(numbers, part if type(part) is int else atom_key(part))


cdef bytes packed(list forms):
    """As bytes, which are quicker to hash and to compare than a tuple."""
    cdef bytes made = PyBytes_FromStringAndSize(NULL, 8 * len(forms))
    cdef Py_ssize_t at
    cdef int64_t word
    for at in range(len(forms)):
        word = forms[at]
        memcpy(PyBytes_AS_STRING(<PyObject*>made) + 8 * at, &word, 8)
    return made


@cython.final
cdef class Sharer:
    """The callback that maps each value to the first equal one. It leaves alone the ids in `pinned`.

    Children are shared already, so their addresses do as a key. `key_of` gives that of any value but a plain
    node or a tuple, or None to leave it. `atom_key` gives that of a number or a text.
    """

    cdef object pinned, key_of, atom_key
    cdef dict first, atoms

    def __cinit__(self, pinned, key_of, atom_key):
        self.pinned, self.key_of, self.atom_key, self.first, self.atoms = pinned, key_of, atom_key, {}, {}

    def __call__(self, old, value):
        if self.pinned and <uintptr_t><PyObject*>old in self.pinned:
            return old
        cdef Layout layout = <Layout>plan_of(<PyObject*>value).layout
        if layout.plan.shape < KEY or layout.plan.kind != TREE:
            return value  # Replacing an atom would only rebuild its parent.
        if layout.plan.shape == NODE or type(value) is tuple:
            key = self.addresses(type(value), counted_parts(value, layout)[1])
        else:
            key = self.key_of(value)
        return value if key is None else self.first.setdefault(key, value)

    cdef bytes addresses(self, object cls, tuple parts):
        """Those of the class and the parts. An atom has that of the first equal one."""
        cdef bytes key = PyBytes_FromStringAndSize(NULL, (len(parts) + 1) * sizeof(PyObject*))
        cdef PyObject** words = <PyObject**>PyBytes_AS_STRING(<PyObject*>key)
        cdef Py_ssize_t at
        words[0] = <PyObject*>cls
        for at, part in enumerate(parts, 1):
            if type(part) is int or type(part) is str:
                part = self.atoms.setdefault(part, part)
            elif type(part) is float or type(part) is bytes:
                part = self.atoms.setdefault(self.atom_key(part), part)
            words[at] = <PyObject*>part
        return key
