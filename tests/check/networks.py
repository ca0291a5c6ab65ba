"""A small network with module paths, whose layers can be spoilt or converted."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH, LAYERS = 16, 4


def network(*, epsilon=None, activation=None, scaled=None, dtype=np.float32, prefix=""):
    """Residual blocks. Each keyword that names a fault takes the number of the block that has it."""
    random = np.random.default_rng(0)
    code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    nodes, weights = [helper.make_node("Cast", ["x"], [f"{prefix}h0"], to=code)], []

    def add(module, operator, inputs, output, **attributes):
        names = [prefix + each for each in inputs]
        nodes.append(
            helper.make_node(operator, names, [prefix + output], f"{module}/{operator}", **attributes)
        )

    for i in range(LAYERS):
        matrix = random.standard_normal((WIDTH, WIDTH)) / WIDTH**0.5 * (1.25 if scaled == i else 1)
        for name, array in ((f"w{i}", matrix), (f"g{i}", random.uniform(0.5, 1.5, WIDTH))):
            weights.append(numpy_helper.from_array(array.astype(np.float32).astype(dtype), prefix + name))
        block = f"/layer.{i}"
        add(f"{block}/dense", "MatMul", [f"h{i}", f"w{i}"], f"d{i}")
        add(f"{block}/act", "Softsign" if activation == i else "Tanh", [f"d{i}"], f"a{i}")
        add(block, "Add", [f"h{i}", f"a{i}"], f"s{i}")
        small = 1.0 if epsilon == i else 1e-5
        add(f"{block}/norm", "LayerNormalization", [f"s{i}", f"g{i}"], f"h{i + 1}", epsilon=small)
    nodes.append(helper.make_node("Cast", [f"{prefix}h{LAYERS}"], ["y"], to=onnx.TensorProto.FLOAT))
    x, y = (helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["N", "T", WIDTH]) for name in "xy")
    graph = helper.make_graph(nodes, "network", [x], [y], weights)
    return helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 18)])
