"""SymPy expressions, equal up to the renaming of what `Sum` and `Lambda` bind."""

import sympy

import isomorph as iso


def structure(e):
    if e.is_Symbol:  # For SymPy, a symbol with assumptions is another symbol, and so is each Dummy.
        name = e.name if e == sympy.Symbol(e.name) else sympy.srepr(e)
        return [("name", name, iso.field(role="name", binds=iso.OUTER)), ("assumptions", e.assumptions0)]
    if isinstance(e, sympy.Lambda):
        return [("signature", tuple(e.signature), iso.field(binds="expr")), ("expr", e.expr)]
    if isinstance(e, sympy.Sum):  # The last limit is the outermost, and the others may use its index.
        *inner, (index, *bounds) = e.limits
        term = sympy.Sum(e.function, *inner) if inner else e.function
        return [("index", index, iso.field(binds="term")), ("bounds", bounds), ("term", term)]
    commutes = (e.is_Add or e.is_Mul) and e.is_commutative
    return [("args", e.args, iso.field(unordered=commutes))] if e.args else [("atom", sympy.srepr(e))]


iso.register(sympy.Basic, subclasses=True, structure=structure, label=str)
