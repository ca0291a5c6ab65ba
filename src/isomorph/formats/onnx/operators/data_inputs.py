"""Which inputs of an operator are plain data, as against deciding a shape or an axis.

The tables list what is known to be harmless. Any input of any other operator is taken to decide.
"""

import re
import sys
from collections.abc import Container

from isomorph.formats.onnx.names import ANNOTATION
from isomorph.formats.onnx.operators.schemas import find_schema

FLEX_ATTENTION = "ai.onnx.preview::FlexAttention"
_ALL = range(sys.maxsize)

# No input of these decides a shape or an axis.
_PURE = (
    frozenset(
        """
    Abs Acos Acosh Add And ArgMax ArgMin Asin Asinh Atan Atanh Attention AveragePool BatchNormalization
    Bernoulli BitCast BitShift BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Cast CastLike CausalConvWithState
    Ceil Celu Clip Concat ConcatFromSequence Conv ConvInteger ConvTranspose Cos Cosh DeformConv DepthToSpace
    DequantizeLinear DequantizePacked Det Div Dropout DynamicQuantizeLinear Einsum Elu Equal Erf Exp Expm1
    EyeLike Flatten Floor GRU Gather GatherElements GatherND GeGLU Gelu Gemm GlobalAveragePool GlobalLpPool
    GlobalMaxPool Greater GreaterOrEqual GridSample GroupNormalization GroupedMatMul HardSigmoid HardSwish
    Hardmax Identity InstanceNormalization IsInf IsNaN LRN LSTM LayerNormalization LeakyRelu Less LessOrEqual
    LinearAttention Log Log1p LogCumSumExp LogSoftmax LpNormalization LpPool MatMul MatMulInteger Max MaxPool
    MaxRoiPool Mean MeanVarianceNormalization Min Mish Mod Mul Multinomial Neg NegativeLogLikelihoodLoss Not
    Optional OptionalGetElement OptionalHasElement Or PRelu Pack Pow QLinearConv QLinearMatMul QuantizeLinear
    RMSNormalization RNN RandomNormalLike RandomUniformLike Reciprocal RegexFullMatch Relu ReverseSequence
    RoiAlign RotaryEmbedding Round Scatter ScatterElements ScatterND Selu SequenceConstruct SequenceLength
    Shape Shrink Sigmoid Sign Sin Sinh Size Softmax SoftmaxCrossEntropyLoss Softplus Softsign SpaceToDepth
    Sqrt StringConcat Sub Sum SwiGLU Swish Tan Tanh TensorScatter TfIdfVectorizer ThresholdedRelu Transpose
    Trilu Where Xor
    """.split()  # noqa: SIM905
    )
    | {
        f"ai.onnx.ml::{name}"
        for name in """
    ArrayFeatureExtractor Binarizer CategoryMapper FeatureVectorizer Imputer LabelEncoder LinearClassifier
    LinearRegressor Normalizer OneHotEncoder SVMClassifier SVMRegressor Scaler TreeEnsemble
    TreeEnsembleClassifier TreeEnsembleRegressor ZipMap
    """.split()  # noqa: SIM905
    }
    | {FLEX_ATTENTION}
)

# What onnxruntime itself defines in the default domain, for the opsets at which the standard does not.
_PURE_ADDED_BY_ONNXRUNTIME = frozenset(
    """
    Affine Crop ImageScaler LayerNormalization MeanVarianceNormalization MemcpyFromHost MemcpyToHost
    ParametricSoftplus Scale ScaledTanh SimplifiedLayerNormalization ThresholdedRelu
    """.split()  # noqa: SIM905
)

# The same for what onnxruntime's optimiser and quantisers write, in version 1 of its domain.
_PURE_IN_ONNXRUNTIME = frozenset(
    f"com.microsoft::{name}"
    for name in """
    BiasGelu BiasSplitGelu DequantizeLinear DynamicQuantizeLSTM DynamicQuantizeMatMul EmbedLayerNormalization
    FastGelu FusedConv FusedGemm FusedMatMul GatherBlockQuantized Gelu GemmFastGelu GroupNorm MatMulBnb4
    MatMulIntegerToFloat MatMulNBits NhwcConv QGemm QLinearAdd QLinearAveragePool QLinearConcat QLinearConv
    QLinearGlobalAveragePool QLinearLeakyRelu QLinearMul QLinearSigmoid QLinearSoftmax QLinearWhere
    QuantizeLinear QuickGelu RotaryEmbedding SkipGroupNorm SkipLayerNormalization
    SkipSimplifiedLayerNormalization
    BiasAdd BiasDropout BiasSoftmax CDist FusedMatMulActivation GatherND GemmFloat8 GridSample MatMulInteger16
    MoE NhwcFusedConv NhwcMaxPool QEmbedLayerNormalization QLinearReduceMean QMoE TransposeMatMul
    """.split()  # noqa: SIM905
) | {
    f"com.microsoft.nchwc::{name}"
    for name in """
    AveragePool Conv GlobalAveragePool GlobalMaxPool MaxPool ReorderInput ReorderOutput Upsample
    """.split()  # noqa: SIM905
}
# In this domain onnxruntime has standard operators with their channels last, under the same opset numbers.
_CHANNELS_LAST = "com.ms.internal.nhwc"

# The inputs that are plain data, for operators whose other inputs decide.
_DATA_INPUTS: dict[str, tuple[int, ...]] = dict.fromkeys(
    """
    AffineGrid CenterCropPad Col2Im Compress CumProd CumSum DFT Expand ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare Reshape Resize
    SequenceAt SequenceErase Slice Split SplitToSequence Squeeze Tile TopK Unpack Unsqueeze Upsample
    """.split(),  # noqa: SIM905
    (0,),
) | {"MaxUnpool": (0, 1), "OneHot": (0, 2), "Pad": (0, 2), "STFT": (0, 2), "SequenceInsert": (0, 1)}

# The other inputs of these include the lengths of a cache.
_DATA_INPUTS_IN_ONNXRUNTIME = {
    "com.microsoft::Attention": (0, 1, 2, 4, 5),
    "com.microsoft::GroupQueryAttention": (0, 1, 2, 3, 4, 7, 8, *range(10, 16)),
    "com.microsoft::MultiHeadAttention": (0, 1, 2, 3, 5, 6, 7),
    "com.microsoft::PackedAttention": (0, 1, 2, 5),
    "com.microsoft::PackedMultiHeadAttention": (0, 1, 2, 3, 6),
    "com.microsoft::RelativePositionBias": (0,),
    "com.microsoft::QAttention": (0, 1, 2, 3, 4, 6, 7, 8),
}

# The data inputs that pick elements: indices, positions, lengths and masks. Training does not set those.
INDEX_INPUTS: dict[str, tuple[int, ...]] = {
    **dict.fromkeys(("OneHot", "Where", "com.microsoft::QLinearWhere"), (0,)),
    **dict.fromkeys(
        """
        Gather GatherElements GatherND MaxUnpool NegativeLogLikelihoodLoss ReverseSequence Scatter
        ScatterElements ScatterND SoftmaxCrossEntropyLoss Trilu ai.onnx.ml::ArrayFeatureExtractor
        com.microsoft::GatherBlockQuantized com.microsoft::GatherND com.microsoft::RotaryEmbedding
        """.split(),  # noqa: SIM905
        (1,),
    ),
    **dict.fromkeys(("GroupedMatMul", "TensorScatter"), (2,)),
    **dict.fromkeys(("GRU", "LSTM", "RNN", "com.microsoft::DynamicQuantizeLSTM"), (4,)),
    "Attention": (6,),
    "MaxRoiPool": (1,),
    "RoiAlign": (1, 2),
    "RotaryEmbedding": (3,),
    "com.microsoft::EmbedLayerNormalization": (0, 1, 7, 8),
    "com.microsoft::QEmbedLayerNormalization": (0, 1, 7),
}
# The same with the masks that are either boolean, or a bias that may have been learned.
MASK_INPUTS: dict[str, tuple[int, ...]] = {"Attention": (3, 6)}
# The operators that apply weights to data. What comes out of one is no index that its weights spell.
LAYERS = re.compile(r"MatMul|Gemm|Conv|Einsum|Norm|Attention|LSTM|GRU|RNN|Dequantize|Classifier|Regressor")

# The inputs of which an operator reads only the shape or the type.
UNREAD_INPUT = {"CastLike": 1} | dict.fromkeys(
    ("EyeLike", "RandomNormalLike", "RandomUniformLike", "SequenceLength", "Shape", "Size"), 0
)


def data_inputs(name: str, domain: str, version: int | None, is_standard: bool) -> Container[int] | None:
    """The positions of an operator's inputs that are plain data; None for one that we do not know."""
    if domain == _CHANNELS_LAST:
        name = name.removeprefix(f"{domain}::")
        is_standard = find_schema("", name, version) is not None
    if is_standard:
        return _ALL if name in _PURE or name == ANNOTATION else _DATA_INPUTS.get(name, ())
    if name in _PURE_ADDED_BY_ONNXRUNTIME and find_schema("", "Identity", version):  # Not in a newer opset.
        return _ALL
    if version != 1:
        return None
    return _ALL if name in _PURE_IN_ONNXRUNTIME else _DATA_INPUTS_IN_ONNXRUNTIME.get(name)
