"""Kernel terms from syntax trees whose subscripts are resolved."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import reduce

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import (
    INT,
    REAL,
    Sort,
    Term,
    apply_function,
    get_literal_value,
    make_lambda,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.syntax.functions import CONSTANTS, FUNCTIONS
from combband.prover.syntax.name_resolution import find_integer_names
from combband.prover.syntax.syntax_tree import Node, Span

RELATIONS: dict[str, Callable[[Term, Term], Term]] = {
    "<=": s.le,
    "<": s.lt,
    "==": s.eq,
    "!=": s.ne,
}
DECLARATIONS = ("integer", "real", "bound", "length")


def _negate_term(a: Term) -> Term:
    if (value := get_literal_value(a)) is not None:
        return make_number(-value)
    first, *rest = a.args if a.op == "mul" else [a]
    return (
        s.mul(_negate_term(first), *rest)
        if first.op == "number"
        else s.mul(s.MINUS_ONE, first, *rest)
    )


def wrap_term(term: Term) -> Node:
    """Return a node for a formula that is already a term, with its variables as children."""
    span = Span("", 0, 0)
    return Node("term", span, tuple(Node("name", span, value=v.data) for v in term.free), term)


class TermBuilder:
    """A converter of syntax trees to terms.

    Parameters
    ----------
    integers
        The names of the integer variables.
    default_limits
        The limits of a sum that has none, by its index or by a sequence in its body.
    """

    def __init__(
        self, integers: Collection[str], default_limits: Mapping[str, Sequence[Node]] = {}
    ) -> None:
        self.integers, self.default_limits = frozenset(integers), default_limits

    def build_formulas(self, nodes: Sequence[Node]) -> list[Term]:
        """Return the terms of `nodes`, without declarations that always hold."""
        terms = [(node, self.build_term(node)) for node in nodes]
        return [p for node, p in terms if p is not s.TRUE or node.kind not in DECLARATIONS]

    def build_term(self, node: Node) -> Term:
        """Return the term of an expression or a formula."""
        match node.kind:
            case "number":
                return make_number(node.value)
            case "constant":
                return CONSTANTS[node.value]
            case "name":
                return make_variable(node.value, INT if node.value in self.integers else REAL)
            case "term":
                integers = (v for v in node.value.free if v.data in self.integers)
                values = {v: make_variable(v.data, INT) for v in integers}
                return substitute_variables(node.value, values)
            case "element":
                return self._build_element(node)
            case "multiply":
                return self._build_product(node.children)
            case "sum" | "product" | "maximum" | "minimum":
                return self._build_binder(node)
            case "and":
                return s.conjunction(*self.build_formulas(node.children))
        args = [self.build_term(child) for child in node.children]
        match node.kind:
            case "applied":
                return args[0]
            case "add":
                return s.add(*args)
            case "negate":
                return _negate_term(*args)
            case "power":
                return s.exp(args[1]) if args[0] is CONSTANTS["e"] else s.power(*args)
            case "call":
                return FUNCTIONS[node.value].build_term(*args)
            case "compare":
                return RELATIONS[node.value](*args)
            case "or":
                return reduce(lambda q, p: s.disjunction(p, q), reversed(args))
            case "conditional" if node.value == "if":
                return s.implies(*args)
            case "integer" if args[0].sort != INT:
                return s.eq(args[0], make_term("floor", args[0]))
            case "integer" | "real" if node.children[0].kind not in ("name", "element"):
                return s.eq(args[0], args[0])  # it must be defined
            case "integer" | "real" | "bound" | "length":
                return s.TRUE
        raise node.span.build_error(f"expected a number or a variable, but found {node.span}.")

    def _build_product(self, nodes: Sequence[Node]) -> Term:
        first = self.build_term(nodes[0])
        factors = list(first.args) if first.op == "mul" else [first]
        for node in nodes[1:]:
            if node.kind != "divide":
                factors.append(self.build_term(node))
                continue
            divisor = self.build_term(node.children[0])
            # A fraction becomes one number, so that x**(1/3) is recognised as a root.
            if [a.op for a in factors] == ["number"] and get_literal_value(divisor):
                factors = [make_number(fmpq(*factors[0].data) / fmpq(*divisor.data))]
            else:
                factors.append(s.inverse(divisor))
        return s.mul(*factors)

    def _build_element(self, node: Node) -> Term:
        indices = [self.build_term(child) for child in node.children]
        sort: Sort = REAL
        for child, index in zip(node.children, indices, strict=True):
            if index.sort != INT:
                raise child.span.build_error(f"the index {child.span} must be an integer.")
            sort = (INT, sort)
        return apply_function(make_variable(node.value, sort), *indices)

    def _get_limits(self, node: Node) -> Sequence[Node]:
        keys = [a.value for a in node.iterate_nodes() if a.kind == "element"] + [node.value]
        defaults = {tuple(self.default_limits[key]) for key in keys if key in self.default_limits}
        if node.children[1:] or len(defaults) == 1:
            return node.children[1:] or defaults.pop()
        raise node.span.build_error(
            f"the range of {node.value} is not given. Write both limits, as in "
            rf"\sum_{{{node.value}=1}}^n."
        )

    def _build_binder(self, node: Node) -> Term:
        lo, hi = map(self.build_term, self._get_limits(node))
        # The index takes the integers between the limits.
        lo = lo if lo.sort == INT else FUNCTIONS["ceiling"].build_term(lo)
        hi = hi if hi.sort == INT else make_term("floor", hi)
        inner_builder = TermBuilder(self.integers | {node.value}, self.default_limits)
        body, index = inner_builder.build_term(node.children[0]), make_variable(node.value, INT)
        if node.kind == "minimum":
            return s.neg(make_term("maximum", lo, hi, make_lambda(index, _negate_term(body))))
        return make_term(node.kind, lo, hi, make_lambda(index, body))


def build_terms(formulas: Sequence[Node], integers: Collection[str] = ()) -> list[Term]:
    """Return the terms of `formulas`, which have no quantifiers and no "subscripted" nodes."""
    return TermBuilder({*integers, *find_integer_names(formulas, ())}).build_formulas(formulas)
