"""The definitions that the printers write as E[X] and E[X | label].

They are the terms of `expectation` and `conditional` in `combband.prover.library.probability`,
built here without sympy because that library imports the printers. Terms are interned, so only
an identical definition matches, and any other is printed in full.
"""

from combband.prover.kernel import constructors as s
from combband.prover.kernel.terms import (
    INT,
    VECTOR,
    Term,
    apply_function,
    make_definition,
    make_lambda,
    make_term,
    make_variable,
)

OUTCOME, PROBABILITY = make_variable("w", INT), make_variable("prob", VECTOR)


def _build_definitions() -> tuple[Term, Term]:
    u, outcome_count = make_variable("u", INT), make_variable("N", INT)
    X, label = make_variable("X", VECTOR), make_variable("label", VECTOR)

    def sum_over_outcomes(*factors: Term) -> Term:
        return make_term("sum", s.ONE, outcome_count, make_lambda(u, s.mul(*factors)))

    value, probability = apply_function(X, u), apply_function(PROBABILITY, u)
    indicator = make_term(
        "if", s.eq(apply_function(label, u), apply_function(label, OUTCOME)), s.ONE, s.ZERO
    )
    mass_body = s.make_curried_lambda([label, OUTCOME], sum_over_outcomes(probability, indicator))
    mass = apply_function(
        make_definition("mass", mass_body, opaque=True),
        make_lambda(u, apply_function(label, u)),
        OUTCOME,
    )
    conditional_mean = s.mul(s.inverse(mass), sum_over_outcomes(value, probability, indicator))
    return (
        make_definition("Expect", make_lambda(X, sum_over_outcomes(value, probability))),
        make_definition(
            "Given", s.make_curried_lambda([X, label, OUTCOME], conditional_mean), opaque=True
        ),
    )


EXPECTATION_DEFINITIONS = _build_definitions()
