"""Steps that use the algebraic properties of exp, log and roots, without differentiation."""

from collections.abc import Iterator
from itertools import combinations

from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term
from combband.prover.search import lemmas
from combband.prover.search.canonical import normalise_fact
from combband.prover.search.facts import (
    NEGATED_OP,
    Fact,
    make_comparison,
    round_strict_fact,
    scale_fact,
    sum_facts,
)
from combband.prover.search.goals import Goal
from combband.prover.search.polynomial_utils import (
    ZERO,
    compute_primitive_scale,
    factor_polynomial,
    group_by_exponentials,
    group_by_power,
    is_constant,
    is_root,
    is_unknown,
    make_atom_power,
    make_single_term,
    negate_polynomial,
    sort_monomials,
    sort_terms,
    split_square_roots,
    sum_exponents,
    to_key,
)
from combband.prover.search.propositional import apply_lemma, try_lemma
from combband.prover.search.sign_inference import (
    generate_monomial_bounds,
    get_floor_bounds,
    infer_sign,
)

MAX_POWER = 12  # largest exponent when a sum of logs is exponentiated


# ---- Roots ----


def prove_log_free_by_squaring(goal: Goal) -> Fact | None:
    """Apply `prove_by_squaring` unless it would square a log, which then cannot be isolated."""
    return (
        None
        if any(a.op == "log" and a.free for a in goal.p.list_atoms())
        else prove_by_squaring(goal)
    )


def prove_by_squaring(goal: Goal) -> Fact | None:
    """Eliminate a square root by isolating it and comparing the squares of both sides."""
    for a, b in split_square_roots(goal.p):
        for greater, lesser in ((a, b), (b, a)):
            if goal.samples.is_plausible(greater) and goal.samples.is_plausible(
                greater * greater - lesser * lesser
            ):
                lemma = lemmas.prove_square_reflects_order(goal.op)
                return try_lemma(
                    goal.context,
                    goal.prove_comparison,
                    lemma,
                    x=negate_polynomial(lesser),
                    y=greater,
                )
        if not goal.samples.is_plausible(a) and not goal.samples.is_plausible(negate_polynomial(a)):
            return (
                goal.subgoal.split_on_condition(make_comparison(a, "le"))
                if goal.depth > 0
                else None
            )
    return None


# ---- Monotonicity ----


def prove_by_logarithms(goal: Goal) -> Fact | None:
    """Compare the logs of the two sides of a exp(u) <= b exp(v)."""
    rows = group_by_exponentials(goal.p, lambda atom: bool(atom.free))
    if len(rows) != 2:
        return None
    first, second = (make_single_term(m) * row for m, row in rows.items())
    for greater, lesser in ((first, negate_polynomial(second)), (second, negate_polynomial(first))):
        if not (goal.samples.is_plausible(greater) and goal.samples.is_plausible(lesser)):
            continue
        if not goal.solver.prove_side_condition(goal.context, lesser, "lt"):
            weak = find_possibly_zero_factor(goal, lesser)
            return goal.split_on_zero(weak) if weak else None
        return try_lemma(
            goal.context,
            goal.prove_comparison,
            lemmas.prove_log_reflects_order(goal.op),
            x=lesser,
            y=greater,
        )
    return None


def prove_powers_by_logarithms(goal: Goal) -> Fact | None:
    """Apply `prove_by_logarithms` if an exponent contains a log, where it most often succeeds."""
    exponents = (
        to_polynomial(a.args[0]) for a in goal.p.list_atoms() if a.op == "exp" and not is_root(a)
    )
    has_nested_log = any(
        atom.op == "log" for exponent in exponents for atom in exponent.list_atoms()
    )
    return prove_by_logarithms(goal) if has_nested_log else None


def find_possibly_zero_factor(goal: Goal, u: Polynomial) -> Fact | None:
    """Return 0 <= f for `u` or a factor f of it, where neither 0 < f nor f = 0 is proved."""
    prover, context = goal.solver.prove_side_condition, goal.context
    for f in (
        [*(f.scale_coefficients(k) for f, _ in factor_polynomial(u)[1] for k in (1, -1)), u]
        if u
        else []
    ):
        weak = prover(context, f, "le")
        if (
            weak
            and not prover(context, f, "lt")
            and not prover(context, negate_polynomial(f), "le")
        ):
            return weak
    return None


def group_logarithms(p: Polynomial) -> Iterator[Polynomial]:
    """Yield the sums of logs in `p` that share a multiplier, scaled to coprime integers."""
    groups: dict[object, list[Polynomial]] = {}
    for atom in p.list_atoms():
        if atom.op == "log" and (row := group_by_power(p, atom).get(1)):
            c = row.get_leading_coefficient()
            groups.setdefault(to_key(row.scale_coefficients(1 / c)), []).append(
                make_single_term(make_atom_power(atom), c)
            )
    for parts in groups.values():
        group = Polynomial.from_summands(parts)
        group = group.scale_coefficients(compute_primitive_scale(group.coefficients.values()))
        if not is_constant(group) and all(abs(c) <= MAX_POWER for _, c in group.items()):
            yield group


def prove_by_exponentiation(goal: Goal) -> Fact | None:
    """Prove 0 op p as 1 op exp(c p), where c turns the logs of p into integer powers."""
    log_coefficients = [
        c
        for m, c in sort_monomials(goal.p)
        if len(m) == 1 and all(a.op == "log" and k == 1 and a.free for a, k in m)
    ]
    if (
        not log_coefficients
        or max(map(abs, log_coefficients)) * (scale := compute_primitive_scale(log_coefficients))
        > MAX_POWER
    ):
        return None
    fact = try_lemma(
        goal.context,
        goal.prove_comparison,
        lemmas.prove_exp_reflects_order(goal.op),
        x=ZERO,
        y=goal.p.scale_coefficients(scale),
    )
    return fact and scale_fact(fact, 1 / scale)


# ---- Bounds on atoms ----


def collect_atom_bounds(goal: Goal) -> list[Fact]:
    """Return facts about the goal's atoms: signs, tangent bounds and monotonicity comparisons."""
    cache_key = (goal.context, "atom_bounds", to_key(goal.p))
    return goal.solver.state.get_or_compute(cache_key, lambda: list(_generate_goal_bounds(goal)))


def _generate_goal_bounds(goal: Goal) -> Iterator[Fact]:
    context, p = goal.context, goal.p
    exponentials = [m for m in group_by_exponentials(p, lambda atom: not is_root(atom)) if m]
    for m in dict.fromkeys(
        [*(make_atom_power(a) for a in p.list_atoms() if a.op != "exp"), *exponentials]
    ):
        for is_positive in (True, False):
            yield from generate_monomial_bounds(context, (m, is_positive))
    for atom in p.list_atoms():
        if atom.op == "exp" and not atom.free:
            for is_positive in (True, False):
                yield from generate_monomial_bounds(
                    context,
                    (
                        make_atom_power(atom, min(filter(None, group_by_power(p, atom)))),
                        is_positive,
                    ),
                )
        elif atom.op == "floor":
            yield from (_normalise_cached(goal, fact) for fact in get_floor_bounds(atom))
            yield from _generate_integer_bounds(goal, atom)
        elif is_unknown(atom) and (signed := infer_sign(context, Polynomial.from_atom(atom))):
            yield signed[1]
    logs = [Polynomial.from_atom(a) for a in p.list_atoms() if a.op == "log"]
    exponents = [sum_exponents(m) for m in exponentials]
    differences = [
        a - b for same_kind in (logs, exponents) for a, b in combinations(same_kind[:4], 2)
    ]
    # log(exp(a) + b) - a is a single log that canonicalisation has expanded.
    differences += [
        Polynomial.from_atom(atom) - sum_exponents(m)
        for atom in p.list_atoms()
        if atom.op == "log"
        for m in group_by_exponentials(to_polynomial(atom.args[0]), lambda a: not is_root(a))
        if m
    ]
    for u in {
        to_key(u): u for u in [*group_logarithms(p), *logs, *exponents, *differences]
    }.values():
        if not is_constant(u):
            yield from (_make_tangent_bound(goal, u.scale_coefficients(sign)) for sign in (1, -1))
    yield from _generate_comparisons(goal, exponents)
    yield from goal.solver.list_special_bounds(goal)


def _generate_integer_bounds(goal: Goal, floor: Term) -> Iterator[Fact]:
    """Yield the sampled minimum and maximum of `floor` as facts, where they are provable bounds."""
    values = goal.samples.evaluate_atom(floor)
    for sign, fact in ((-1, get_floor_bounds(floor)[0]), (1, get_floor_bounds(floor)[1])):
        if goal.samples.size and abs(extremum := (sign * values).min()) < MAX_POWER:
            offset = Polynomial.from_atom(floor).scale_coefficients(sign) - Polynomial.from_number(
                int(extremum) - 1
            )
            if rest := goal.solver.prove_side_condition(
                goal.context, offset - fact.p, NEGATED_OP[fact.op]
            ):
                yield round_strict_fact(sum_facts([fact, rest]))


def _normalise_cached(goal: Goal, fact: Fact) -> Fact:
    cache_key = (goal.context, "normalised", to_key(fact.p), fact.op)
    return goal.solver.state.get_or_compute(
        cache_key, lambda: normalise_fact(goal.solver, goal.context, fact)
    )


def _make_tangent_bound(goal: Goal, u: Polynomial) -> Fact:
    def build_fact() -> Fact:
        goal.solver.state.consume_budget(0.5)
        return normalise_fact(
            goal.solver, goal.context, apply_lemma(lemmas.prove_exp_tangent_bound(), x=u)
        )

    return goal.solver.state.get_or_compute((goal.context, "tangent", to_key(u)), build_fact)


def _generate_comparisons(goal: Goal, exponents: list[Polynomial]) -> Iterator[Fact]:
    context, prover = goal.context, goal.solver.prove_side_condition
    goal_logs = [atom for atom in goal.p.list_atoms() if atom.op == "log"]
    context_logs = sort_terms(
        {a for f in context.facts for a in f.p.list_atoms() if a.op == "log"} - set(goal_logs)
    )
    pairs = [(lemmas.prove_exp_monotone, a, b) for a, b in combinations(exponents[:5], 2)]
    for k, atom in enumerate(goal_logs[:5]):
        u = to_polynomial(atom.args[0])
        comparands = [
            to_polynomial(other.args[0]) for other in [*goal_logs[k + 1 : 5], *context_logs[:3]]
        ]
        comparands += [
            comparand
            for x in u.list_atoms()
            if len(u) == 1
            for _, comparand, _ in goal.find_bounds(x)
            if comparand
        ]
        pairs += [
            (lemmas.prove_log_monotone, u, comparand) for comparand in comparands if atom.free
        ]
    for lemma, a, b in pairs:
        for x, y in ((a, b), (b, a)):
            if goal.samples.is_plausible(y - x) and (
                weak := try_lemma(context, prover, lemma("le"), x=x, y=y)
            ):
                strict = goal.op == "lt" and try_lemma(context, prover, lemma("lt"), x=x, y=y)
                yield _normalise_cached(goal, strict or weak)
