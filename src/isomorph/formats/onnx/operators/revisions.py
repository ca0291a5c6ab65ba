"""Which revisions of a standard operator keep its meaning.

One does if every node that is valid both before and after it computes the same: the revision admits more
types, adds an attribute or an optional input whose default is the old behaviour, or rewords the text. Any
revision that is not listed starts a new definition. The lists are part of `normalize`'s fingerprints.

AveragePool 19, ReduceLogSum 28 and ReduceLogSumExp 28 would qualify, but onnxruntime rounds them otherwise.
"""

from collections.abc import Mapping

from isomorph import ir
from isomorph.formats.onnx.names import OUTPUTS
from isomorph.formats.onnx.operators.schemas import table

_REDUCTIONS = """
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSumSquare
"""
# These take every element type, so each new type revises them.
_ANY_TYPE = """
    Cast Constant ConstantOfShape Flatten Identity If Loop Pad Reshape Scan Shape Size Squeeze Transpose
    Unsqueeze
"""
_BY_OPSET = {
    3: "ai.onnx.ml::TreeEnsembleClassifier ai.onnx.ml::TreeEnsembleRegressor",
    9: "Cast Constant Flatten Gemm Greater Less MatMul PRelu",
    10: "AveragePool MaxPool",
    11: f"""
    {_REDUCTIONS} ArgMax ArgMin AveragePool Compress Concat Constant Conv DepthToSpace Equal Flatten Gather
    Gemm Hardmax If LogSoftmax Loop LpPool MaxPool MaxUnpool NonMaxSuppression ReduceSum Scan Slice Softmax
    Split Squeeze TopK Unsqueeze
    """,
    12: "ArgMax ArgMin Clip Constant GatherND Max MaxPool Min Pow ReduceMax ReduceMin",
    13: f"""
    {_REDUCTIONS} Abs Add ArgMax ArgMin Cast Ceil Clip Concat Constant DepthToSpace DequantizeLinear Div
    Dropout Equal Erf Exp Expand Flatten Floor Gather GatherElements GatherND Gemm Greater Identity If IsNaN
    LRN Less Log Loop MatMul Max Mean Min Mod Mul Neg NegativeLogLikelihoodLoss NonZero Pad Pow QuantizeLinear
    Reciprocal Relu Reshape ScatterElements ScatterND Shape Sigmoid Sign Size Slice SoftmaxCrossEntropyLoss
    SpaceToDepth Sqrt Sub Sum Tanh Tile Transpose
    """,
    14: "Add BatchNormalization CumSum Div GRU Identity LSTM Mul RNN Relu Reshape Sub",
    15: "BatchNormalization Pow Shape",
    16: "GreaterOrEqual Identity If LeakyRelu LessOrEqual Loop PRelu Scan ScatterElements ScatterND Where",
    18: "LpPool OptionalGetElement OptionalHasElement Pad Resize ScatterElements ScatterND Split",
    19: """
    Cast CastLike Constant DequantizeLinear Equal Identity If Loop Pad QuantizeLinear Reshape Resize Scan
    Shape Size
    """,
    20: "ConstantOfShape IsInf IsNaN ReduceMax ReduceMin",
    21: f"{_ANY_TYPE} CastLike DequantizeLinear QLinearMatMul QuantizeLinear",
    22: """
    Acos Acosh Asin Asinh Atan Atanh AveragePool Bernoulli Conv ConvTranspose Cos Cosh DeformConv Det Dropout
    Elu EyeLike GRU GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample HardSigmoid HardSwish
    InstanceNormalization LSTM LpNormalization LpPool MaxPool MaxRoiPool MaxUnpool Mish Multinomial
    NegativeLogLikelihoodLoss RNN RandomNormal RandomNormalLike RandomUniform RandomUniformLike RoiAlign Round
    Selu Sin Sinh Softplus Softsign Tan ThresholdedRelu
    """,
    23: f"{_ANY_TYPE} CastLike DequantizeLinear",
    24: f"{_ANY_TYPE} DequantizeLinear QuantizeLinear SplitToSequence TopK",
    25: f"{_ANY_TYPE} CastLike DequantizeLinear QuantizeLinear",
    27: "Range",
    28: """
    Cast Celu Compress DepthToSpace DequantizeLinear Einsum OneHot Optional OptionalGetElement
    OptionalHasElement QuantizeLinear ReverseSequence SpaceToDepth Unique
    """,
    29: "GatherND",
}
KEEP_MEANING = frozenset((name, opset) for opset, names in _BY_OPSET.items() for name in names.split())

# Those of them that do change the meaning of a node that sets one of these attributes.
_WINDOW_RULES = ("auto_pad", "ceil_mode", "dilations")
_UNLESS_SET = {
    **{key: _WINDOW_RULES for key in KEEP_MEANING if key[0] in ("AveragePool", "LpPool", "MaxPool")},
    ("BatchNormalization", 14): (OUTPUTS,),  # Until then, further outputs selected training mode.
    ("Conv", 11): ("auto_pad",),
}
# Since opset 24, Cast saturates infinities to these two 8-bit floats, where it gave NaN.
_FNUZ_TYPES = (18, 20)


def defined_since(name: str, opset: int, attributes: Mapping[str, ir.Value]) -> int:
    """The first opset at which a node of a standard operator means what it does at `opset`."""
    revisions = map(int, table()["operators"][name if "::" in name else f"::{name}"])
    return max(each for each in revisions if each <= opset and not _keeps_meaning(name, each, attributes))


def _keeps_meaning(name: str, opset: int, attributes: Mapping[str, ir.Value]) -> bool:
    if (name, opset) == ("Cast", 24):
        target = attributes.get("to")
        return isinstance(target, ir.IntImm) and target.value not in _FNUZ_TYPES
    exceptions = _UNLESS_SET.get((name, opset), ())
    return (name, opset) in KEEP_MEANING and not any(key in attributes for key in exceptions)
