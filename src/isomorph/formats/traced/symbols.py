"""Symbolic sizes, and formulas over them in one spelling.

PyTorch and JAX print the terms of a sum in the order of their symbols' names, which do not count. So each
symbol is named after the place where it first stands, and then the terms are sorted again.
"""

import ast
from collections.abc import Iterable
from functools import reduce

from isomorph import ir
from isomorph.programs.errors import ModelError, cannot_decide

_LONGEST_FORMULA = 10_000
_MARK = "\0"  # Stands around a symbol in a text. No formula holds it.
_SYMPY_OPERATORS = {"Add": ast.Add, "Mul": ast.Mult}
_SYMMETRIC_FUNCTIONS = ("max", "min", "Max", "Min")


class Symbols:
    """The symbols of one program. A formula is Python's text for it, or what SymPy's `srepr` gives."""

    def __init__(self, sizes: Iterable[tuple[str, str]]) -> None:
        """`sizes` are the inputs' symbolic sizes: a place, such as "args[0].shape[1]", and a formula."""
        self._places: dict[str, str] = {}
        parsed = [(place, _parse(formula)) for place, formula in sizes]
        for place, tree in parsed:
            if isinstance(tree, ast.Name):
                self._places.setdefault(tree.id, place)
        for place, tree in parsed:
            unplaced = [name for name in _names(tree) if name not in self._places]
            self._places |= {name: f"symbol{i or ''}({place})" for i, name in enumerate(unplaced)}
        self._dims = {place: ir.Dim(name) for name, place in self._places.items()}

    def covers(self, formula: str) -> bool:
        """Whether the inputs give all its symbols."""
        return all(name in self._places for name in symbols_in(formula))

    def text(self, formula: str) -> str:
        """The formula with a place for each symbol. Any other name stays."""
        return self._marked(formula).replace(_MARK, "")

    def dimension(self, formula: str) -> ir.Dim | ir.DimExpr:
        pieces = enumerate(self._marked(formula).split(_MARK))
        parts = [self._dims[piece] if i % 2 else piece for i, piece in pieces if piece]
        return parts[0] if len(parts) == 1 and isinstance(parts[0], ir.Dim) else ir.DimExpr(parts)

    def _marked(self, formula: str) -> str:
        try:
            return ast.unparse(_Sorter(self._places).visit(_parse(formula)))
        except RecursionError:
            raise ModelError(f"the formula {formula[:80]!r} is nested too deep") from None


def symbols_in(formula: str) -> list[str]:
    return _names(_parse(formula))


def _parse(formula: str) -> ast.expr:
    if len(formula) > _LONGEST_FORMULA:
        raise ModelError(f"a formula may have {_LONGEST_FORMULA:,} characters")
    try:
        tree: ast.expr = _FromSympy().visit(ast.parse(formula, mode="eval").body)
    except (SyntaxError, ValueError):
        raise cannot_decide(f"{formula[:80]!r} is no formula") from None
    except (RecursionError, MemoryError):  # The second is how Python's parser says so.
        raise ModelError(f"the formula {formula[:80]!r} is nested too deep") from None
    return tree


def _names(tree: ast.expr) -> list[str]:
    """Those that are not called, each once."""
    nodes = list(ast.walk(tree))
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    return list(
        dict.fromkeys(each.id for each in nodes if isinstance(each, ast.Name) and each not in callees)
    )


class _FromSympy(ast.NodeTransformer):
    """Turns `Mul(Integer(2), Symbol('n', integer=True))` into `2 * n`."""

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        match node:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]) if name.isidentifier():
                return ast.Name(name)
            case ast.Call(ast.Name("Integer"), [number], []):
                return number
            case ast.Call(ast.Name(name), [_, *_], []) if name in _SYMPY_OPERATORS:
                return reduce(lambda a, b: ast.BinOp(a, _SYMPY_OPERATORS[name](), b), node.args)
        return node


class _Sorter(ast.NodeTransformer):
    """Puts each symbol's place for its name, and sorts the operands of what is commutative."""

    def __init__(self, places: dict[str, str]) -> None:
        self._places = places

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return ast.Name(f"{_MARK}{self._places[node.id]}{_MARK}") if node.id in self._places else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        node.args = [self.visit(each) for each in node.args]
        if isinstance(node.func, ast.Name) and node.func.id in _SYMMETRIC_FUNCTIONS:
            node.args.sort(key=ast.unparse)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.expr:
        self.generic_visit(node)
        if len(node.ops) == 1 and isinstance(node.ops[0], ast.Eq | ast.NotEq):
            node.left, node.comparators[0] = sorted([node.left, *node.comparators], key=_numbers_last)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        if not isinstance(node.op, ast.Add | ast.Sub | ast.Mult):
            return self.generic_visit(node)
        terms = sorted(self._terms(node), key=lambda term: (term[0], _numbers_last(term[1])))
        negative, total = terms[0]
        total = ast.UnaryOp(ast.USub(), total) if negative else total
        for negative, term in terms[1:]:
            total = ast.BinOp(total, ast.Sub() if negative else ast.Add(), term)
        return total

    def _terms(self, whole: ast.expr) -> Iterable[tuple[bool, ast.expr]]:
        """Each term of a sum: whether it is negative, and the product of its sorted factors."""
        stack = [(False, whole)]
        while stack:
            negative, node = stack.pop()
            if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add | ast.Sub):
                stack += [(negative, node.left), (negative != isinstance(node.op, ast.Sub), node.right)]
                continue
            factors, pending = [], [node]
            while pending:
                match pending.pop():
                    case ast.BinOp(left, ast.Mult(), right):
                        pending += [left, right]
                    case ast.UnaryOp(ast.USub(), operand):
                        negative = not negative
                        pending.append(operand)
                    case factor:
                        factors.append(self.visit(factor))
            factors.sort(key=lambda each: (not isinstance(each, ast.Constant), ast.unparse(each)))
            yield negative, reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), factors)


def _numbers_last(node: ast.expr) -> tuple[bool, str]:
    return isinstance(node, ast.Constant), ast.unparse(node)
