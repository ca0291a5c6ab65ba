"""From a file or a proto to a `Model`: the steps of the importer, in order.

1. Parse the protobuf (`wire/`), and refuse any field that is not accounted for (`fields.py`).
2. Resolve the names of each body into a graph of `wiring.py`, with canonical operators (`resolve.py`).
   Mark the nodes whose `value_info` could mislead a runtime (`shapes/`).
3. Find which constants decide shapes, and so are no weights (`weights.py`). Under `normalize` or
   `architecture`, also rewrite the bodies into a canonical form (`normalize/form.py`).
4. Build the `ir` graphs from the live calls (`build.py`), and sum up what was left out (`ignored.py`).
"""

import graphlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from isomorph.formats.onnx.model import Function, Model, Source
from isomorph.formats.onnx.names import ANNOTATION, text
from isomorph.formats.onnx.read.attributes import AttributeReader
from isomorph.formats.onnx.read.build import BodyBuilder
from isomorph.formats.onnx.read.external import ExternalFiles
from isomorph.formats.onnx.read.fields import check_fields
from isomorph.formats.onnx.read.ignored import RUNTIME_METADATA, summarise
from isomorph.formats.onnx.read.operators import Library, Opsets
from isomorph.formats.onnx.read.resolve import Context, Resolver
from isomorph.formats.onnx.read.types import TypeReader
from isomorph.formats.onnx.read.weights import weight_uses
from isomorph.formats.onnx.read.wire.parse import Bytes, Lifted, parse
from isomorph.formats.onnx.read.wire.protos import pb
from isomorph.formats.onnx.read.wiring import Body
from isomorph.formats.onnx.start import may_be_model, text_form
from isomorph.formats.onnx.text import check_is_text, parse_text
from isomorph.programs.errors import ModelError
from isomorph.programs.signatures import why_unreadable
from isomorph.structure import Map, fingerprint
from isomorph.structure.collector import collector_paused
from isomorph.structure.tensors.mapped import MAY_MAP_MODELS, map_file
from isomorph.structure.traversal import reachable

_PROTOBUF_LIMIT = 1 << 31
_MAP_FROM_BYTES = 1 << 22


@collector_paused()
def load_model(
    source: str | pb.ModelProto,
    skip_weights: bool = False,
    ignore_io_names: bool = False,
    normalize: bool = False,
    architecture: bool = False,
) -> Model:
    flags = skip_weights or architecture, ignore_io_names, normalize or architecture, architecture
    return _convert(*_parsed(source), *flags)


@collector_paused()
def load_with_proto(
    source: str | pb.ModelProto,
) -> tuple[Model, pb.ModelProto, Sequence[bytes | Bytes | None]]:
    """A model with no flags, the proto that it was read from, and the raw data of each initializer.

    The proto lacks that data, so the weights are not held twice. There is none if nothing was taken out.
    """
    proto, lifted, files = _parsed(source)
    # Converting overwrites the lists of inputs.
    rows = [(form, [*inputs], y, name) for form, inputs, y, name in lifted.nodes] if lifted else []
    model = _convert(proto, lifted, files, False, False, False, False)
    if lifted is None:
        return model, proto, ()
    nodes, forms = proto.graph.node, len(proto.graph.node)
    for form, inputs, outputs, name in rows:
        nodes.append(nodes[form])
        node = nodes[-1]
        node.input[:], node.output[:], node.name = inputs, outputs, name
    del nodes[:forms]
    return model, proto, lifted.raw_data


def _parsed(source: str | pb.ModelProto) -> tuple[pb.ModelProto, Lifted | None, ExternalFiles]:
    if isinstance(source, pb.ModelProto):
        return source, None, ExternalFiles(None)
    data, form = _contents(path := Path(source))
    proto, lifted = (parse_text(bytes(data), form), None) if form else parse(data)
    return proto, lifted, ExternalFiles(path)


def _contents(path: Path) -> tuple[bytes | Bytes, str | None]:
    """The bytes of a file, and the name of its text form if it is in one."""
    try:
        with path.open("rb") as file:
            form = text_form(start := file.peek())
            if not (form or may_be_model(start)):
                raise ModelError(why_unreadable(start, "an ONNX model"))
            if form:
                check_is_text(start)
            # A pipe has no size, and may have no end.
            size = os.fstat(file.fileno()).st_size
            if MAY_MAP_MODELS.get() and not form and _MAP_FROM_BYTES <= size < _PROTOBUF_LIMIT:
                with suppress(OSError):  # Some file systems map nothing.
                    return np.asarray(map_file(path)), None
            data = file.read(size or _PROTOBUF_LIMIT) if size < _PROTOBUF_LIMIT else None
    except OSError as error:
        raise ModelError(error.strerror) from error
    if data is None or len(data) >= _PROTOBUF_LIMIT:
        raise ModelError("not an ONNX model: the file is above protobuf's limit of 2 GiB")
    return data, form


def _model_opsets(proto: pb.ModelProto) -> Opsets:
    # A file cut between two fields still parses, and the opsets come after the graph.
    for present, part in (
        (proto.HasField("graph"), "graph"),
        (proto.ir_version > 0, "ir_version"),
        (proto.opset_import or proto.ir_version < 3, "opset_import"),
    ):
        if not present:
            raise ModelError(f"not an ONNX model, or a truncated one: it has no {part}")
    return Opsets(proto.opset_import or [pb.OperatorSetIdProto(version=1)])


def _convert(
    proto: pb.ModelProto,
    lifted: Lifted | None,
    files: ExternalFiles,
    skip_weights: bool,
    ignore_io_names: bool,
    normalize: bool,
    architecture: bool,
) -> Model:
    opsets = _model_opsets(proto)
    check_fields(proto)
    types = TypeReader(proto)
    attributes = AttributeReader(files, types)
    library = Library(proto.functions, attributes)
    context = Context(proto.ir_version, files, types, attributes, library)
    main = Resolver(context, opsets, in_function=False).main(proto.graph, lifted)
    bodies = _resolve_functions(main, context, opsets)
    value_info_counts = False
    if any(body.value_info for body in (main, *bodies.values())):
        from isomorph.formats.onnx.read.shapes.value_info import mark_doubtful_value_info

        value_info_counts = mark_doubtful_value_info(main, bodies)

    if normalize or skip_weights:  # They are slow to import.
        from isomorph.formats.onnx.read.normalize.form import ignored_by_architecture, normalize_bodies
        from isomorph.formats.onnx.read.normalize.opsets import operator_versions
    if normalize:
        weights, normalized = normalize_bodies(main, bodies, skip_weights, architecture)
        if number := _versions(main).get(""):
            normalized["opset number"] = (number,)
    else:
        weights, normalized = weight_uses(main, bodies), {}
    builder = BodyBuilder(weights, skip_weights)
    settings = {text(e.key): text(e.value) for e in proto.metadata_props if e.key in RUNTIME_METADATA}
    if context.prepacked and not skip_weights:
        settings["prepacked_weights"] = fingerprint(sorted(set(map(fingerprint, context.prepacked))))
    graph = builder.build(main, settings)
    input_defaults = tuple(builder.constant(use) if use else None for use in main.graph.defaults)
    functions = {}
    for name, body in bodies.items():
        own = operator_versions([body]) if normalize else _versions(body)
        functions[name] = Function(builder.build(body), Map(library.attributes(name)), Map(own))
    # Some runtimes inline a function under the model's opsets, so a disagreement counts.
    if normalize:
        versions = operator_versions([main, *bodies.values()], opsets)
    else:
        versions = _versions(main)
        for domain, version in (item for body in bodies.values() for item in _versions(body).items()):
            if opsets.version(domain) not in (None, version):
                versions[domain] = opsets.version(domain)

    everything = [("", main), *bodies.items()]
    output_names = tuple(text(output.name) for output in proto.graph.output)
    source = Source(
        output_names,
        context.node_names,
        {name: {op.name: op.described_defaults() for op in body.operators} for name, body in everything},
        builder.weights(),
        summarise(
            proto,
            [call for _, body in everything for call in body.dead_calls],
            [constant for _, body in everything for constant in builder.unused(body.constants)],
            {name: function for name, function in library.protos.items() if name not in bodies},
            skip_weights,
            value_info_counts,
        )
        | normalized,
        _unknown_operators([body for _, body in everything]),
        normalized=normalize,
        learned=ignored_by_architecture(main, bodies, weights) if skip_weights and not architecture else (),
        modules=Map(context.modules),
    )
    return Model(
        graph=graph,
        input_names=None if ignore_io_names else tuple(value.name for value in main.graph.inputs),
        output_names=None if ignore_io_names else output_names,
        input_defaults=input_defaults,
        output_types=tuple(declared.abstract for declared in main.graph.output_types),
        opsets=Map(versions),
        functions=Map(functions),
        source=source,
    )


def _resolve_functions(main: Body, context: Context, opsets: Opsets) -> dict[str, Body]:
    """The functions that live nodes call, directly or not, each after those that it calls."""
    bodies: dict[str, Body] = {}

    def resolve(name: str) -> list[str]:
        proto = context.library.protos[name]
        try:
            resolver = Resolver(context, Opsets(proto.opset_import, opsets), in_function=True)
            bodies[name] = resolver.function(name, proto)
        except ModelError as error:
            raise ModelError(f"function {name!r}: {error}") from error.__cause__
        return _callees(bodies[name])

    callees = {name: _callees(bodies[name]) for name in list(reachable(_callees(main), resolve))}
    try:
        return {name: bodies[name] for name in graphlib.TopologicalSorter(callees).static_order()}
    except graphlib.CycleError as error:
        raise ModelError(f"function {error.args[1][0]!r} calls itself") from None


def _callees(body: Body) -> list[str]:
    return [operator.name for operator in body.operators if operator.is_function]


def _unknown_operators(bodies: list[Body]) -> tuple[str, ...]:
    operators = [operator for body in bodies for operator in body.operators if not operator.is_function]
    return tuple(sorted({operator.name for operator in operators if operator.data_inputs() is None}))


def _versions(body: Body) -> dict[str, int | None]:
    return {operator.domain: operator.version for operator in body.operators if operator.name != ANNOTATION}
