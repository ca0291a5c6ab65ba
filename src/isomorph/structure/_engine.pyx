# cython: language_level=3, auto_pickle=False, boundscheck=False, wraparound=False, cdivision=True
"""The hot walks and the node constructor: one extension, so that the parts inline into each other."""

include "engine/cpython.pxi"
include "engine/table.pxi"
include "engine/layout.pxi"
include "engine/construct.pxi"
include "engine/numbering.pxi"
include "engine/order.pxi"
include "engine/stack.pxi"
include "engine/output.pxi"
include "engine/encode.pxi"
include "engine/hash.pxi"
include "engine/compare.pxi"
