"""The conversions of the trial set, each made by the real tool.

The tools are imported where they are used, since reading a finished trial set needs none of them.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from benchmarks.trial.families import example_inputs

ORIGINAL = "opset18"  # The export that A is, and that the tools start from.


class NotApplicableError(Exception):
    """The tool has nothing to do on this family."""


def export(example, target: Path, *, opset=18, static=False, dynamo=False, fold=True) -> None:
    """Writes an `Example` as ONNX. The batch and the sequence are dynamic, unless `static`."""
    import torch

    axes = {0: "batch", 1: "sequence"} if "input_ids" in example.input_names else {0: "batch"}
    if dynamo:
        options = {"dynamic_shapes": [axes] * len(example.inputs), "external_data": False}
    else:
        names = () if static else (*example.input_names, example.output_name)
        options = {"dynamic_axes": dict.fromkeys(names, axes), "do_constant_folding": fold}
    torch.onnx.export(
        example.module,
        example.inputs,
        target,
        input_names=list(example.input_names),
        output_names=[example.output_name],
        opset_version=opset,
        dynamo=dynamo,
        verbose=False,
        **options,
    )


def _slim(family: str, source: Path, target: Path) -> None:
    import onnx
    import onnxslim

    onnx.save(onnxslim.slim(onnx.load(source)), target)


def _optimise(family: str, source: Path, target: Path, *, level: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, level)
    options.optimized_model_filepath = str(target)
    onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def _to_float16(family: str, source: Path, target: Path) -> None:
    import onnx
    from onnxruntime.transformers.onnx_model import OnnxModel

    model = OnnxModel(onnx.load(source))
    model.convert_float_to_float16(use_symbolic_shape_infer=False, keep_io_types=True)
    model.save_model_to_file(str(target))


def _quantise_dynamically(family: str, source: Path, target: Path) -> None:
    from onnxruntime.quantization import quantize_dynamic

    quantize_dynamic(source, target)


def _quantise_statically(family: str, source: Path, target: Path, *, qdq: bool) -> None:
    from onnxruntime.quantization import QuantFormat, QuantType, quantize_static

    batches = (example_inputs(family, seed, batch=8) for seed in range(1, 5))
    masked = "attention_mask" in example_inputs(family)
    quantize_static(
        source,
        target,
        SimpleNamespace(get_next=lambda: next(batches, None)),
        quant_format=QuantFormat.QDQ if qdq else QuantFormat.QOperator,
        per_channel=qdq,
        activation_type=QuantType.QInt8 if qdq else QuantType.QUInt8,
        # A range that is calibrated on a mask's -3e38 leaves no step for the attention scores.
        op_types_to_quantize=["MatMul", "Gemm", "Gather"] if masked else None,
    )


def _quantise_to_4_bits(family: str, source: Path, target: Path) -> None:
    from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

    quantiser = MatMulNBitsQuantizer(str(source), block_size=32)
    quantiser.process()
    if not any(node.op_type == "MatMulNBits" for node in quantiser.model.nodes()):
        raise NotApplicableError("no MatMul has a weight")
    quantiser.model.save_model_to_file(str(target))


class Conversion(NamedTuple):
    precision: str
    settings: dict | None = None  # For `export`, if this is another export of the module.
    tool: Callable[[str, Path, Path], None] | None = None  # Otherwise, what is run on the original export.


RECIPES = {
    ORIGINAL: Conversion("float32", {}),
    "opset14": Conversion("float32", {"opset": 14}),
    "opset20": Conversion("float32", {"opset": 20}),
    "static": Conversion("float32", {"static": True}),
    "unfolded": Conversion("float32", {"fold": False}),
    "onnxslim": Conversion("float32", tool=_slim),
    "ort_basic": Conversion("float32", tool=partial(_optimise, level="ORT_ENABLE_BASIC")),
    "ort_extended": Conversion("float32", tool=partial(_optimise, level="ORT_ENABLE_EXTENDED")),
    "fp16": Conversion("float16", tool=_to_float16),
    "int8_dynamic": Conversion("quantised", tool=_quantise_dynamically),
    "int8_qdq": Conversion("quantised", tool=partial(_quantise_statically, qdq=True)),
    "int8_qoperator": Conversion("quantised", tool=partial(_quantise_statically, qdq=False)),
    "int4": Conversion("quantised", tool=_quantise_to_4_bits),
    "dynamo": Conversion("float32", {"dynamo": True}),
}
