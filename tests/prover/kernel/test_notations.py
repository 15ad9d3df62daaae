"""Different statements print differently, in the kernel's text, the table and LaTeX."""

import pytest
from latex2mathml.converter import convert

from combband.prover.kernel import constructors as s
from combband.prover.kernel.constructors import HALF, ONE, ZERO, le, lt
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import (
    INT,
    REAL,
    VECTOR,
    apply_function,
    make_definition,
    make_lambda,
    make_term,
    make_variable,
)
from combband.prover.library.probability import expectation
from combband.prover.syntax.latex_printer import format_statement_latex
from combband.prover.syntax.pretty_printer import format_compact_conclusion

from .term_generators import TWO, build_aggregate, d, f, i, j, n, x, y

w, g = make_variable("w", INT), make_variable("g", VECTOR)
table, norm = make_variable("a", (INT, VECTOR)), make_variable("norm", (VECTOR, REAL))
eta, greek_eta = make_variable("eta"), make_variable("η")
P, Q = lt(ZERO, x), le(x, y)
INTEGRABLE = make_term("integrable_ray", ZERO, make_lambda(x, ONE))


def build_mean(v, body):
    return apply_function(expectation.term, make_lambda(v, body))


def build_norm(v, body):
    return apply_function(norm, make_lambda(v, body))


def build_running_sum(op, limit):
    return build_aggregate(
        "sum", i, ONE, n, build_aggregate(op, j, ONE, limit, apply_function(f, j))
    )


def build_ignored_argument(argument):
    return build_aggregate(
        "sum", i, ONE, n, apply_function(make_definition("c", make_lambda(y, i)), argument)
    )


def build_forall(lo, hi):
    return s.forall(i, s.implies(s.make_range_condition(lo, i, hi), le(ZERO, apply_function(f, i))))


GROUPS = {
    **{
        op: [build_running_sum(op, end) for end in (i, n, d)]
        for op in ("sum", "product", "maximum")
    },
    "lower limit": [
        build_aggregate("sum", i, lo, n, apply_function(f, i)) for lo in (ZERO, ONE, d)
    ],
    "integral": [make_term("integral_interval", ZERO, end, make_lambda(x, x)) for end in (ONE, y)],
    "quantifier range": [build_forall(ONE, n), build_forall(ZERO, n), build_forall(ONE, d)],
    "quantifier sort": [s.forall(v, P) for v in (i, y, f)],
    "ignored argument": [build_ignored_argument(a) for a in (ONE, s.inverse(x), s.log(x))],
    "diagonal": [build_norm(i, apply_function(table, *at)) for at in ((i, i), (i, n), (n, i))],
    "outer index": [build_norm(i, build_norm(j, apply_function(f, k))) for k in (i, j)],
    "outcome position": [
        build_mean(w, apply_function(table, *at)) for at in ((n, w), (w, n), (w, w))
    ],
    "free outcome": [
        build_mean(i, s.mul(apply_function(f, i), apply_function(g, k))) for k in (i, w)
    ],
    "roots": [s.mul(s.power(x, HALF), s.power(y, HALF)), s.power(s.mul(x, y), HALF)],
    "indicator": [
        make_term("if", P, s.log(x), ZERO),
        s.mul(s.log(x), make_term("if", P, ONE, ZERO)),
    ],
    "euler": [s.exp(ONE), make_variable("e"), make_variable("E")],
    "greek": [s.sub(eta, greek_eta), s.sub(eta, eta)],
    "subscript": [
        s.sub(apply_function(f, n), make_variable("f_n")),
        s.sub(apply_function(f, n), apply_function(f, n)),
    ],
    "root name": [s.power(TWO, HALF), make_variable("sqrt2")],
    "convergence": [s.conjunction(INTEGRABLE, P), P],
    "precedence": [s.implies(s.conjunction(P, Q), P), s.conjunction(P, s.implies(Q, P))],
}
NOTATIONS = {
    "kernel": lambda statement: statement.format_parts()[0],
    "table": format_compact_conclusion,
    "latex": lambda statement: convert(
        format_statement_latex(statement).partition(r"\text{if}")[0]
    ),
}


@pytest.mark.parametrize("notation", NOTATIONS)
@pytest.mark.parametrize("group", GROUPS)
def test_different_conclusions_print_differently(group, notation):
    formulas = [term if term.sort == "prop" else le(term, ONE) for term in GROUPS[group]]
    texts = [NOTATIONS[notation](Statement((), formula)) for formula in formulas]
    texts = [text.replace('<mspace width="1em" />', "") for text in texts]
    assert len(set(texts)) == len(formulas), texts


@pytest.mark.parametrize("abbreviate", [False, True])
def test_printed_sum_includes_limits(abbreviate, monkeypatch):
    # Another test's script may have bound an equal summand under another name.
    monkeypatch.setattr("combband.prover.syntax.pretty_printer.BOUND_VARIABLES", {})
    statement = Statement((), le(build_running_sum("sum", i), ONE))
    assert format_compact_conclusion(statement, abbreviate) == "Σ_{t=1..n} Σ_{i=1..t} f[i] ≤ 1"
