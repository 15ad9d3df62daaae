"""Shared variables, term constructors and seeded random terms."""

from fractions import Fraction

from flint import fmpq

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.definedness import build_definedness_condition
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.terms import (
    INT,
    REAL,
    VECTOR,
    apply_function,
    make_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)

x, y = make_variable("x"), make_variable("y")
i, j, n, d = (make_variable(name, INT) for name in "ijnd")
first_fresh = make_variable("$0", INT)  # the kernel's own first choice of a fresh variable
f = make_variable("f", VECTOR)
TWO = make_number(2)
ABS = s.STANDARD_FUNCTIONS["Abs"]


def make_rational(p, r=1):
    """Return the literal p/r."""
    return make_number(fmpq(p, r))


def build_aggregate(op, index, lo, hi, body):
    """Return the sum, product or maximum of `body` for `index` from `lo` to `hi`."""
    return make_term(op, lo, hi, make_lambda(index, body))


def prove_by_normalisation(p):
    """Prove a formula whose normal form is TRUE."""
    return rules.convert(rules.conjoin([]), p)


def build_judgement(theorem):
    """Return the judgement for a theorem whose terms are trivially defined."""
    claim = Statement((), theorem.conclusion)
    return Judgement(
        claim,
        rules.conjoin(
            [prove_by_normalisation(build_definedness_condition(claim.formula)), theorem]
        ),
    )


def generate_term(rng, depth, sort=REAL):
    """Return a random term. Indices reuse free variables, so any capture changes its value."""

    def generate_subterm(subterm_sort=sort):
        return generate_term(rng, depth - rng.randint(1, 2), subterm_sort)

    def generate_condition():
        p = make_term(rng.choice(["le", "lt", "eq"]), generate_subterm(), generate_subterm())
        return rng.choice(
            [p, p, s.negation(p), s.conjunction(p, s.le(i, j)), s.disjunction(p, s.lt(n, i))]
        )

    def generate_aggregate(op):
        bounds = [i, j, n, first_fresh, s.ZERO, s.ONE, TWO, s.add(i, s.ONE)]
        return build_aggregate(
            op, rng.choice([i, j, first_fresh]), *rng.choices(bounds, k=2), generate_subterm()
        )

    if depth <= 0:
        integer_leaves = [i, j, n, first_fresh, make_rational(rng.randint(-2, 2))]
        return rng.choice(
            integer_leaves
            if sort == INT
            else [*integer_leaves, x, x, y, make_rational(1, 2), apply_function(f, i)]
        )
    choices = [
        lambda: s.add(generate_subterm(), generate_subterm()),
        lambda: s.sub(generate_subterm(), generate_subterm()),
        lambda: s.mul(generate_subterm(), generate_subterm()),
        lambda: s.power(generate_subterm(), make_rational(rng.randint(0, 2))),
        lambda: make_term("floor", generate_subterm(REAL)),
        lambda: make_term("if", generate_condition(), generate_subterm(), generate_subterm()),
        lambda: generate_aggregate("sum"),
        lambda: generate_aggregate("sum"),
        lambda: generate_aggregate(rng.choice(["product", "maximum"])),
        lambda: apply_function(
            make_definition("g", make_lambda(j, generate_subterm()), rng.random() < 0.3),
            generate_subterm(INT),
        ),
    ]
    if sort == REAL:
        choices += [
            lambda: s.power(generate_subterm(), make_rational(-rng.randint(1, 2))),
            lambda: s.power(generate_subterm(), generate_subterm()),
            lambda: s.exp(generate_subterm()),
            lambda: s.log(generate_subterm()),
            lambda: s.log(s.mul(s.exp(generate_subterm()), s.exp(generate_subterm()))),
            lambda: apply_function(f, generate_subterm(INT)),
            lambda: apply_function(
                make_definition("h", make_lambda(f, generate_subterm())),
                make_lambda(i, generate_subterm()),
            ),
        ]
    return rng.choice(choices)()


def generate_assignment(rng):
    """Return a random assignment. Identities fail at zeros and negatives, so those are common."""
    table = [Fraction(rng.randint(-3, 3), 2) for _ in range(5)]
    return {
        **{v: rng.randint(-1, 3) for v in (i, j, n, first_fresh)},
        **{v: Fraction(rng.randint(-3, 3), rng.randint(1, 2)) for v in (x, y)},
        f: lambda k: table[int(k) % 5],
    }
