"""The inputs that calibration sets, and the attributes that training sets."""

import sys

from isomorph.formats.onnx.names import ANNOTATION

_MS = "com.microsoft::"

# The positions of quantised operands, each of which is followed by its scale and its zero point.
QUANTISED_OPERANDS: dict[str, tuple[int, ...] | range] = {
    **dict.fromkeys(("DequantizeLinear", f"{_MS}DequantizeLinear"), (0,)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (0, 3)),
    **{f"{_MS}{name}": (0, 3) for name in ("QGemm", "QLinearAdd", "QLinearConv", "QLinearMul")},
    **{
        f"{_MS}QLinear{name}": (0,)
        for name in ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Softmax")
    },
    f"{_MS}QLinearConcat": range(2, sys.maxsize, 3),
    f"{_MS}QLinearWhere": (1, 4),
}
# The positions of all other scales and zero points: those of results, and those that are listed apart.
OTHER_PARAMETERS: dict[str, tuple[int, ...] | range] = {
    **dict.fromkeys(("QuantizeLinear", f"{_MS}QuantizeLinear"), (1, 2)),
    **dict.fromkeys(("ConvInteger", "MatMulInteger", f"{_MS}DynamicQuantizeMatMul"), (2, 3)),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul"), (6, 7)),
    **{f"{_MS}QLinear{name}": (6, 7) for name in ("Add", "Conv", "Mul")},
    **{name: (3, 4) for name, at in QUANTISED_OPERANDS.items() if "QLinear" in name and at == (0,)},
    **dict.fromkeys((f"{_MS}QGemm", f"{_MS}QLinearWhere"), (7, 8)),
    f"{_MS}DynamicQuantizeLSTM": (8, 9, 10, 11),
    f"{_MS}MatMulIntegerToFloat": (2, 3, 4, 5),
    f"{_MS}QAttention": (3, 4, 6, 7),
    f"{_MS}QEmbedLayerNormalization": range(8, 18),
    f"{_MS}QLinearConcat": (0, 1),
    ANNOTATION: range(1, sys.maxsize),
}

# The learned attributes of `ai.onnx.ml` operators, by the start of their names. First those whose length
# follows from the numbers of features and classes, as a weight's shape does.
LEARNED_CONTENTS = {
    "CategoryMapper": ("cats_",),
    "DictVectorizer": ("int64_vocabulary", "string_vocabulary"),
    "Imputer": ("imputed_value_",),
    "LabelEncoder": ("classes_strings", "keys_", "values_"),
    "LinearClassifier": ("coefficients", "intercepts"),
    "LinearRegressor": ("coefficients", "intercepts"),
    "OneHotEncoder": ("cats_",),
    "SVMClassifier": ("prob_a", "prob_b", "rho"),
    "SVMRegressor": ("rho",),
    "Scaler": ("offset", "scale"),
    "TreeEnsemble": ("tree_roots",),
    "TreeEnsembleClassifier": ("base_values",),
    "TreeEnsembleRegressor": ("base_values",),
}
# Then those whose length is learned too.
LEARNED_WHOLLY = {
    "SVMClassifier": ("coefficients", "support_vectors", "vectors_per_class"),
    "SVMRegressor": ("coefficients", "n_supports", "support_vectors"),
    "TreeEnsemble": ("leaf_", "membership_values", "nodes_"),
    "TreeEnsembleClassifier": ("class_", "nodes_"),
    "TreeEnsembleRegressor": ("nodes_", "target_"),
}
