"""Case splits on signs: of a polynomial, and on whether nonnegative variables are 0."""

from collections.abc import Sequence

from flint import fmpq_mpoly

from combband.prover.search.algebraic.problem import Constraint, Problem, negate_equation
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import (
    Fact,
    apply_antisymmetry,
    assume_fact,
    assume_negation,
    make_comparison,
    merge_cases,
    sum_facts,
    sum_to_contradiction,
)
from combband.prover.search.sign_inference import derive_from_contradiction


def prove_by_sign_split(problem: Problem, pivot: fmpq_mpoly) -> Fact | None:
    """Prove `problem` where 0 <= pivot, and where pivot < 0."""
    p, cases = problem.ring.to_kernel(pivot), []
    for sign, fact in ((1, assume_fact(p, "le")), (-1, assume_negation(p, "le"))):
        case = problem.replace_constraints([*problem.constraints, Constraint(sign * pivot, fact)])
        if (result := case.prove_sign(case.target)) is None:
            return None
        cases.append(result)
    fact = merge_cases(make_comparison(p, "le"), *cases)
    return annotate_fact(fact, "sign_split", lambda: [problem.ring.to_term(pivot)])


def prove_by_zero_split(problem: Problem, indices: Sequence[int]) -> Fact | None:
    """Prove `problem` where the variables `indices` are all 0, and where their sum is positive."""
    ring, signs = problem.ring, [problem.signs[index] for index in indices]
    total = sum((sign.p for sign in signs), ring.zero)
    p = ring.to_kernel(total)
    equations = []
    for sign in signs:
        others = (other.fact for other in signs if other is not sign)
        nonpositive = sum_facts([assume_negation(p, "lt"), *others])
        equations.append(Constraint(sign.p, apply_antisymmetry(sign.fact, nonpositive)))
    zeros = dict.fromkeys(indices, 0)
    constraints = [
        Constraint(q, problem.rewrite_modulo(constraint, q, *equations))
        for constraint in problem.constraints
        for q in [constraint.p.subs(zeros)]
    ]
    face, target = problem.replace_constraints(constraints), problem.target.subs(zeros)
    if contradiction := _find_contradiction(face, constraints):
        if_zero = derive_from_contradiction(
            ring.to_kernel(problem.target), problem.op, contradiction
        )
    elif if_zero := face.prove_sign(target):
        if_zero = problem.rewrite_modulo(Constraint(target, if_zero), problem.target, *equations)
    interior = problem.replace_constraints(
        [*problem.constraints, Constraint(total, assume_fact(p, "lt"))]
    )
    if_positive = if_zero and interior.prove_sign(problem.target)
    if not if_zero or not if_positive:
        return None
    fact = merge_cases(make_comparison(p, "lt"), if_positive, if_zero)
    return annotate_fact(fact, "zero_split", lambda: [ring.to_term(total)])


def _find_contradiction(problem: Problem, constraints: Sequence[Constraint]) -> Fact | None:
    """Derive 0 < 0 from one of `constraints` whose terms all have the wrong sign."""
    negated_equations = (negate_equation(c) for c in constraints if c.op == "eq")
    for constraint in (*constraints, *negated_equations):
        opposite = problem.prove_termwise(-constraint.p)
        if opposite and "lt" in (opposite.op, constraint.op):
            return sum_to_contradiction(opposite, constraint.fact)
    return None
