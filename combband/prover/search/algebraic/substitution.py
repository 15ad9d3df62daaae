"""Changes of variables, and the case splits that lead to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations, islice, pairwise

from flint import fmpq_mat, fmpq_mpoly

from combband.prover.derived_rules import apply_cut, instantiate_theorem
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, make_variable, substitute_variables
from combband.prover.search.algebraic.problem import (
    Constraint,
    Problem,
    Ring,
    is_homogeneous,
    list_variables,
)
from combband.prover.search.algebraic.sum_of_squares import find_zeros
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.facts import (
    Fact,
    assume_fact,
    assume_negation,
    make_comparison,
    merge_cases,
    multiply_facts,
    weaken_fact,
)

MAX_BASES = 80
MAX_ORDERED_VARIABLES = 5


def create_ring(problem: Problem, variable_count: int) -> Ring:
    """Return a ring of new variables for a subproblem of `problem`."""
    return Ring([make_variable(f"$x{problem.level}_{index}") for index in range(variable_count)])


def prove_in_new_variables(
    problem: Problem,
    ring: Ring,
    values: Sequence[fmpq_mpoly],
    target: fmpq_mpoly,
    constraints: Sequence[Constraint],
    annotation: str = "substitution",
) -> Constraint | None:
    """Prove the sign of `target` in the variables of `ring`, and substitute `values` for them.

    Each of `constraints` has a polynomial of `ring`, and a fact about its value at `values`.
    Subproblems that are equal share one proof, which is how symmetric cases are proved only once.
    """
    premises = replace(problem, ring=ring).replace_constraints(constraints).constraints
    assumptions = tuple(Constraint(c.p, assume_fact(ring.to_kernel(c.p), c.op)) for c in premises)
    radicals = [problem.ring.generators[index] for index in problem.radical_indices]
    subproblem = replace(
        problem,
        ring=ring,
        target=target,
        constraints=assumptions,
        radical_indices=frozenset(k for k, value in enumerate(values) if value in radicals),
        level=problem.level + 1,
    )
    cache_key = (
        subproblem.radical_indices,
        ring.atoms,
        str(target),
        problem.op,
        subproblem.constraint_key,
        problem.split_depth,
    )
    lemma = problem.solver.state.get_or_compute(
        cache_key, lambda: problem.solver.solve_problem(subproblem)
    )
    if lemma is None:
        return None
    substitution = dict(zip(ring.atoms, map(problem.ring.to_term, values), strict=True))

    def build_theorem() -> Theorem:
        theorem = instantiate_theorem(lemma.theorem, substitution)
        hypotheses = [
            substitute_variables(make_comparison(c.fact.p, c.op), substitution) for c in assumptions
        ]
        for premise, hypothesis in zip(premises, hypotheses, strict=True):
            if hypothesis in theorem.hypotheses:
                theorem = apply_cut(premise.fact.theorem, hypothesis, theorem)
        return theorem

    def list_terms() -> list[Term]:
        used = [ring.atoms[index] for index in subproblem.variables]
        return [ring.to_term(target), *(term for v in used for term in (v, substitution[v]))]

    result = target.compose(*values, ctx=problem.ring.context)
    fact = Fact(problem.ring.to_kernel(result), lemma.op, build_theorem)
    return Constraint(result, annotate_fact(fact, annotation, list_terms))


def is_homogeneous_problem(problem: Problem) -> bool:
    """Return whether the target and all constraints are homogeneous."""
    return is_homogeneous(problem.target) and all(is_homogeneous(c.p) for c in problem.constraints)


def prove_by_homogenising(problem: Problem) -> Fact | None:
    """Make every polynomial homogeneous with a new, last variable that stands for 1."""
    variable_count = len(problem.ring.atoms)
    ring = create_ring(problem, variable_count + 1)

    def homogenise_polynomial(p: fmpq_mpoly) -> fmpq_mpoly:
        degree = p.total_degree()
        return ring.context.from_dict({(*m, degree - sum(m)): c for m, c in p.terms()})

    result = prove_in_new_variables(
        replace(problem, radical_indices=frozenset()),
        ring,
        [*problem.ring.generators, problem.ring.one],
        homogenise_polynomial(problem.target),
        [
            Constraint(ring.generators[-1], multiply_facts([])),
            *(Constraint(homogenise_polynomial(c.p), c.fact) for c in problem.constraints),
        ],
        "homogenisation",
    )
    return result and result.fact


def find_linear_coordinates(problem: Problem) -> list[fmpq_mpoly] | None:
    """Return linear constraints that, as coordinates, leave fewer other constraints; or None.

    For the sides of a triangle these are Ravi's, and for ordered variables their differences.
    """
    ring = problem.ring
    forms = [
        c.p
        for c in problem.inequalities
        if set(map(sum, c.p.monoms())) == {1} and set(list_variables(c.p)) <= set(problem.variables)
    ]
    if not forms:
        return None
    variables = sorted({index for form in forms for index in list_variables(form)})
    candidates = [*forms, *(ring.generators[index] for index in variables)]
    signed_forms = [
        *forms,
        *(ring.generators[index] for index in variables if index in problem.signs),
    ]
    signed_matrix = _to_matrix(signed_forms, variables)
    best_basis, best_count = None, len(forms)
    for basis in islice(combinations(candidates, len(variables)), MAX_BASES):
        matrix = _to_matrix(basis, variables)
        if matrix.det() != 0:
            is_signed = [form in signed_forms for form in basis]
            remaining_count = sum(
                any(
                    c < 0 or (c != 0 and not signed)
                    for c, signed in zip(row, is_signed, strict=True)
                )
                for row in (signed_matrix * matrix.inv()).tolist()
            )
            if remaining_count < best_count:
                best_basis, best_count = list(basis), remaining_count
    unchanged = [ring.generators[index] for index in problem.variables if index not in variables]
    return best_basis and [*best_basis, *unchanged]


def _to_matrix(forms: Sequence[fmpq_mpoly], variables: Sequence[int]) -> fmpq_mat:
    return fmpq_mat(
        [[form.derivative(index).leading_coefficient() for index in variables] for form in forms]
    )


def prove_in_linear_coordinates(problem: Problem, forms: Sequence[fmpq_mpoly]) -> Fact | None:
    """Prove `problem` with the independent linear `forms` as its variables."""
    variables, ring = problem.variables, create_ring(problem, len(forms))
    old_variables = [ring.zero] * len(problem.ring.atoms)
    for index, row in zip(variables, _to_matrix(forms, variables).inv().tolist(), strict=True):
        old_variables[index] = sum(c * x for c, x in zip(row, ring.generators, strict=True))
    result = prove_in_new_variables(
        problem,
        ring,
        forms,
        problem.target.compose(*old_variables, ctx=ring.context),
        [
            Constraint(c.p.compose(*old_variables, ctx=ring.context), c.fact)
            for c in problem.constraints
            if set(list_variables(c.p)) <= set(variables)
        ],
    )
    return result and result.fact


def prove_by_ordering(problem: Problem) -> Fact | None:
    """Prove `problem` for each order of the variables, with their differences as coordinates.

    The variables are first divided by the coordinates of a zero. That zero then becomes a vertex of
    each case, where the Newton polytope accounts for it.
    """
    weights = _choose_weights(problem)
    if not 2 <= len(weights) <= MAX_ORDERED_VARIABLES:
        return None
    ring, subproblem = problem.ring, replace(problem, split_depth=problem.split_depth + 1)
    known = {str(c.p): c for c in problem.inequalities}

    def compute_difference(i: int, j: int) -> fmpq_mpoly:
        difference = ring.generators[i] / weights[i] - ring.generators[j] / weights[j]
        return difference / abs(difference.leading_coefficient())

    def list_scaled_variables(indices: Iterable[int]) -> list[Term]:
        return [ring.to_term(ring.generators[index] / weights[index]) for index in indices]

    def insert_variable(
        order: list[int], pending: list[int], position: int, comparisons: dict[str, Constraint]
    ) -> Fact | None:
        """Insert pending[0] into the descending `order`, at or after `position`."""
        if not pending:
            pairs = pairwise(order)
            chain = [comparisons[str(compute_difference(i, j))] for i, j in pairs]
            fact = _prove_in_order(subproblem, order, chain)
            return fact and annotate_fact(fact, "order", lambda: list_scaled_variables(order))

        def place_variable(comparisons: dict[str, Constraint]) -> Fact | None:
            extended_order = [*order[:position], pending[0], *order[position:]]
            return insert_variable(extended_order, pending[1:], 0, comparisons)

        if position == len(order):
            return place_variable(comparisons)
        difference = compute_difference(pending[0], order[position])
        if str(difference) in comparisons:
            return place_variable(comparisons)
        if str(-difference) in comparisons:
            return insert_variable(order, pending, position + 1, comparisons)
        p = ring.to_kernel(difference)
        greater = Constraint(difference, assume_fact(p, "le"))
        smaller = Constraint(-difference, weaken_fact(assume_negation(p, "le")))
        if_true = place_variable({**comparisons, str(difference): greater})
        if_false = if_true and insert_variable(
            order, pending, position + 1, {**comparisons, str(-difference): smaller}
        )
        return (
            merge_cases(make_comparison(p, "le"), if_true, if_false)
            if if_true and if_false
            else None
        )

    fact = insert_variable([], list(weights), 0, known)
    return fact and annotate_fact(fact, "ordering", lambda: list_scaled_variables(weights))


def _choose_weights(problem: Problem) -> dict[int, int]:
    """Return the indices of the variables to order, each with its divisor."""
    variables = problem.variables
    if problem.equations or any(c.p.total_degree() > 1 for c in problem.inequalities):
        # Other orders than those among interchangeable variables may be infeasible.
        classes: dict[tuple[int, ...], list[int]] = {}
        for index in variables:
            degrees = (c.p.degrees()[index] for c in problem.constraints)
            classes.setdefault((problem.target.degrees()[index], *sorted(degrees)), []).append(
                index
            )
        largest_class = max(classes.values(), key=len)
        return dict.fromkeys(largest_class, 1)
    zeros = [z for z in find_zeros(problem) if min(z) >= 0]
    zero = max(zeros, key=lambda z: (sum(map(bool, z)), -sum(z)), default=())
    support = [index for index, c in enumerate(zero) if c]
    if len(support) == len(variables) or (len(support) > 1 and max(zero) > 1):
        return {index: zero[index] for index in support}
    return dict.fromkeys(variables, 1)


def _prove_in_order(problem: Problem, order: list[int], chain: list[Constraint]) -> Fact | None:
    """Prove one case, with the variables renamed so that symmetric cases become equal."""
    indices = [*order, *(index for index in problem.variables if index not in order)]
    ring = create_ring(problem, len(indices))
    old_variables = [
        ring.generators[indices.index(index)] if index in indices else ring.zero
        for index in range(len(problem.ring.atoms))
    ]
    result = prove_in_new_variables(
        problem,
        ring,
        [problem.ring.generators[index] for index in indices],
        problem.target.compose(*old_variables, ctx=ring.context),
        [
            Constraint(c.p.compose(*old_variables, ctx=ring.context), c.fact)
            for c in (*problem.constraints, *chain)
            if set(list_variables(c.p)) <= set(indices)
        ],
        "case",
    )
    return result and result.fact
