"""Which standard operators are commutative, and which may answer differently each time."""

# With two operands. Max and Min are not: given 0.0 and -0.0, runtimes return one of them by its position.
COMMUTATIVE = frozenset(
    ("Add", "And", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "Equal", "Mean", "Mul", "Or", "Sum", "Xor")
)

RANDOM = frozenset(
    """
    Bernoulli Dropout Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    """.split()  # noqa: SIM905
)
