"""Evaluation of kernel terms, by compiling them to Python closures."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, partial
from operator import itemgetter
from random import Random

from flint import fmpq
from mpmath import mp

from combband.numerics.evaluation import arithmetic
from combband.numerics.evaluation.arithmetic import (
    BUDGET,
    EvaluationLimitError,
    UndefinedTermError,
    Value,
)
from combband.numerics.evaluation.exponential_polynomials import (
    MAX_VARIABLES,
    DivergentIntegralError,
)
from combband.numerics.evaluation.integration import (
    compare_values,
    find_argmax,
    integrate_over_interval,
    integrate_over_region,
    memoise_function,
)
from combband.prover.kernel.constructors import STANDARD_FUNCTIONS
from combband.prover.kernel.terms import INT, REAL, SPECIAL_OPERATORS, VECTOR, Sort, Term, make_term

type Scope = dict[Term, Value]
type CompiledTerm = Callable[[Scope], Value]
# An alternative implementation of a term: its input terms, and a function of their values.
type FastPath = tuple[Sequence[Term], Callable[..., Value]]

MAX_TERMS = 2000
_RELATION_SIGNS = {"le": (-1, 0), "lt": (-1,), "eq": (0,)}
_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "pi": lambda: +mp.pi,
    "pow": arithmetic.compute_power,
    "exp": arithmetic.exp,
    "log": arithmetic.log,
    "floor": arithmetic.floor,
    **{op: partial(arithmetic.evaluate_special_operator, op) for op in SPECIAL_OPERATORS},
}


class Vector:
    """A point of R^d, as a 1-indexed sequence that is 0 outside 1..d."""

    def __init__(self, entries: Iterable[Value]) -> None:
        self.entries = tuple(entries)

    def __call__(self, i: int) -> Value:
        return self.entries[i - 1] if 1 <= i <= len(self.entries) else 0


class _Closure:
    """A lambda with its captured values. Equal closures share memoised results."""

    __slots__ = ("body", "key", "parameters", "scope")

    def __init__(self, parameters: list[Term], body: CompiledTerm, scope: Scope) -> None:
        self.parameters, self.body, self.scope = parameters, body, scope
        self.key = (body, *parameters, *scope.values())

    def __call__(self, *args: Value) -> Value:
        scope = self.scope.copy()
        scope.update(zip(self.parameters, args, strict=False))
        value, rest = self.body(scope), args[len(self.parameters) :]
        return value(*rest) if rest else value

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Closure) and self.key == other.key


@cache
def get_test_points(sort: Sort) -> list[Value]:
    """Return the values at which a quantifier over the infinite `sort` is tested."""
    if sort == INT:
        return list(range(-2, 12))
    if sort == REAL:
        return [0, fmpq(1, 1000), fmpq(1, 2), 1, 3, -1, fmpq(-5, 2), 40]
    rng = Random(0)
    points = [[0] * k + [1] for k in range(6)]  # simplex vertices, then interior points
    points += [[fmpq(1, k)] * k for k in (2, 3, 4)]
    points += [[fmpq(rng.randint(-9, 9), 3) for _ in range(6)] for _ in range(4)]
    if sort != VECTOR:
        raise EvaluationLimitError
    return [Vector(point) for point in points]


def _make_index_range(lo: Value, hi: Value) -> range:
    if type(lo) is not int or type(hi) is not int or hi - lo >= MAX_TERMS:
        raise EvaluationLimitError
    BUDGET.consume_steps(max(hi - lo + 1, 0))
    return range(lo, hi + 1)


@cache
def _parse_quantifier(quantified: Term) -> tuple[Term, Term, tuple[Term, Term] | None]:
    """Return the variable and body of a `forall`, and its integer range if it has one."""
    v, body = quantified.args[0].args
    guard = body.args[0] if body.op == "implies" else body
    if v.sort == INT and guard is not body and [p.op for p in guard.args] == ["le", "le"]:
        (lo, left), (right, hi) = (p.args for p in guard.args)
        is_range = guard.op == "and" and left is v is right and lo.sort == hi.sort == INT
        if is_range and v not in lo.free | hi.free:
            return v, body.args[1], (lo, hi)
    return v, body, None


@cache
def _has_integral(term: Term) -> bool:
    return term.op.startswith("integra") or any(map(_has_integral, term.args))


class Evaluator:
    """An evaluator of terms at one precision. Each variable is in `fixed` or in a scope.

    A term that contains no variable of `fixed` is delegated to `parent`, if there is one.
    """

    def __init__(
        self,
        fixed: Mapping[Term, Value],
        fast_paths: Mapping[Term, FastPath],
        parent: Evaluator | None = None,
    ) -> None:
        self.own_variables, self.fast_paths, self.parent = frozenset(fixed), fast_paths, parent
        self.fixed: Scope = {**(parent.fixed if parent else {}), **fixed}
        self._compiled_terms: dict[Term, CompiledTerm] = {}

    def __call__(self, term: Term, scope: Scope | None = None) -> Value:
        return self.compile_term(term)(scope or {})

    def compile_term(self, term: Term) -> CompiledTerm:
        """Return the cached closure that evaluates `term` in a scope."""
        if term not in self._compiled_terms:
            if self.parent and term.free.isdisjoint(self.own_variables):
                return self._compiled_terms.setdefault(term, self.parent.compile_term(term))
            compiled = self._build_closure(term)
            is_expensive = term.op in ("named", "forall") or term.op.startswith("integra")
            is_constant = term.args and not self._list_unfixed_variables(term)
            should_memoise = is_expensive or is_constant or term in self.fast_paths
            self._compiled_terms[term] = (
                self._memoise_term(term, compiled) if should_memoise else compiled
            )
        return self._compiled_terms[term]

    def expand_quantifier(
        self, quantified: Term, scope: Scope
    ) -> tuple[Term, Term, Sequence[Value]]:
        """Return the variable and body of a `forall`, and the values to test it at."""
        v, body, limits = _parse_quantifier(quantified)
        if limits:
            return v, body, _make_index_range(self(limits[0], scope), self(limits[1], scope))
        BUDGET.consume_steps(len(get_test_points(v.sort)))
        return v, body, get_test_points(v.sort)

    def _list_unfixed_variables(self, term: Term) -> list[Term]:
        return sorted(term.free.difference(self.fixed), key=lambda v: v.key)

    def _memoise_term(self, term: Term, compiled: CompiledTerm) -> CompiledTerm:
        variables = self._list_unfixed_variables(term)
        memoised = memoise_function(
            lambda *values: compiled(dict(zip(variables, values, strict=True)))
        )
        if not variables:
            return lambda _: memoised()
        return lambda scope: memoised(*[scope[v] for v in variables])

    def _build_closure(self, term: Term) -> CompiledTerm:
        op, args = term.op, term.args
        if term in self.fast_paths:
            input_terms, fast_path = self.fast_paths[term]
            return lambda scope: fast_path(*[self(input_term, scope) for input_term in input_terms])
        if op == "number" or term in self.fixed:
            value = self.fixed[term] if op == "var" else arithmetic.to_rational(fmpq(*term.data))
            return lambda _: value
        if op == "var":
            return itemgetter(term)
        if op == "lambda":
            return self._compile_lambda(term)
        if op == "named":
            return self._compile_definition(term)
        if op == "forall":
            return lambda scope: self._evaluate_forall(term, scope)
        if op in ("sum", "product", "maximum"):
            return self._compile_fold(term)
        if op.startswith("integra"):
            return self._compile_integral(term)
        if op == "mul":
            return self._compile_product(args)
        compiled_args = [self.compile_term(a) for a in args]
        if op == "add":
            return lambda scope: arithmetic.sum_values(
                [compiled(scope) for compiled in compiled_args]
            )
        if op == "and":
            return lambda scope: all(compiled(scope) for compiled in compiled_args)
        if op in _FUNCTIONS:
            function = _FUNCTIONS[op]
            return lambda scope: function(*[compiled(scope) for compiled in compiled_args])
        first, second, *other_args = compiled_args
        if op == "apply":
            if not other_args:
                return lambda scope: first(scope)(second(scope))
            if len(other_args) == 1:
                third = other_args[0]
                return lambda scope: first(scope)(second(scope), third(scope))
            rest = compiled_args[1:]
            return lambda scope: first(scope)(*[compiled(scope) for compiled in rest])
        if op == "if":
            return lambda scope: second(scope) if first(scope) else other_args[0](scope)
        if op == "implies":
            return lambda scope: not first(scope) or second(scope)
        signs = _RELATION_SIGNS[op]
        return lambda scope: compare_values(first(scope), second(scope)) in signs

    def _compile_product(self, factors: Sequence[Term]) -> CompiledTerm:
        plain_factors = [self.compile_term(a) for a in factors if not _has_integral(a)]
        integral_factors = [self.compile_term(a) for a in factors if _has_integral(a)]
        if not integral_factors and len(plain_factors) == 2:
            first, second = plain_factors
            return lambda scope: arithmetic.multiply_pair(first(scope), second(scope))
        if not integral_factors:
            return lambda scope: arithmetic.multiply_values(
                [compiled(scope) for compiled in plain_factors]
            )

        def multiply_lazily(scope: Scope) -> Value:
            """Return the product, skipping the integrals if another factor is 0."""
            factor = arithmetic.multiply_values([compiled(scope) for compiled in plain_factors])
            return factor and arithmetic.multiply_values(
                [factor, *[compiled(scope) for compiled in integral_factors]]
            )

        return multiply_lazily

    def _compile_lambda(self, term: Term) -> CompiledTerm:
        captured, parameters = self._list_unfixed_variables(term), []
        while term.op == "lambda":
            parameters.append(term.args[0])
            term = term.args[1]
        body = self.compile_term(term)
        return lambda scope: _Closure(parameters, body, {v: scope[v] for v in captured})

    def _compile_definition(self, term: Term) -> CompiledTerm:
        body, compiled = term.args[0], self.compile_term(term.args[0])
        if isinstance(term.sort, str) or term in STANDARD_FUNCTIONS.values():
            return compiled
        while body.op == "lambda":
            body = body.args[1]
        if body.op == "integral_space" and body.args[0].free <= term.free:
            return lambda scope: _memoise_by_coordinates(
                compiled(scope), term.sort, self(body.args[0], scope)
            )
        return lambda scope: memoise_function(compiled(scope))

    def _evaluate_forall(self, term: Term, scope: Scope) -> bool:
        v, body, values = self.expand_quantifier(term, scope)
        compiled = self.compile_term(body)
        return all(compiled({**scope, v: value}) for value in values)

    def _compile_fold(self, term: Term) -> CompiledTerm:
        lo, hi, f = map(self.compile_term, term.args)
        if term.args[2].op == "lambda":
            v, body = term.args[2].args[0], self.compile_term(term.args[2].args[1])

            def evaluate_terms(scope: Scope) -> list[Value]:
                """Return the body's value at each index of the range."""
                return [body({**scope, v: i}) for i in _make_index_range(lo(scope), hi(scope))]
        else:

            def evaluate_terms(scope: Scope) -> list[Value]:
                """Return the body's value at each index of the range."""
                return list(map(f(scope), _make_index_range(lo(scope), hi(scope))))

        fold = {
            "sum": arithmetic.sum_values,
            "product": arithmetic.multiply_values,
            "maximum": _compute_maximum,
        }[term.op]
        return lambda scope: fold(evaluate_terms(scope))

    def _compile_integral(self, term: Term) -> CompiledTerm:
        if term.op.startswith("integrable"):
            integral = self.compile_term(
                make_term(term.op.replace("integrable", "integral"), *term.args)
            )
            return lambda scope: _is_convergent(integral, scope)
        *compiled_limits, f = map(self.compile_term, term.args)

        def evaluate_integral(scope: Scope) -> Value:
            """Return the value of the integral in `scope`."""
            limits, integrand = [limit(scope) for limit in compiled_limits], f(scope)
            if term.op.endswith("_space"):
                return integrate_over_region(limits[0], lambda point: integrand(Vector(point)))
            if len(limits) == 2 and compare_values(*limits) > 0:
                raise UndefinedTermError("an integral whose limits are the wrong way round")
            return integrate_over_interval(integrand, *limits)

        return evaluate_integral


def _is_convergent(integral: CompiledTerm, scope: Scope) -> bool:
    try:
        integral(scope)
    except DivergentIntegralError:
        return False
    return True


def _compute_maximum(values: list[Value]) -> Value:
    if not values:
        raise UndefinedTermError("a maximum of nothing")
    return values[find_argmax(values)]


def _memoise_by_coordinates(f: Callable[..., Value], sort: Sort, d: int) -> Callable[..., Value]:
    """Memoise an integral over R^d on the first d entries of its vector, if it reads no others."""
    # Many histories of a game lead to the same point.
    if sort[0] != VECTOR or not 0 <= d <= MAX_VARIABLES:
        return memoise_function(f)

    def call_with_coordinates(*args: Value) -> Value:
        """Call `f` on the vector of the first d arguments. Any other index raises KeyError."""
        return f(dict(enumerate(args[:d], 1)).__getitem__, *args[d:])

    memoised = memoise_function(call_with_coordinates)

    def call_memoised(x: Callable[[int], Value], *rest: Value) -> Value:
        """Return f(x, *rest), from the cache if `f` reads only entries 1..d of `x`."""
        entries = [x(i) for i in range(1, d + 1)]
        try:
            return memoised(*entries, *rest)
        except KeyError:
            return f(x, *rest)

    return call_memoised
