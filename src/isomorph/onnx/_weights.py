"""Finds the values whose contents reach an input that decides a shape or an axis.

The tables list what is known to be harmless. Any input of any other operator is taken to decide.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from isomorph.onnx._wiring import Body, Call, Value

# No input of these decides a shape or an axis.
_PURE = frozenset(
    """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization
    Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike CausalConvWithState
    Ceil Celu Clip Concat ConcatFromSequence Conv ConvInteger ConvTranspose Cos Cosh DeformConv DepthToSpace
    DequantizeLinear Det Div Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expm1 EyeLike Flatten
    Floor GRU Gather GatherElements GatherND GeGLU Gelu Gemm GlobalAveragePool GlobalLpPool GlobalMaxPool
    Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul HardSigmoid HardSwish Hardmax Identity
    InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual LinearAttention
    Log Log1p LogCumSumExp LogSoftmax LpNormalization LpPool MatMul MatMulInteger Max MaxPool MaxRoiPool Mean
    MeanVarianceNormalization Min Mish Mod Mul Multinomial Neg NegativeLogLikelihoodLoss Not Optional
    OptionalGetElement OptionalHasElement Or PRelu Pow QLinearConv QLinearMatMul QuantizeLinear
    RMSNormalization RNN RandomNormalLike RandomUniformLike Reciprocal RegexFullMatch Relu ReverseSequence
    RoiAlign RotaryEmbedding Round Scatter ScatterElements ScatterND Selu SequenceConstruct SequenceLength
    Shape Shrink Sigmoid Sign Sin Sinh Size Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth
    Sqrt StringConcat Sub Sum SwiGLU Swish Tan Tanh TensorScatter TfIdfVectorizer ThresholdedRelu Transpose
    Trilu Where Xor
    """.split()  # noqa: SIM905
) | {
    f"ai.onnx.ml::{name}"
    for name in """
    ArrayFeatureExtractor Binarizer CategoryMapper FeatureVectorizer Imputer LabelEncoder LinearClassifier
    LinearRegressor Normalizer OneHotEncoder SVMClassifier SVMRegressor Scaler TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor ZipMap
    """.split()  # noqa: SIM905
}

# The inputs that are plain data, for operators whose other inputs decide.
_DATA_INPUTS: dict[str, tuple[int, ...]] = dict.fromkeys(
    """
    AffineGrid CenterCropPad Col2Im Compress CumProd CumSum DFT Expand ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape Resize
    SequenceAt SequenceErase Slice Split SplitToSequence Squeeze Tile TopK Unsqueeze Upsample
    """.split(),  # noqa: SIM905
    (0,),
) | {"MaxUnpool": (0, 1), "OneHot": (0, 2), "Pad": (0, 2), "STFT": (0, 2), "SequenceInsert": (0, 1)}

# The inputs of which an operator reads only the shape or the type.
_UNREAD_INPUT = {"CastLike": 1} | dict.fromkeys(
    ("EyeLike", "RandomNormalLike", "RandomUniformLike", "SequenceLength", "Shape", "Size"), 0
)


@dataclass
class _Summary:
    """One body's part in the answer."""

    # What decides whoever calls it, and what decides if its results do.
    always: set[Value]
    through_results: set[Value]
    inputs: list[Value]


def deciding_values(main: Body, functions: dict[str, Body]) -> set[Value]:
    """`functions` lists each function after those that it calls."""
    summaries: dict[str, _Summary] = {}
    for name, body in functions.items():
        flow = _Flow(body, summaries)
        summaries[name] = _Summary(flow.reach(flow.seeds), flow.reach(body.graph.outputs), body.graph.inputs)
    flow = _Flow(main, summaries)
    deciding = flow.reach(flow.seeds)
    if functions:
        called = _operators(deciding)
        for name, summary in reversed(summaries.items()):
            found = summary.always | summary.through_results if name in called else summary.always
            deciding |= found
            called |= _operators(found)
    return deciding


def _operators(values: set[Value]) -> set[str]:
    return {value.call.operator.name for value in values if value.call}


class _Flow:
    """Where the contents of each value of one body come from."""

    def __init__(self, body: Body, summaries: dict[str, _Summary]) -> None:
        self._summaries = summaries
        self.seeds: list[Value | None] = []
        self._into_input: dict[Value, list[Value | None]] = {}
        for graph in body.graphs():
            self._into_input |= {
                i: [default] for i, default in zip(graph.inputs, graph.defaults, strict=True)
            }
        for call in body.calls:
            self._seed(call)

    def reach(self, starts: Iterable[Value | None]) -> set[Value]:
        found: set[Value] = set()
        expanded: set[Call] = set()
        stack = list(starts)
        while stack:
            value = stack.pop()
            if value is None or value in found:
                continue
            found.add(value)
            call = value.call
            if call is None:
                stack += self._into_input.get(value, ())
            elif call.subgraphs:
                stack += _through_subgraphs(call, value.index)
            elif call not in expanded:
                expanded.add(call)
                stack += self._read_inputs(call)
        return found

    def _read_inputs(self, call: Call) -> list[Value | None]:
        if summary := self._summaries.get(call.operator.name):
            return _arguments(call, summary, summary.through_results)
        unread = _UNREAD_INPUT.get(call.operator.name)
        return [value for i, value in enumerate(call.inputs) if i != unread]

    def _seed(self, call: Call) -> None:
        name = call.operator.name
        if call.subgraphs:
            self._seed_subgraphs(call)
        elif summary := self._summaries.get(name):
            self.seeds += _arguments(call, summary, summary.always)
        elif call.operator.schema is None:
            self.seeds += call.inputs
        elif name not in _PURE:
            data = _DATA_INPUTS.get(name, ())
            self.seeds += [value for i, value in enumerate(call.inputs) if i not in data]

    def _seed_subgraphs(self, call: Call) -> None:
        name, (_, body) = call.operator.name, call.subgraphs[0]
        if not _is_plain_iteration(call):
            # An If's condition chooses between shapes. Of any other operator we know nothing.
            self.seeds += call.inputs
            if name != "If" or call.operator.schema is None:
                self.seeds += [output for _, graph in call.subgraphs for output in graph.outputs]
            return
        if name == "Loop":  # The number of turns is a dimension of the scan outputs.
            self.seeds += call.inputs[:2] + _at(body.outputs, 0)
        for i, value in enumerate(body.inputs):
            self._into_input[value] += _at(call.inputs, i)
            if name != "SequenceMap":
                self._into_input[value] += _at(body.outputs, i - 1 if name == "Loop" else i)


def _is_plain_iteration(call: Call) -> bool:
    """Whether the body's input `i` starts as the node's input `i`. Scan 8 had an extra one in front."""
    name, schema = call.operator.name, call.operator.schema
    if schema is None or len(call.subgraphs) > 1:
        return False
    return name in ("Loop", "SequenceMap") or (name == "Scan" and not schema.optional_inputs)


def _through_subgraphs(call: Call, index: int) -> list[Value | None]:
    """The sources of one output. After no turns, a carried value is the one that went in."""
    name, body = call.operator.name, call.subgraphs[0][1]
    if name == "Loop":
        return _at(body.outputs, index + 1) + _at(call.inputs, index + 2)
    results = [value for _, graph in call.subgraphs for value in _at(graph.outputs, index)]
    return results + _at(call.inputs, index) if name == "Scan" else results


def _arguments(call: Call, summary: _Summary, formals: set[Value]) -> list[Value | None]:
    return [value for value, formal in zip(call.inputs, summary.inputs, strict=False) if formal in formals]


def _at(values: Sequence[Value | None], index: int) -> list[Value | None]:
    return [values[index]] if 0 <= index < len(values) else []
