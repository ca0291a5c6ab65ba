# cython: language_level=3, auto_pickle=False, boundscheck=False, wraparound=False, cdivision=True
"""The hot walks and the node constructor: one extension, so that the parts inline into each other.

Every walk follows a value's *canonical form*: its parts in depth-first order, without ignored fields, with
keys sorted, and with each variable and dag node numbered where it is first met, as in de Bruijn levels.
A variable or name that a pattern binds is not numbered: it stands as its binder (see scope.pxi).
An *atom* is a value with no parts to walk. A value is *open* while a frame of the walk's stack holds it.

A walk owns what is on its stack, so hooks and threads cannot free it. It remembers only an object whose
reference count shows that it may be shared. Equality, hashes and fingerprints put keys in one order, since
that order decides which variables are bound.
"""

include "engine/cpython.pxi"
include "engine/table.pxi"
include "engine/layout.pxi"
include "engine/cached_hash.pxi"
include "engine/construct.pxi"
include "engine/numbering.pxi"
include "engine/order.pxi"
include "engine/stack.pxi"
include "engine/wrappers.pxi"
include "engine/output.pxi"
include "engine/sites.pxi"
include "engine/scope.pxi"
include "engine/locals.pxi"
include "engine/mentions.pxi"
include "engine/heights.pxi"
include "engine/scoped_memo.pxi"
include "engine/multiset.pxi"
include "engine/encode.pxi"
include "engine/hash.pxi"
include "engine/compare.pxi"
include "engine/mismatch.pxi"
include "engine/traverse.pxi"
include "engine/results.pxi"
include "engine/cursor.pxi"
include "engine/rewrite.pxi"
include "engine/scope_view.pxi"
include "engine/match.pxi"
include "engine/rules.pxi"
include "engine/resolve.pxi"
include "engine/rebuild.pxi"
include "engine/paths.pxi"
include "engine/forms.pxi"
include "engine/summaries.pxi"
include "engine/blanks.pxi"
include "engine/hooks.pxi"
include "engine/flat.pxi"
include "engine/copies.pxi"
