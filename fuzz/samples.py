"""Valid inputs that several targets start from."""

from pathlib import Path

import onnx
import onnx.parser

PINNED_TEXT = (Path(__file__).parent.parent / "tests" / "ir" / "format1.ir").read_text("utf-8")
EDGES = (0, 1, 2, 3, -1, 7, 32, 65, 255, 2**16, 2**28, 2**31 - 1, 2**31, 2**40, 2**63 - 1, -(2**63))

TYPES = (
    "Tuple[Bool*2,Tensor[Float32],List[I32*3]]",
    'Dictionary[[a,"b\\n\\x00",],[Int64,String]]',
    "Cls.Point[x:Float64,y:Optional[UInt8]]",
    "Func[(Int32,Slice[I64:None:I64]),Keyword[key:k,value:Ref[Tensor(F16)]]]",
    "Mapping[String,Sequence[SparseTensor[BFloat16]]]",
    'Opaque["com.example",Handle]',
)

_MODELS = (
    """g (float[N, 2, "2*N"] x, float[2] w) => (float[N] y) <float[2] w = {1, 2}, int64[1] s = {-1}> {
        c = Conv<pads = [0, 0], strides = [1], kernel_shape = [1], auto_pad = "VALID">(x, w, "")
        k = Constant<value_floats = [1.5]>()  t, "" = Dropout(c, k)  y = Reshape(t, s) }""",
    """g (bool b, seq(optional(float[N])) x) => (map(int64, float) y) <float16[2] w = {1, 2}> {
        t = If<then_branch = p () => (r) { r = Neg(w) }, else_branch = q () => (x) {}>(b)
        y = Loop<body = l (i, c, v) => (c, u) { u = Add(v, t) }>("", b, w) }""",
    """g (float[2] x) => (y, x) <string[1] s = {"a"}> { t = local.F<k = "s">(x, s)  y = local.G(t) }
    <domain: "local", opset_import: ["": 18]> F <k, j: int = 1> (p, q) => (r) {
        r, s = Split<axis: int = @j>(p, q) }
    <domain: "local", opset_import: ["local": 1]> G (p) => (r) {
        c = Constant<value = uint8[2] {1, 2}>()  r = local.F<k = "t">(p, c) }""",
)


def models() -> list[onnx.ModelProto]:
    header = '<ir_version: 10, opset_import: ["": 18, "local": 1]>'
    return [onnx.parser.parse_model(header + text) for text in _MODELS]
