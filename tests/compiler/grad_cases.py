"""Programs with exact derivatives. A row of CASES is (function, arguments, value, partial derivatives).

Every number is exact in binary. The last programs call `grad`, which a test binds.
"""

grad = None


def c01_capture(x, y):
    """One closure, one call, one unused capture path: x^3 + y."""

    def unused(z):
        return z * y

    def g(z):
        return x * z + y

    return g(x * x)


def c02_called_twice(x, y):
    """One closure value called twice, so both envs hold key x: x*y + x^3*y."""

    def both(f, a, b):
        return f(a) + f(b)

    def scale(z):
        return x * z

    return both(scale, y, x * x * y)


def c03_factory(x, y):
    """Two live closures of one graph share a key but must not mix: x^2*y + 3*y."""

    def make(a):
        return lambda z: a * z

    f = make(x)
    g = make(y)
    return f(f(y)) + g(3.0)


def c04_deep_capture(x, y):
    """t is used only two levels down, and `middle` never names it: 2*x^2*y^2."""
    t = x * y

    def middle(a):
        def inner(b):
            return t * a * b

        return inner(y + y)

    return middle(x)


def c05_same_name(x, y):
    """Two captured parameters are both called x and need different keys: x^3*y^2."""

    def outer():
        return x * x * x

    def wrap(x):
        return lambda: outer() * x * x

    return wrap(y)()


def c06_compose(x, y):
    """Closures that capture closures (an env inside an env): x^2*(y^2 + y)^2."""

    def compose(f, g):
        return lambda z: f(g(z))

    h = compose(lambda a: a * x, lambda b: b * b + y)
    return compose(lambda c: c * c, h)(y)


def c07_pick_closure(x, y):
    """A branch returns a closure; the other one gets zero: x^2*y if x > y else x + y^2."""

    def pick():
        if x > y:
            return lambda z: z * x * y
        return lambda z: z + y * y

    return pick()(x)


def c08_mutual_recursion(x, y):
    """Mutually recursive closures over different variables: x^3 + x^2*y + x*y."""

    def even(n):
        if n == 0:
            return x
        return x * odd(n - 1)

    def odd(n):
        return y + even(n - 1)

    return even(4)


def c09_continuations(x, y):
    """Recursion builds a chain of closures, all from one lambda: y*(x+1)*(x+2)*(x+3)."""

    def go(n, k):
        if n == 0:
            return k(y)
        t = x + n
        return go(n - 1, lambda r: k(r * t))

    return go(3, lambda r: r)


def c10_while(x, y):
    """Trip count depends on the data (3, then 0): repeat acc = acc*x + 1 from y."""
    acc = y
    while acc < 20.0:
        acc = acc * x + 1.0
    return acc


def c11_tuples(x, y):
    """Captured nested tuple, closures stored in a tuple, a dead item: x*y^2 + x/y."""
    p = (x, (y, x * y), x * x)
    fs = (lambda z: p[1][1] * z, lambda z: z / p[1][0])
    return fs[0](y) + fs[1](p[0])


def c12_second_closure(x):
    """Value is f' and derivative is f'' for f(u) = u^4 + u^3, via a closure used twice."""

    def f(u):
        def twice(h, a):
            return h(h(a))

        return twice(lambda z: z * u, u * u + u)

    return grad(f)(x)


def c13_third_control_flow(x):
    """Value is f'' and derivative is f''' for f(u) = u^3 if u < 0 else u^5 (by a loop)."""

    def f(u):
        if u < 0.0:
            return u * u * u
        acc = u
        i = 0
        while i < 4:
            acc = acc * u
            i = i + 1
        return acc

    return grad(lambda v: grad(f)(v))(x)


def c14_confusion(x):
    """x * d/dy (x + y) = x. An AD that confuses the two levels gives slope 2."""
    return x * grad(lambda y: x + y)(x)


def c15_confusion_mixed(x, y):
    """The inner derivative depends on captures and on its point: 3*x^5*y^3."""
    return x * grad(lambda z: x * x * y * z * z * z)(x * y)


CASES = [
    (c01_capture, (2.0, 3.0), 11.0, (12.0, 1.0)),
    (c02_called_twice, (2.0, 3.0), 30.0, (39.0, 10.0)),
    (c03_factory, (2.0, 5.0), 35.0, (20.0, 7.0)),
    (c04_deep_capture, (2.0, 3.0), 72.0, (72.0, 48.0)),
    (c05_same_name, (2.0, 5.0), 200.0, (300.0, 80.0)),
    (c06_compose, (2.0, 3.0), 576.0, (576.0, 672.0)),
    (c07_pick_closure, (3.0, 2.0), 18.0, (12.0, 9.0)),
    (c07_pick_closure, (2.0, 3.0), 11.0, (1.0, 6.0)),
    (c08_mutual_recursion, (2.0, 3.0), 26.0, (27.0, 6.0)),
    (c09_continuations, (2.0, 3.0), 180.0, (141.0, 60.0)),
    (c10_while, (2.0, 3.0), 31.0, (41.0, 8.0)),
    (c10_while, (2.0, 25.0), 25.0, (0.0, 1.0)),
    (c11_tuples, (3.0, 2.0), 13.5, (4.5, 11.25)),
    (c12_second_closure, (2.0,), 44.0, (60.0,)),
    (c13_third_control_flow, (2.0,), 160.0, (240.0,)),
    (c13_third_control_flow, (-2.0,), -12.0, (6.0,)),
    (c14_confusion, (3.0,), 3.0, (1.0,)),
    (c15_confusion_mixed, (2.0, 3.0), 2592.0, (6480.0, 2592.0)),
]
