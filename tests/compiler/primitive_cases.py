"""For each differentiable primitive, expressions in `x` and `y` that use it, with the shapes of the two.

A shape of None is a Python float. All the numbers are between 0.2 and 0.8.
"""

from collections import defaultdict

CASES = defaultdict(list)
V, M, T = (3,), (2, 3), (2, 3, 4)


def case(name, expression, x=None, y=None):
    CASES[name].append((expression, x, y))


BOTH = "sin cos tan sinh cosh tanh exp exp2 expm1 log log2 log10 log1p sqrt cbrt radians degrees fabs"
for name in [*BOTH.split(), "asin", "acos", "atan", "asinh", "atanh", "erf", "erfc"]:
    case(f"math.{name}", f"math.{name}(x)")
ARCS = ["arcsin", "arccos", "arctan", "arcsinh", "arctanh"]
for name in [*BOTH.split(), *ARCS, "square", "reciprocal", "deg2rad", "rad2deg", "negative", "positive"]:
    case(f"np.{name}", f"np.{name}([x, (y, 0.5)])", (2,))
case("math.acosh", "math.acosh(x + 1)")
case("np.arccosh", "np.arccosh([x + 1, y + 1])")
case("np.abs", "np.abs([x - 0.5, -x])", V)
case("abs", "abs(x - 0.5) * abs(-y)", M)
case("neg", "-x", M)
case("pos", "+x", M)
for name in ["atan2", "hypot", "pow", "log"]:
    case(f"math.{name}", f"math.{name}(x, y)")

OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "mod": "%", "pow": "**"}
for name, symbol in OPERATORS.items():
    for shapes in [(None, None), (None, M), (V, None), ((), ()), ((2, 1, 3), (4, 1)), ((1,), M)]:
        case(name, f"x {symbol} y", *shapes)
    case(name, f"[x[0], 0.5, x[0]] {symbol} y", V, M)
    case(name, f"y {symbol} (x[0], 0.5, x[1])", V, M)
BINARY = "add subtract multiply divide remainder power arctan2 hypot logaddexp maximum minimum"
for name in BINARY.split():
    for shapes in [(None, None), ((2, 1), V), (M, None)]:
        case(f"np.{name}", f"np.{name}(x, y)", *shapes)
    case(f"np.{name}", f"np.{name}([x, y], [[y * y], [x * x]])")
case("pow", "(-x) ** 3 + (-y) ** -2 + 2**x", V)
case("add", "(x, y) + (x * y,) + ()")
case("add", "([x] + [y, x * y])[1:]", V, V)
case("mul", "(x, x * y) * 3")
case("mul", "(2 * [x, y])[1:] + [x] * 0", V, V)

MATRICES = [(V, V), (M, V), ((2,), M), (M, (3, 4)), (T, (4,)), (V, T), (T, (4, 2)), (M, T)]
for shapes in [*MATRICES, ((2, 1, 2, 3), (3, 3, 2))]:
    case("matmul", "x @ y", *shapes)
    case("np.dot", "np.dot(x, y)", *shapes)
for shapes in [(None, None), (None, M), (M, None)]:
    case("np.dot", "np.dot(x, y)", *shapes)
case("np.dot", "np.dot([x, 1.0], [[y, x], [2.0, y]])")
case("np.matmul", "np.matmul([x, x * x], y)", V, (3, 2))

for name in ["sum", "mean", "max", "min"]:
    for options in ["", ", 1", ", axis=-1, keepdims=True", ", (0, -1)", ", keepdims=True"]:
        for shape in [T, (2, 1)]:
            case(f"np.{name}", f"np.{name}(x{options})", shape)
    case(f"np.{name}", f"np.{name}(x)")
    case(f"np.{name}", f"np.{name}([x, y], axis=0)", V, V)

INDICES = ["1", "-1, 2", ":, 1:", "::-1, None, :, ::2", "[0, 0, 1]", "[1, 1], :, [2, 2]", "x > 0.5", "()"]
for index in [*INDICES, ":, (0, 0)", "np.array([True, False])", "np.array([[0, 1], [1, 1]]), 0", "True"]:
    case("getitem", f"x[{index}]", T)
case("getitem", "x[None]", ())
case("getitem", "(x, y, x * y, x)[::-2]")
case("getitem", "[x, (y, x * y)][1][-1]", V)
case("getitem", "{'a': x * y, 'b': y}['a']")

case("or_", "({'a': x, 'b': y, 'c': x * x} | {'b': x * y, 'd': y})['b']")
case("or_", "({'a': x * y, 'b': y} | {'b': x})['a']", V)
case("entries_like", "entries_like({'a': x * y, 'b': y}, {'a': x, 'c': y}, ('c',))['a']")

case("np.where", "np.where(x > 0.5, x * x, y)", M, V)
case("np.where", "np.where([[True], [False]], x, [y, 1.0, y])")
case("np.where", "np.where(x > y, x, y)")
case("np.clip", "np.clip(x, y, 0.6)", T, (4,))
case("np.clip", "np.clip(x, None, y)", M)
case("np.reshape", "np.reshape(x, (4, -1))", T)
case("np.reshape", "np.reshape([x, y], (2, 1)) * np.reshape(x, (1,))")
for axes in ["None", "(1, 2, 0)", "[-1, 0, 1]"]:
    case("np.transpose", f"np.transpose(x, {axes})", T)
case("np.transpose", "np.transpose([x, y]) * np.transpose(x[0])", V, V)
case("np.concatenate", "np.concatenate([x, y, x])", M, (1, 3))
case("np.concatenate", "np.concatenate((x, y), axis=-1)", M, (2, 1))
case("np.concatenate", "np.concatenate((x, [y, 1.0]), axis=None)", M)
case("np.concatenate", "np.concatenate(x, 1)", T)
case("np.array", "np.array([[x, 1], (y, x * y)])")
case("np.array", "np.array([x, y]) * np.array(x[0])", V, V)
case("float", "float(x) * float(np.sum(y))", None, V)
case("tuple", "tuple(x)[1:] + tuple([y])", M, V)
case("list", "list(x) + list((y,))", V)
case("min2", "min(x, y) * min(y, x * x)")
case("max2", "max(x, y) * max(y * y, x)")

# Primitives that only the parser, the transform or a rule would write.
case("unpack", "unpack(x, 2)[0] * unpack((y, x), 2)[0]", M)
case("items_of", "items_of(x)[1] * items_of([y])[0]", M)
case("augment", "augment(x * y, x)", M, V)
case("unshared", "unshared(x)")
case("require_data", "require_data((x, y))")
case("as_real", "as_real([x, y]) * as_real(x)")
case("unbroadcast", "unbroadcast(x, y)", T, (3, 1))
case("unbroadcast", "unbroadcast(x, [y, y, y])", M)
case("broadcast_like", "broadcast_like(x, y)", (3, 1), T)
case("reshape_like", "reshape_like(x, y)", M, (6,))
case("keep_if", "keep_if(x, True) + keep_if(y, False)")
case("mask", "mask(x, y > 0.5, False)", M, V)
case("grad_add", "grad_add((x, y), (y * x, zero()))", V, V)
case("materialize", "materialize((x, zero()), (y, y))", V, V)
case("env_getitem", "env_getitem(env_setitem(zero(), 1, x * y), 1, zero())")
case("env_setitem", "env_getitem(env_setitem(env_setitem(zero(), 1, x), 1, y), 1, zero())")
case("env_add", "env_getitem(env_add(env_setitem(zero(), 1, x), env_setitem(zero(), 1, y)), 1, zero())")
case("scatter_later", "settle(scatter_later(x, y, 1))", (), (70,))
case("settle", "settle(x * y)", V, V)
case("as_summed", "as_summed(x * y + x, (x * y, x), 0)")
case("scatter", "scatter(x, y, [0, 0, 1])", V, (4,))
case("gather", "gather(x, [0, 0]) * gather(y, None)", V)
case("addend", "addend(x, y, True)", M, V)
case("addend", "addend((x, y, x * y), (y, y), True)")
case("pad_addend", "pad_addend(x, y, x, False)", V, M)
case("pad_addend", "pad_addend((x, y), (x, x, x), (x, x), True)[1:]")
case("scale", "scale(x, y)", M, V)
case("scale", "scale((x, y, x * y, y), 2)")
case("ratio", "ratio(x, y)", (2, 1), V)
case("power", "power(x, y)", (2, 1), V)
case("lowered", "lowered(x, y)", M, V)
case("log_base", "log_base(x) * log_base(y)", V)
case("log_of_base", "log_of_base(x)")
case("log_of_base_slope", "log_of_base_slope(x)")
for name in ["one_minus_square", "tanh_slope", "logistic"]:
    case(name, f"{name}(x) * {name}(y)", V)
case("cosine", "cosine(x, y)", (2, 1), V)
case("cosine", "cosine(x, y)")
case("spread", "spread(x, y, (0, 2))", V, T)
case("collapse", "collapse(x, y, (0, 2))", T, (1, 3, 1))
case("split", "split(x, (y, y), 0)", (6,), V)
case("join", "join((x, zero(), y), (x, x, y), 0)", V, (2,))
for name in ["matmul_left", "matmul_right"]:
    case(name, f"{name}(x @ y, x, y)", M, T)
for name in ["dot_left", "dot_right"]:
    case(name, f"{name}(np.dot(x, y), x, y)", M, T)
