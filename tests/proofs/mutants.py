"""Mutants: false variants of the claims, which the kernel must reject and `attack` must falsify."""

from dataclasses import replace
from typing import NamedTuple

import pytest
from flint import fmpq
from sympy import Rational

from combband.numerics.evaluation.evaluator import Vector
from combband.numerics.evaluation.integration import compare_values
from combband.numerics.falsification.fixture_registry import parse_actions, parse_losses
from combband.numerics.falsification.fixtures import (
    ActionSetFixture,
    ExplorationFixture,
    GeometricCounterFixture,
    ProjectionFixture,
)
from combband.numerics.falsification.game_fixtures import (
    Exp3Fixture,
    FTPLFixture,
    GameFixture,
    OSMDFixture,
)
from combband.proofs import CLAIMS, entropy, setting
from combband.proofs.exp3 import action_count, exponential_weights
from combband.proofs.ftpl import (
    hessian_bound,
    laplace_noise,
    sharp_bounds,
    truncated_geometric,
    truncation_cost,
)
from combband.proofs.osmd import inexact_bound, sharp_bound
from combband.proofs.setting import d, eta, i, items, m, rounds, t, y
from combband.prover.kernel import constructors
from combband.prover.kernel.terms import make_term, substitute_variables
from combband.prover.library.probability import w
from combband.prover.script import at, between, every
from combband.prover.syntax.from_sympy import to_term

# ---- Mutation operators ----


def mutate_comparison(transform, conjunct_index):
    """Return a mutation that applies `transform` to the sides of the conclusion or a conjunct."""

    def mutate(statement):
        conjuncts = (
            list(statement.conclusion.args)
            if conjunct_index is not None
            else [statement.conclusion]
        )
        comparison = conjuncts[conjunct_index or 0]
        conjuncts[conjunct_index or 0] = make_term(comparison.op, *transform(*comparison.args))
        return replace(statement, conclusion=constructors.conjunction(*conjuncts))

    return mutate


def scale_right_side(factor, conjunct_index=None):
    """Return a named mutation that multiplies the right side by `factor`."""
    scale = to_term(Rational(factor))
    mutate = mutate_comparison(
        lambda left, right: (left, constructors.mul(scale, right)), conjunct_index
    )
    return f"times {factor}", mutate


def negate_right_side(conjunct_index=None):
    """Return a named mutation that negates the right side."""
    return "negated", mutate_comparison(
        lambda left, right: (left, constructors.neg(right)), conjunct_index
    )


def swap_sides(conjunct_index=None):
    """Return a named mutation that swaps the two sides."""
    return "reversed", mutate_comparison(lambda left, right: (right, left), conjunct_index)


def drop_hypothesis(name, hypothesis, replacements=()):
    """Return a named mutation that replaces `hypothesis` by `replacements`."""

    def mutate(statement):
        position = statement.hypotheses.index(to_term(hypothesis))
        hypotheses = list(statement.hypotheses)
        hypotheses[position : position + 1] = map(to_term, replacements)
        return replace(statement, hypotheses=tuple(hypotheses))

    return f"without {name}", mutate


def drop_term(name, variable, zero=0):
    """Return a named mutation that substitutes `zero` for `variable` in the conclusion only."""

    def mutate(statement):
        conclusion = substitute_variables(statement.conclusion, {to_term(variable): to_term(zero)})
        return replace(statement, conclusion=conclusion)

    return f"without {name} term", mutate


def drop_mset_hypotheses():
    """Return a named mutation that allows any action set in a claim about m-sets."""

    def mutate(statement):
        mset_only = set(map(to_term, hessian_bound.mset_hypotheses)) - set(
            map(to_term, hessian_bound.oracle_hypotheses)
        )
        remaining = tuple(p for p in statement.hypotheses if p not in mset_only)
        return replace(statement, hypotheses=remaining)

    return "on any actions", mutate


drop_shift_sign = drop_hypothesis("v >= 0", every(laplace_noise.shift(i) >= 0, items))
drop_independence = drop_hypothesis("independence", truncation_cost.independent_counters)
drop_truncation_bound = drop_hypothesis("eta beta >= 1", eta * truncated_geometric.beta >= 1)
drop_rounding_term = drop_term("the rounding", inexact_bound.delta)
drop_gap_term = drop_term("the gap", inexact_bound.epsilon, at(t, at(w, 0)))
drop_loss_range = drop_hypothesis("0 <= y <= 1", every(between(0, y(t, i), 1), rounds, items))
drop_rate_bound = drop_hypothesis("eta m <= 1", eta * m <= 1)
drop_size_bound = drop_hypothesis("m <= d", setting.valid_sizes, replacements=[m >= 1, d >= 1])

# ---- Witnesses: a fixture, and values for the variables that it leaves free ----


class Witness(NamedTuple):
    """An assignment at which a mutant is false."""

    fixture_spec: object
    values: dict


def make_witness(fixture_spec=None, **values):
    """Return a witness with the fixture specification and the values of the free variables."""
    return Witness(fixture_spec, values)


def make_game(algorithm, actions, loss_table, rate=1):
    """Return a game fixture from the text of its actions and losses."""
    return GameFixture(algorithm, parse_actions(actions), parse_losses(loss_table), fmpq(rate))


half = fmpq(1, 2)
exp3_single_item = make_game(Exp3Fixture(), "1 0", "1; 1; 1; 1; 1")
exp3_large_loss = make_game(Exp3Fixture(), "10 01", "60 0")
osmd_single_item = make_game(OSMDFixture(), "1 0", "1; 1", "1/100")
osmd_single_round = make_game(OSMDFixture(), "1 0", "1")
osmd_two_items = make_game(OSMDFixture(), "10 01", "1 0; 1 0", "1/2")
osmd_large_loss = make_game(OSMDFixture(), "10 01", "60 0", "1/2")
osmd_negative_loss = make_game(OSMDFixture(), "10 01", "-1 0", "1/2")
ftpl_single_item = make_game(FTPLFixture(), "1 0", "1", "1/12")
ftpl_two_items = make_game(FTPLFixture(), "10 01", "1 0; 1 0")
ftpl_high_rate = make_game(FTPLFixture(), "10 01", "1 0; 0 1", 6)
ftpl_large_loss = make_game(FTPLFixture(), "10 01", "60 0")
exp3_inexact_design = make_game(Exp3Fixture(steps=0), "10 01", "0 1; 0 1; 0 1", "1/10")
exp3_low_rate = make_game(Exp3Fixture(), "1 0", "1; 1; 1; 1; 1", "1/4")
exp3_overlapping_actions = make_game(Exp3Fixture(reach=3), "11 10 01", "1 1", "1/4")
osmd_inexact_projection = make_game(
    OSMDFixture(projection_error=fmpq(19, 20)), "10 01", "1 0; 1 0; 1 0; 1 0", "2/5"
)
osmd_rounded_estimates = make_game(
    OSMDFixture(rounding=(half, 3 * half)), "10 01", "1 1; 1 1/2", "1/2"
)
osmd_zero_estimates = make_game(OSMDFixture(rounding=(0,)), "1 0", "1")
ftpl_low_truncation = make_game(FTPLFixture(beta=1), "10 01", "1 0", "1/20")
ftpl_shared_counters = make_game(FTPLFixture(shared=True, beta=8), "000 111", "1 1 1", "1/8")
ftpl_independent_counters = make_game(FTPLFixture(beta=6), "00 11", "1 1", "1/6")
ftpl_single_round = make_game(FTPLFixture(), "10 01", "1 0")
single_item_actions, singleton_actions, all_or_none_actions = (
    ActionSetFixture(parse_actions(text)) for text in ("1 0", "10 01", "00 11")
)
overlapping_design = ExplorationFixture(parse_actions("11 10 01"), 1)
at_most_one_actions = ActionSetFixture(parse_actions("00 10 01"))
first_round = {"t": 1, "w": 1}
unit_sizes = {"d": 1, "m": 1}
extreme_points = {**unit_sizes, "u": Vector([0]), "v": Vector([1])}


def parse_vectors(**texts):
    """Return the vector that each keyword's text denotes."""
    return {name: Vector(*parse_losses(text)) for name, text in texts.items()}


def make_error_parameters(gap=0, delta=0, fewest=0):
    """Return the values of the error variables of the inexact OSMD bound."""
    return {"epsilon": lambda t, w: gap, "delta": delta, "fewest": fewest}


def is_in_unit_interval(s):
    """Return 1 if 0 < s < 1, and 0 otherwise."""
    return int(compare_values(s, 0) > 0 and compare_values(s, 1) < 0)


unit_indicator = {"d": 1, "f": lambda z: is_in_unit_interval(z(1))}

MUTANTS = [
    ("binomial.theorem", scale_right_side("99/100"), make_witness(d=2, x=1)),
    ("binomial.subsets", scale_right_side("99/100"), make_witness(at_most_one_actions, j=1)),
    (
        "fact.fubini",
        scale_right_side("99/100", 1),
        make_witness(d=1, g=lambda i, s: is_in_unit_interval(s), c=Vector([1])),
    ),
    (
        "fact.tail",
        scale_right_side("99/100", 1),
        make_witness(**unit_indicator, density=unit_indicator["f"], tail=is_in_unit_interval),
    ),
    (
        "fact.translation",
        scale_right_side("99/100", 1),
        make_witness(**unit_indicator, shift=Vector([2])),
    ),
    ("exp3.1", scale_right_side("1/3"), make_witness(exp3_single_item)),
    ("exp3.1", drop_loss_range, make_witness(exp3_large_loss)),
    ("exp3.1", negate_right_side(), make_witness(exp3_single_item)),
    ("exp3.2", scale_right_side("99/100", 0), make_witness(at_most_one_actions)),
    ("exp3.2", scale_right_side("1/2", 2), make_witness(at_most_one_actions)),
    (
        "exp3.2",
        drop_hypothesis("distinct actions", action_count.distinct_actions),
        make_witness(ActionSetFixture(parse_actions("1 1 1"))),
    ),
    ("exp3.2", swap_sides(1), make_witness(at_most_one_actions)),
    ("exp3.2.sauer", scale_right_side("7/10"), make_witness(**unit_sizes)),
    ("exp3.2.sauer", drop_size_bound, make_witness(d=1, m=2)),
    ("exp3.2.sauer", swap_sides(), make_witness(**unit_sizes)),
    ("exp3", scale_right_side("1/3", 0), make_witness(exp3_single_item)),
    ("exp3", drop_loss_range, make_witness(exp3_large_loss)),
    ("exp3", swap_sides(1), make_witness(exp3_single_item)),
    ("osmd.1", scale_right_side("1/2"), make_witness(osmd_two_items)),
    ("osmd.1", negate_right_side(), make_witness(osmd_two_items)),
    ("osmd.1", swap_sides(), make_witness(osmd_two_items)),
    ("osmd.2", scale_right_side("99/100"), make_witness(**extreme_points)),
    (
        "osmd.2",
        drop_hypothesis("the bound on the sum", entropy.list_hull_constraints(entropy.v)[1]),
        make_witness(d=2, m=1, u=Vector([0, 0]), v=Vector([1, 1])),
    ),
    ("osmd.2", negate_right_side(), make_witness(**extreme_points)),
    ("osmd.3", scale_right_side("99/100"), make_witness(osmd_two_items, **first_round)),
    ("osmd.3", drop_loss_range, make_witness(osmd_negative_loss, **first_round)),
    ("osmd.3", negate_right_side(), make_witness(osmd_two_items, **first_round)),
    ("osmd.4", scale_right_side("9/10"), make_witness(osmd_single_item, **first_round)),
    ("osmd.4", drop_loss_range, make_witness(osmd_large_loss, **first_round)),
    ("osmd.4", negate_right_side(), make_witness(osmd_two_items, **first_round)),
    ("osmd.4.mean", scale_right_side("99/100"), make_witness(osmd_two_items, t=2)),
    ("osmd.4.quadratic", drop_hypothesis("loss >= 0", entropy.loss >= 0), make_witness(loss=-1)),
    ("osmd.5", scale_right_side("1/4"), make_witness(osmd_single_round)),
    ("osmd.5", drop_loss_range, make_witness(osmd_large_loss)),
    ("osmd.5", swap_sides(), make_witness(osmd_two_items)),
    ("osmd", scale_right_side("3/5"), make_witness(osmd_single_round)),
    ("osmd", drop_loss_range, make_witness(osmd_large_loss)),
    ("osmd", negate_right_side(), make_witness(osmd_two_items)),
    ("ftpl.1", scale_right_side("1/10"), make_witness(ftpl_two_items, b=2)),
    ("ftpl.1", negate_right_side(), make_witness(ftpl_two_items, b=2)),
    ("ftpl.1", swap_sides(), make_witness(ftpl_two_items, b=2)),
    ("ftpl.2", scale_right_side("1/2", 0), make_witness(at_most_one_actions)),
    ("ftpl.2", scale_right_side("1000001/1000000", 1), make_witness(at_most_one_actions)),
    ("ftpl.2", swap_sides(2), make_witness(at_most_one_actions)),
    ("ftpl.2.sup_norm", scale_right_side("1000001/1000000", 1), make_witness(d=10**6)),
    ("ftpl.2.sup_norm", negate_right_side(1), make_witness(d=2)),
    ("ftpl.2.harmonic", scale_right_side("99/100"), make_witness(d=1)),
    ("ftpl.2.harmonic", drop_hypothesis("d >= 1", d >= 1), make_witness(d=0)),
    ("ftpl.2.harmonic", swap_sides(), make_witness(d=10**6)),
    ("ftpl.3", scale_right_side("1/2", 1), make_witness(ftpl_two_items, **first_round)),
    ("ftpl.3", scale_right_side("1000001/1000000", 1), make_witness(ftpl_two_items, **first_round)),
    ("ftpl.3", negate_right_side(1), make_witness(ftpl_two_items, **first_round)),
    (
        "ftpl.4",
        scale_right_side("9/10", 0),
        make_witness(ftpl_single_item, **first_round, i=1, j=1, alpha=0),
    ),
    ("ftpl.4", drop_rate_bound, make_witness(ftpl_high_rate, t=2, w=2, i=1, j=1, alpha=1)),
    (
        "ftpl.4",
        negate_right_side(0),
        make_witness(ftpl_two_items, **first_round, i=1, j=1, alpha=half),
    ),
    ("ftpl.4.cap", scale_right_side("9/10"), make_witness(m=1, eta=fmpq(19, 20), beta=2)),
    ("ftpl.4.cap", drop_rate_bound, make_witness(m=1, eta=3, beta=1)),
    ("ftpl.4.cap", swap_sides(), make_witness(m=1, eta=1, beta=1)),
    (
        "ftpl.4.density",
        scale_right_side("99/100"),
        make_witness(d=1, z=Vector([1]), shift=Vector([-1])),
    ),
    ("ftpl.4.density", swap_sides(), make_witness(d=1, z=Vector([1]), shift=Vector([1]))),
    ("ftpl.5", scale_right_side("1/8"), make_witness(ftpl_single_item, t=1)),
    ("ftpl.5", drop_loss_range, make_witness(ftpl_large_loss, t=1)),
    ("ftpl.5", swap_sides(), make_witness(ftpl_two_items, t=1)),
    ("ftpl.5.sum", scale_right_side("1/2"), make_witness(ftpl_single_item, t=1)),
    (
        "geometric.mean",
        scale_right_side("99/100"),
        make_witness(GeometricCounterFixture(half, 4), w=1),
    ),
    ("geometric.mean", negate_right_side(), make_witness(GeometricCounterFixture(half, 4), w=1)),
    (
        "geometric.square",
        scale_right_side("1/2"),
        make_witness(GeometricCounterFixture(half, 4), w=1),
    ),
    ("geometric.square", negate_right_side(), make_witness(GeometricCounterFixture(half, 4), w=1)),
    ("ftpl.6", scale_right_side("1/5", 0), make_witness(ftpl_two_items, t=1, b=2)),
    ("ftpl.6", drop_loss_range, make_witness(ftpl_large_loss, t=1, b=2)),
    ("ftpl.6", negate_right_side(0), make_witness(ftpl_two_items, t=1, b=2)),
    ("ftpl.6.peak", scale_right_side("99/100", 1), make_witness(x=half, s=2)),
    (
        "ftpl.6.peak",
        drop_hypothesis("s > 0", truncated_geometric.s > 0),
        make_witness(x=half, s=-1),
    ),
    ("ftpl.6.peak", swap_sides(0), make_witness(x=half, s=2)),
    ("ftpl.7", scale_right_side("1/25"), make_witness(ftpl_two_items)),
    ("ftpl.7", drop_loss_range, make_witness(ftpl_large_loss)),
    ("ftpl.7", swap_sides(), make_witness(ftpl_two_items)),
    ("ftpl", scale_right_side("1/10"), make_witness(ftpl_single_item)),
    ("ftpl", drop_loss_range, make_witness(ftpl_large_loss)),
    ("ftpl", negate_right_side(), make_witness(ftpl_single_item)),
]
MUTANTS += [  # mutants of the sharper bounds
    ("leverage.trace", scale_right_side("99/100"), make_witness(overlapping_design)),
    ("leverage.diagonal", scale_right_side("99/100"), make_witness(overlapping_design, b=1)),
    ("leverage.entry", scale_right_side("3"), make_witness(overlapping_design, b=2, e=3)),
    (
        "weights.quadratic",
        drop_hypothesis("z >= -reach", exponential_weights.z >= -exponential_weights.reach),
        make_witness(reach=1, z=-2),
    ),
    (
        "exp3.sharp.mean",
        scale_right_side("99/100"),
        make_witness(exp3_inexact_design, t=2, b=2, G=lambda w: 1),
    ),
    ("exp3.sharp.variance", scale_right_side("99/100"), make_witness(exp3_low_rate, t=2)),
    (
        "exp3.sharp.range",
        scale_right_side("30"),
        make_witness(exp3_overlapping_actions, t=1, b=2, w=3),
    ),
    ("exp3.sharp.path", scale_right_side("1/2"), make_witness(exp3_low_rate, b=2, w=1)),
    ("exp3.sharp.round", scale_right_side("99/100"), make_witness(exp3_low_rate, t=1, b=2)),
    ("exp3.sharp.untuned", scale_right_side("1/2"), make_witness(exp3_low_rate)),
    ("exp3.sharp", scale_right_side("2/5"), make_witness(exp3_single_item)),
    ("exp3.sharp", drop_loss_range, make_witness(exp3_large_loss)),
    ("exp3.sharp", negate_right_side(), make_witness(exp3_inexact_design)),
    ("descent.slope", swap_sides(), make_witness(slope=1, curve=0)),
    (
        "descent.optimality",
        swap_sides(),
        make_witness(ProjectionFixture(parse_actions("11 10 01"), (3, 3)), c=1),
    ),
    (
        "descent.path",
        scale_right_side("99/100"),
        make_witness(
            single_item_actions,
            b=1,
            r=0,
            eta=1,
            point=lambda t, i: half,
            losses=lambda t, i: 0,
            slack=lambda t: fmpq(347, 1000),
        ),
    ),
    ("sampling.regret", scale_right_side("99/100"), make_witness(osmd_two_items, b=2)),
    ("osmd.5.diameter", scale_right_side("1/4"), make_witness(osmd_two_items)),
    (
        "osmd.sharp.diameter",
        drop_hypothesis("the minimum size", sharp_bound.min_size_hypothesis),
        make_witness(osmd_single_round, b=2, w=1, fewest=1),
    ),
    ("osmd.sharp", scale_right_side("1/3"), make_witness(osmd_two_items)),
    (
        "osmd.sharp",
        drop_hypothesis("equal sizes", sharp_bound.equal_size_hypothesis),
        make_witness(osmd_single_round),
    ),
    ("osmd.sharp", drop_loss_range, make_witness(osmd_large_loss)),
    (
        "osmd.inexact.path",
        drop_gap_term,
        make_witness(osmd_inexact_projection, b=2, w=1, **make_error_parameters(gap=10, fewest=1)),
    ),
    (
        "osmd.inexact.variance",
        drop_rounding_term,
        make_witness(osmd_rounded_estimates, t=1, **make_error_parameters(delta=half)),
    ),
    (
        "osmd.inexact.bias",
        drop_rounding_term,
        make_witness(osmd_zero_estimates, t=1, b=2, **make_error_parameters(delta=1)),
    ),
    (
        "osmd.inexact",
        scale_right_side("3/5"),
        make_witness(osmd_single_round, **make_error_parameters()),
    ),
    (
        "osmd.inexact",
        drop_gap_term,
        make_witness(osmd_inexact_projection, **make_error_parameters(gap=10, fewest=1)),
    ),
    ("osmd.inexact", drop_loss_range, make_witness(osmd_large_loss, **make_error_parameters())),
    ("fact.reflection", scale_right_side("99/100", 1), make_witness(**unit_indicator, j=1)),
    (
        "fact.taylor",
        scale_right_side("99/100", 1),
        make_witness(singleton_actions, **parse_vectors(x="0 1", shift="1 0")),
    ),
    (
        "curvature.entry",
        scale_right_side("99/100"),
        make_witness(single_item_actions, i=1, j=1, **parse_vectors(x="-1")),
    ),
    (
        "curvature.entry.msets",
        drop_mset_hypotheses(),
        make_witness(all_or_none_actions, i=1, j=2, **parse_vectors(x="0 0")),
    ),
    (
        "ftpl.sharp.A",
        scale_right_side("4/5"),
        make_witness(single_item_actions, **parse_vectors(x="-1", shift="1/10")),
    ),
    (
        "ftpl.sharp.A",
        drop_shift_sign,
        make_witness(single_item_actions, **parse_vectors(x="-2", shift="-1")),
    ),
    (
        "ftpl.sharp.A",
        swap_sides(),
        make_witness(at_most_one_actions, **parse_vectors(x="0 0", shift="1 0")),
    ),
    (
        "ftpl.sharp.A.msets",
        scale_right_side("2/5"),
        make_witness(singleton_actions, **parse_vectors(x="-2 0", shift="1/10 0")),
    ),
    (
        "ftpl.sharp.A.msets",
        drop_shift_sign,
        make_witness(singleton_actions, **parse_vectors(x="-4 0", shift="-2 0")),
    ),
    (
        "ftpl.sharp.A.msets",
        drop_mset_hypotheses(),
        make_witness(all_or_none_actions, **parse_vectors(x="-3 -3", shift="1/10 1/10")),
    ),
    ("counters.item", scale_right_side("7/10"), make_witness(ftpl_single_item, t=1, i=1, c=1)),
    (
        "counters.product",
        drop_independence,
        make_witness(ftpl_shared_counters, **first_round, i=1, j=2),
    ),
    ("ftpl.sharp.B.round", scale_right_side("9/10"), make_witness(ftpl_single_item, **first_round)),
    ("ftpl.sharp.B", scale_right_side("2/3"), make_witness(ftpl_single_item, t=1, b=2)),
    (
        "ftpl.sharp.B",
        drop_hypothesis("eta m beta >= 1", eta * m * truncated_geometric.beta >= 1),
        make_witness(ftpl_low_truncation, t=1, b=2),
    ),
    ("ftpl.sharp.B", drop_loss_range, make_witness(ftpl_large_loss, t=1, b=2)),
    ("ftpl.sharp.B.independent", scale_right_side("2/3"), make_witness(ftpl_single_item, t=1, b=2)),
    (
        "ftpl.sharp.B.independent",
        drop_truncation_bound,
        make_witness(ftpl_low_truncation, t=1, b=2),
    ),
    ("ftpl.sharp.B.msets", scale_right_side("1/7"), make_witness(ftpl_single_round, t=1, b=2)),
    ("ftpl.sharp.B.msets", drop_truncation_bound, make_witness(ftpl_low_truncation, t=1, b=2)),
    ("ftpl.sharp.B.msets", drop_loss_range, make_witness(ftpl_large_loss, t=1, b=2)),
    (
        "ftpl.sharp.C.level",
        drop_hypothesis("tau >= 0", sharp_bounds.tau >= 0),
        make_witness(single_item_actions, tau=-half),
    ),
    ("ftpl.sharp.C", scale_right_side("99/100"), make_witness(single_item_actions)),
    ("ftpl.sharp.C", swap_sides(), make_witness(at_most_one_actions)),
    ("ftpl.sharp", scale_right_side("1/3"), make_witness(ftpl_single_item)),
    ("ftpl.sharp", drop_loss_range, make_witness(ftpl_large_loss)),
    ("ftpl.sharp.independent", scale_right_side("1/3"), make_witness(ftpl_single_item)),
    ("ftpl.sharp.independent", negate_right_side(), make_witness(ftpl_independent_counters)),
    ("ftpl.sharp.msets", scale_right_side("1/6"), make_witness(ftpl_single_round)),
    ("ftpl.sharp.msets", drop_loss_range, make_witness(ftpl_large_loss)),
    ("ftpl.sharp.half", scale_right_side("19/20"), make_witness(d=10**15, m=1, n=1)),
    ("ftpl.sharp.half", swap_sides(), make_witness(**unit_sizes, n=1)),
]


def parametrize_mutants(mutants):
    """Parametrise a test by the claim, the mutated statement and the witness of each mutant."""
    cases = [
        pytest.param(CLAIMS[id], mutate(CLAIMS[id].statement), witness, id=f"{id} {name}")
        for id, (name, mutate), witness in mutants
    ]
    return pytest.mark.parametrize(("claim", "mutant", "witness"), cases)
