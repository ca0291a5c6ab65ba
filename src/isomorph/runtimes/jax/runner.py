"""`JaxRunner`: calls a jitted function. To look inside, widen or differentiate it, it evaluates the jaxpr."""

import copy
import inspect
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from isomorph.formats.jaxpr.internals import core, jax
from isomorph.runtimes.calls import (
    arguments_for,
    call_of,
    given_as,
    in_one_line,
    is_array,
    named_outputs,
    output_arrays,
)
from isomorph.runtimes.jax.graph import Graph, identity
from isomorph.runtimes.jax.precision import is_narrow
from isomorph.runtimes.jax.steps import Values, evaluate
from isomorph.runtimes.runner import (
    GRADIENT,
    Differentiable,
    Feeds,
    Operation,
    Precision,
    Replaceable,
    Replacer,
    RunError,
    StoredWeight,
    narrowest,
)
from isomorph.weights.dtypes import is_inexact
from isomorph.weights.lazy import Array
from isomorph.weights.weight import Weight


class _Traced(NamedTuple):
    """The model on inputs of one shape and type."""

    graph: Graph
    outputs: dict[str, Any]  # None for each that the graph computes. The others are static fields.
    compiled: Callable[..., list[Any]]  # Takes the floats among the constants, `is_widened` and the inputs.
    call: object  # Kept, since it is known by its address.


class JaxRunner(Replaceable, Differentiable):
    """It takes the other model's inputs, or the user's. `declared` is the precision of what is not seen."""

    names_outputs = False

    def __init__(self, function: Any, declared: Precision | None) -> None:
        self._function, self._declared = function, declared
        self._bound = list(_bound_arrays(function))
        self._known = {identity(array): name for name, array in reversed(self._bound)}
        self._traces: dict[Hashable, _Traced] = {}
        self._dtypes: dict[str, Any] = {}  # Of the generated inputs, which a widened run gets in float32.
        self._taken: Mapping[str, Array] | None = None  # Unless it is widened.
        self._cotangents: Mapping[str, str] | None = None

    def run(self, feeds: Feeds) -> dict[str, Any]:
        with self._running(feeds) as (traced, values):
            if self._taken is None and self._cotangents is None:
                return output_arrays(self._call(feeds, values))
            results = traced.compiled(self._floats(traced.graph), self._taken is not None, *values.values())
            return _named(traced, results)

    def replace(self, feeds: Feeds, replacer: Replacer, in_bodies: bool = False) -> dict[str, Any]:
        def show(operation: Operation, name: str, value: Any) -> Any:
            is_dense = isinstance(getattr(value, "dtype", None), np.dtype) and not isinstance(value, core.Ref)
            new = replacer(operation, name, np.asarray(value) if is_dense else np.zeros(0), 0)
            return value if new is None else jax.numpy.asarray(new, value.dtype)

        with self._running(feeds) as (traced, values):
            graph, is_widened = traced.graph, self._taken is not None
            constants = graph.constants | self._floats(graph)
            results = evaluate(graph.body, constants, is_widened, *values.values(), show=show)
            names = [name for name, each in traced.outputs.items() if each is None]
            # Each output pairs with the other model's by its own name.
            for i, (name, source) in enumerate(zip(names, graph.body.outputs, strict=True)):
                if name not in feeds:
                    results[i] = show(Operation("output", (source,), (name,)), name, results[i])
            return _named(traced, results)

    def thresholds(self, feeds: Feeds) -> Collection[int]:
        with self._running(feeds) as (traced, _):
            return traced.graph.thresholds

    def weights(self) -> Sequence[StoredWeight]:
        found = {
            name: StoredWeight(name, Weight.of(np.asarray(x), object()), is_table=name in graph.tables)
            for graph in (each.graph for each in self._traces.values())
            for name, x in (graph.parameters | graph.numbers).items()
        }
        return list(found.values())

    def widened(self, taken: Mapping[str, Array]) -> "JaxRunner":
        wide = copy.copy(self)
        wide._taken, wide.precision, wide.has_float16 = taken, "float32", False
        return wide

    def backward(self, cotangents: Mapping[str, str]) -> "JaxRunner":
        twin = copy.copy(self)
        twin._cotangents, twin._traces, twin.names_outputs = cotangents, {}, True
        return twin

    @contextmanager
    def _running(self, feeds: Feeds) -> Iterator[tuple[_Traced, dict[str, Any]]]:
        """Gives fresh inputs, since they may be donated. References get their contents back afterwards."""
        with in_one_line():
            types = {name: self._type(feeds, name) for name in feeds}
            key = id(call_of(feeds)), *types.items()
            if key not in self._traces:
                self._traces[key] = self._trace(feeds, types)
            graph, is_widened = self._traces[key].graph, self._taken is not None
            unseen = [self._declared] if graph.calls_out and self._declared else []
            self.precision = narrowest(
                self.precision, *unseen, *(graph.lasting if is_widened else graph.precisions)
            )
            self.has_float16 |= "float16" in graph.precisions and not is_widened
            self.knows_precision &= bool(unseen) or not graph.calls_out
            values = {
                name: jax.numpy.array(feeds[name], np.float32 if is_widened and is_narrow(x) else x.dtype)
                for name, x in types.items()
            }
            saved = [(each, each[...]) for each in graph.constants.values() if isinstance(each, core.Ref)]
            try:
                yield self._traces[key], values
            finally:
                for reference, contents in saved:
                    reference[...] = contents

    def _type(self, feeds: Feeds, name: str) -> Any:
        """As the user gave it, but in 32 bits unless JAX is set to 64."""
        given = getattr(given_as(feeds, name), "dtype", None)
        dtype = self._dtypes.setdefault(name, feeds[name].dtype) if given is None else given
        dtype = jax.dtypes.canonicalize_dtype(str(dtype).removeprefix("torch."))
        return jax.ShapeDtypeStruct(feeds[name].shape, dtype)

    def _floats(self, graph: Graph) -> dict[str, Any]:
        if self._taken is None:
            return graph.parameters
        return {name: self._taken.get(name, x) for name, x in (graph.parameters | graph.numbers).items()}

    def _trace(self, feeds: Feeds, types: Values) -> _Traced:
        cotangents = self._cotangents
        inputs = {name: each for name, each in types.items() if name not in (cotangents or {}).values()}
        closed, outputs = _jaxpr(partial(self._call, feeds), inputs)
        try:
            with in_one_line():
                graph = Graph(closed, list(inputs), self._known, keeps_rules=cotangents is not None)
                if cotangents is not None:
                    names = [name for name, each in outputs.items() if each is None]
                    closed, outputs = _jaxpr(partial(_gradients, graph, names, cotangents), types)
                    graph = Graph(closed, list(types), graph.names, is_backward=True)
        except RunError as error:  # The function has taken the inputs, so this shows no fault.
            raise RunError(str(error), is_about_inputs=False) from error

        def run(floats: Values, is_widened: bool, *arguments: Any) -> list[Any]:
            return evaluate(graph.body, {**graph.constants, **floats}, is_widened, *arguments)

        return _Traced(graph, outputs, jax.jit(run, static_argnums=1), call_of(feeds))

    def _call(self, feeds: Feeds, values: Values) -> dict[str, Any]:
        arguments, keywords = arguments_for(self._function, feeds, values)
        function = self._function
        while isinstance(function, partial):
            arguments, keywords = (*function.args, *arguments), function.keywords | keywords
            function = function.func
        is_traced = any(isinstance(each, core.Tracer) for each in values.values())
        if not is_traced and function.trace(*arguments, **keywords).donate_argnums:
            # Or the call would delete the arrays that the user has bound.
            arguments, keywords = jax.tree.map(_spare, (arguments, keywords))
        return {
            name: jax.random.key_data(each) if _is_key(each) else each
            for name, each in named_outputs(function(*arguments, **keywords)).items()
        }


def _jaxpr(function: Callable[[Values], Values], types: Values) -> tuple[Any, dict[str, Any]]:
    """Also gives the outputs, as in `_Traced`. Dicts stay outside, since JAX would sort their keys."""
    outputs: dict[str, Any] = {}

    def flat(*values: Any) -> list[Any]:
        found = function(dict(zip(types, values, strict=True)))
        outputs.update({name: None if is_array(each) else each for name, each in found.items()})
        return list(filter(is_array, found.values()))

    return jax.make_jaxpr(flat)(*types.values()), outputs


def _named(traced: _Traced, results: Sequence[Any]) -> dict[str, Any]:
    computed = iter(results)
    return output_arrays({name: next(computed) if x is None else x for name, x in traced.outputs.items()})


def _gradients(graph: Graph, outputs: Sequence[str], cotangents: Mapping[str, str], values: Values) -> Values:
    """Of the float inputs and the parameters. In the graph those are no longer constants of a `jit`."""
    leaves = {name: values[name] for name in graph.body.inputs if is_inexact(str(values[name].dtype))}
    leaves |= {name: each for name, each in graph.parameters.items() if name not in graph.frozen}
    roots = [name for name in outputs if name in cotangents]

    def forward(*arrays: Any) -> list[Any]:
        given = {**graph.constants, **values, **dict(zip(leaves, arrays, strict=True))}
        results = evaluate(graph.body, given, False, *(given[name] for name in graph.body.inputs))
        return [results[outputs.index(name)] for name in roots]

    results, pull_back = jax.vjp(forward, *leaves.values())
    # For complex numbers, JAX's convention is the conjugate of PyTorch's.
    found = pull_back(
        [values[cotangents[x]].conj().astype(y.dtype) for x, y in zip(roots, results, strict=True)]
    )
    return {GRADIENT + name: each.conj() for name, each in zip(leaves, found, strict=True)}


def _bound_arrays(function: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in the pytrees that a function is bound to or closes over, by the user's names for them."""
    trees: dict[str, Any] = {}
    while isinstance(function, partial) or hasattr(function, "__wrapped__"):
        with suppress(TypeError, ValueError):  # It may have no signature.
            if isinstance(function, partial):
                bound = inspect.signature(function.func).bind_partial(*function.args, **function.keywords)
                trees = bound.arguments | trees
        function = function.func if isinstance(function, partial) else function.__wrapped__
    with suppress(TypeError, ValueError):
        variables = inspect.getclosurevars(function)
        trees = {**variables.globals, **variables.nonlocals, **trees}
    for name, tree in reversed(trees.items()):
        with suppress(TypeError, ValueError):  # A dict whose keys cannot be sorted.
            for path, leaf in jax.tree.leaves_with_path({name: tree}):
                if isinstance(leaf, np.ndarray | jax.Array):
                    yield jax.tree_util.keystr(path, simple=True, separator="."), leaf


def _spare(leaf: Any) -> Any:
    return leaf.copy() if isinstance(leaf, jax.Array) and not isinstance(leaf, core.Ref) else leaf


def _is_key(value: Any) -> bool:
    return isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
