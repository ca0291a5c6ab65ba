"""The methods that compiled code knows, each as a function that takes the receiver first."""

from typing import Any

import numpy as np

from isomorph.compiler.frontend import prelude
from isomorph.compiler.primitives import arrays, language, updates
from isomorph.compiler.primitives.library import decompositions, rearranging

_AS_IN_NUMPY = """all any argmax argmin argpartition argsort clip cumprod cumsum diagonal dot max mean min
    nonzero prod ravel repeat reshape round searchsorted squeeze std sum swapaxes take trace transpose var"""

# These are right only for NumPy's own arrays.
ARRAY_METHODS: dict[str, Any] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    "astype": arrays.astype,
    "flatten": rearranging.flatten,
}
METHODS: dict[str, Any] = {
    **ARRAY_METHODS,
    "copy": language.shallow_copy,
    "count": language.count_of,
    "get": prelude.get,
    "index": language.index_of,
    "item": language.only_item,
    "items": prelude.items,
    "keys": prelude.keys,
    "tolist": language.to_list,
    "values": prelude.values,
}

# Functions that give what these methods and functions would leave in their first argument.
CHANGES: dict[object, Any] = {
    "append": updates.appended,
    "extend": prelude.extended,
    "fill": rearranging.filled,
    "insert": prelude.inserted,
    "pop": prelude.popped,
    "reverse": prelude.turned,
    "sort": prelude.ordered,
    "update": prelude.merged,
    np.fill_diagonal: rearranging.with_diagonal,
    np.put_along_axis: rearranging.with_along_axis,
}

UFUNC_METHODS: dict[tuple[np.ufunc, str], Any] = {
    (np.add, "at"): updates.add_at,
    (np.subtract, "at"): prelude.subtract_at,
    (np.maximum, "accumulate"): decompositions.running_max,
    (np.minimum, "accumulate"): decompositions.running_min,
    (np.logaddexp, "reduce"): decompositions.log_sum_exp,
}
