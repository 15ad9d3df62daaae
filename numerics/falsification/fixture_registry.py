"""The registry of fixtures. A statement's free variables select its family."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from flint import fmpq

from combband.numerics.falsification.fixtures import (
    ActionSetFixture,
    ExplorationFixture,
    FixtureSpec,
    GeometricCounterFixture,
    ProjectionFixture,
)
from combband.numerics.falsification.game_fixtures import (
    BETA,
    ETA,
    GAMMA,
    Exp3Fixture,
    FTPLFixture,
    GameFixture,
    OSMDFixture,
)
from combband.numerics.reference.game_tree import ActionRows, LossTable
from combband.proofs import setting
from combband.proofs.exp3 import estimator, leverage
from combband.proofs.ftpl import estimator as ftpl_estimator
from combband.proofs.ftpl import smoothed_maximum, truncated_geometric
from combband.proofs.osmd import estimator as osmd_estimator
from combband.proofs.osmd import inexact_bound, mirror_descent
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import Term
from combband.prover.script import Eq, every
from combband.prover.syntax.from_sympy import to_term


class FixtureFamily(NamedTuple):
    """The fixtures for one kind of statement, and the search budget for them."""

    specs: list[FixtureSpec]  # the cheapest first
    samples_per_variable: int  # cases per fixture, for each variable that it leaves free
    max_moves: int  # the number of neighbouring fixtures to try
    has_random_phase: bool = False  # whether also to sample every variable at random
    large_specs: Sequence[FixtureSpec] = ()  # fixtures too slow for the first pass


def parse_actions(text: str) -> ActionRows:
    """Parse actions written as space-separated bit strings, such as "10 01"."""
    return tuple(tuple(map(int, word)) for word in text.split())


def enumerate_subsets(d: int, *sizes: int) -> ActionRows:
    """Return the indicator vectors of all subsets of d items whose size is in `sizes`."""
    return tuple(a for a in product((1, 0), repeat=d) if sum(a) in sizes)


def parse_losses(text: str) -> LossTable:
    """Parse rationals separated by spaces, with semicolons between rounds: "1 0; 1/2 1"."""
    return tuple(tuple(map(fmpq, line.split())) for line in text.split(";"))


_OPTIONAL_ITEM, _NESTED = parse_actions("1 0"), parse_actions("11 10")
_ONE_OF_TWO, _AT_MOST_ONE_OF_TWO = parse_actions("10 01"), parse_actions("00 10 01")
_UNEQUAL_BLOCKS, _PATH = parse_actions("100 011"), parse_actions("110 011 100")
_NONEMPTY_OF_TWO, _SINGLETONS_AND_PAIR = parse_actions("11 10 01"), parse_actions("100 010 001 110")
_CHAIN = parse_actions("1100 0110 0011 1000")
_SMALL_SETS = [
    parse_actions("1"),
    _OPTIONAL_ITEM,
    _ONE_OF_TWO,
    _AT_MOST_ONE_OF_TWO,
    _NESTED,
    parse_actions("00 11"),
    parse_actions("11 10 01 00"),
    _UNEQUAL_BLOCKS,
]
_LARGER_SETS = [
    _PATH,
    enumerate_subsets(3, 1),
    enumerate_subsets(4, 2),
    enumerate_subsets(5, 0, 1, 2),
    enumerate_subsets(4, *range(5)),
]
_DUPLICATE_ACTIONS = parse_actions("1 1 1")
# Losses outside [0, 1], to refute a statement that omits their bounds.
_OVERSIZED_LOSSES, _NEGATIVE_LOSSES = parse_losses("60 0"), parse_losses("-1 0")

_EXP3_GAMES = [
    GameFixture(Exp3Fixture(), parse_actions("1"), parse_losses("1; 1")),
    GameFixture(Exp3Fixture(), _OPTIONAL_ITEM, parse_losses("1; 1; 1; 1; 1"), fmpq(1, 4)),
    GameFixture(Exp3Fixture(steps=0), _OPTIONAL_ITEM, parse_losses("1; 1; 1"), fmpq(1, 20)),
    GameFixture(Exp3Fixture(reach=2), _ONE_OF_TWO, parse_losses("1 0; 1 0; 1 0; 1 0"), fmpq(1, 3)),
    GameFixture(Exp3Fixture(steps=0), _ONE_OF_TWO, parse_losses("0 1; 0 1; 0 1"), fmpq(1, 10)),
    GameFixture(
        Exp3Fixture(reach=fmpq(1, 2)), _NESTED, parse_losses("0 1; 1 1; 1/2 1"), fmpq(1, 50)
    ),
    GameFixture(Exp3Fixture(), _UNEQUAL_BLOCKS, parse_losses("0 1 1; 0 1 1; 1 1 1/2"), fmpq(1, 5)),
    # The horizon is so short that gamma is capped.
    GameFixture(Exp3Fixture(), enumerate_subsets(3, 2), parse_losses("1 0 0")),
    # Some estimates are negative.
    GameFixture(Exp3Fixture(reach=3), _NONEMPTY_OF_TWO, parse_losses("1 1; 1 1/2"), fmpq(1, 4)),
    GameFixture(
        Exp3Fixture(steps=1), _SINGLETONS_AND_PAIR, parse_losses("1 1 0; 1 1 0"), fmpq(1, 8)
    ),
    GameFixture(Exp3Fixture(), _SINGLETONS_AND_PAIR, parse_losses("1 1 0")),
    GameFixture(Exp3Fixture(), enumerate_subsets(4, 2), parse_losses("1 1/2 0 0"), fmpq(1, 8)),
    GameFixture(Exp3Fixture(), _ONE_OF_TWO, _OVERSIZED_LOSSES, fmpq(1, 4)),
]
_LARGE_EXP3 = [
    GameFixture(
        Exp3Fixture(), enumerate_subsets(4, 2), parse_losses("1 1 0 0; 1 1/2 0 0"), fmpq(1, 8)
    ),
    GameFixture(Exp3Fixture(), _OPTIONAL_ITEM, parse_losses("1; 1; 1; 1; 1; 1; 1"), fmpq(1, 4)),
]
_DESIGNS = [
    ExplorationFixture(a, gamma, steps)
    for a in [
        parse_actions("1"),
        _AT_MOST_ONE_OF_TWO,
        _NESTED,
        _NONEMPTY_OF_TWO,
        _UNEQUAL_BLOCKS,
        _SINGLETONS_AND_PAIR,
        enumerate_subsets(4, 2),
    ]
    for gamma, steps in [(1, None), (fmpq(1, 1000), None), (fmpq(1, 2), 1)]
]
_PROJECTIONS = [
    ProjectionFixture(a, theta[: len(a[0])])
    for a in [
        parse_actions("1"),
        _OPTIONAL_ITEM,
        _ONE_OF_TWO,
        _NONEMPTY_OF_TWO,
        _UNEQUAL_BLOCKS,
        _PATH,
        enumerate_subsets(4, 2),
    ]
    for theta in parse_losses("0 0 0 0; -3 1/2 2 20")  # the second projects onto a face
]
_OSMD_GAMES = [
    GameFixture(OSMDFixture(), parse_actions("11"), parse_losses("1 0; 1/2 1")),
    GameFixture(OSMDFixture(), _OPTIONAL_ITEM, parse_losses("1; 1"), fmpq(1, 100)),
    GameFixture(OSMDFixture(), _OPTIONAL_ITEM, parse_losses("1; 1"), 4),
    GameFixture(OSMDFixture(), _ONE_OF_TWO, parse_losses("1 0; 1 0; 1 1/2"), fmpq(1, 2)),
    GameFixture(OSMDFixture(), _AT_MOST_ONE_OF_TWO, parse_losses("1 1; 0 1"), 1),
    GameFixture(OSMDFixture(), _UNEQUAL_BLOCKS, parse_losses("0 1 1; 1 1 0"), fmpq(3, 4)),
    GameFixture(OSMDFixture(), _PATH, parse_losses("1 1/4 0; 1 1 0"), fmpq(3, 4)),
    GameFixture(OSMDFixture(), enumerate_subsets(4, 2), parse_losses("1 0 1/2 1"), 2),
    GameFixture(
        OSMDFixture((0, 2, 1, 3)),
        enumerate_subsets(4, 2),
        parse_losses("1 1 0 0; 1 1 0 0"),
        fmpq(1, 2),
    ),
    GameFixture(
        OSMDFixture(), parse_actions("1100 0110 0011"), parse_losses("0 0 1 1; 0 0 1 1"), fmpq(1, 2)
    ),
    GameFixture(OSMDFixture(), _ONE_OF_TWO, _OVERSIZED_LOSSES, fmpq(1, 2)),
    GameFixture(OSMDFixture(), _ONE_OF_TWO, _NEGATIVE_LOSSES, fmpq(1, 2)),
]
_LOW, _HIGH, _FLOAT_EPSILON = fmpq(1, 2), fmpq(3, 2), fmpq(1, 2**52)
_INEXACT_OSMD_GAMES = [
    GameFixture(OSMDFixture(), _OPTIONAL_ITEM, parse_losses("1; 1"), fmpq(1, 2)),
    GameFixture(OSMDFixture(rounding=(0,)), _OPTIONAL_ITEM, parse_losses("1; 1"), 1),
    GameFixture(
        OSMDFixture(rounding=(_LOW, _HIGH)), _ONE_OF_TWO, parse_losses("1 1; 1 1/2"), fmpq(1, 2)
    ),
    GameFixture(
        OSMDFixture(projection_error=fmpq(19, 20)),
        _ONE_OF_TWO,
        parse_losses("1 0; 1 0; 1 0; 1 0"),
        fmpq(2, 5),
    ),
    GameFixture(
        OSMDFixture(
            projection_error=_FLOAT_EPSILON, rounding=(1 - _FLOAT_EPSILON, 1 + _FLOAT_EPSILON)
        ),
        _ONE_OF_TWO,
        parse_losses("1 0; 1 0"),
        1,
    ),
    GameFixture(
        OSMDFixture(projection_error=fmpq(1, 10), rounding=(_HIGH,)),
        _UNEQUAL_BLOCKS,
        parse_losses("1 1 1; 1 1 0"),
        fmpq(3, 4),
    ),
    GameFixture(
        OSMDFixture(projection_error=fmpq(1, 1000), rounding=(_HIGH, _LOW)),
        _PATH,
        parse_losses("1 1/4 0; 1 1 0"),
        1,
    ),
    GameFixture(
        OSMDFixture(projection_error=fmpq(1, 4), rounding=(_LOW, 1)),
        enumerate_subsets(4, 2),
        parse_losses("1 1 0 1/2"),
        1,
    ),
    GameFixture(OSMDFixture(), _ONE_OF_TWO, _OVERSIZED_LOSSES, fmpq(1, 2)),
]
_FTPL_GAMES = [
    GameFixture(FTPLFixture(), parse_actions("1"), parse_losses("1; 1/2"), fmpq(1, 2)),
    GameFixture(FTPLFixture(), _OPTIONAL_ITEM, parse_losses("1"), fmpq(1, 12)),
    # eta m > 1, and P is near 0 and near 1.
    GameFixture(FTPLFixture(), _ONE_OF_TWO, parse_losses("1 0; 0 1; 1 0"), 6),
    # eta m beta is near 2.
    GameFixture(FTPLFixture(), _OPTIONAL_ITEM, parse_losses("1; 1"), fmpq(19, 20)),
    # eta m = 1.
    GameFixture(FTPLFixture(), _ONE_OF_TWO, parse_losses("1 0; 1 0; 1 1"), 1),
    GameFixture(FTPLFixture(shared=True), _ONE_OF_TWO, parse_losses("1 0; 1 1/2"), fmpq(1, 2)),
    GameFixture(FTPLFixture(shared=True), parse_actions("00 11"), parse_losses("1 1"), fmpq(1, 8)),
    GameFixture(FTPLFixture(), _NONEMPTY_OF_TWO, parse_losses("1 1/2"), fmpq(1, 5)),
    # The truncation bias dominates.
    GameFixture(FTPLFixture(beta=1), _ONE_OF_TWO, parse_losses("1 0"), fmpq(1, 20)),
    # Counters long enough for Lemma B's variants, which need eta beta >= 1.
    GameFixture(FTPLFixture(beta=6), parse_actions("00 11"), parse_losses("1 1"), fmpq(1, 6)),
    GameFixture(
        FTPLFixture(shared=True, beta=8),
        parse_actions("000 111"),
        parse_losses("1 1 1"),
        fmpq(1, 8),
    ),
    GameFixture(FTPLFixture(beta=2), _PATH, parse_losses("1 1 0"), fmpq(1, 2)),
    GameFixture(FTPLFixture(beta=3), enumerate_subsets(3, 2), parse_losses("1 1 0"), fmpq(1, 3)),
    GameFixture(
        FTPLFixture(shared=True), enumerate_subsets(3, 1), parse_losses("1 1 0"), fmpq(1, 4)
    ),
    GameFixture(FTPLFixture(), _UNEQUAL_BLOCKS, parse_losses("1/2 1 1"), fmpq(9, 20)),
    GameFixture(
        FTPLFixture(shared=True), enumerate_subsets(3, 2), parse_losses("1 1 0"), fmpq(1, 4)
    ),
    GameFixture(FTPLFixture(), _PATH, parse_losses("1 1/4 0; 0 1 1"), fmpq(1, 2)),
    GameFixture(FTPLFixture(), _AT_MOST_ONE_OF_TWO, parse_losses("1 1/2; 1 0"), fmpq(3, 5)),
    GameFixture(FTPLFixture(), _ONE_OF_TWO, _OVERSIZED_LOSSES, 1),
]
_LARGE_FTPL = [
    GameFixture(FTPLFixture(beta=2), enumerate_subsets(4, 2), parse_losses("1 1 0 0"), fmpq(1, 2)),
    GameFixture(FTPLFixture(shared=True), _CHAIN, parse_losses("1 1 0 0"), fmpq(1, 4)),
]
# These are cheap to integrate over, so they are used three times.
_TWO_ITEM_SETS = [a for a in _SMALL_SETS if len(a[0]) == 2]
_ORACLES = [
    *_SMALL_SETS,
    *_TWO_ITEM_SETS,
    *_TWO_ITEM_SETS,
    _PATH,
    enumerate_subsets(3, 1),
    enumerate_subsets(3, 2),
    enumerate_subsets(3, 0, 1),
]
_LARGE_ORACLES = [
    parse_actions("000 111 101 010"),
    enumerate_subsets(4, 1),
    enumerate_subsets(4, 2),
    _CHAIN,
]
_SUCCESS_PROBABILITIES = [
    fmpq(p) for p in ("0", "1/1000000000", "1/10", "1/2", "999999/1000000", "1")
]

# The first variable on this list that a statement has decides its family.
_FAMILIES = [
    (
        estimator.Q_inverse,
        FixtureFamily([*_EXP3_GAMES], 4, 4, has_random_phase=True, large_specs=_LARGE_EXP3),
    ),
    (leverage.inverse, FixtureFamily([*_DESIGNS], 3, 2, has_random_phase=True)),
    (leverage.design_inverse, FixtureFamily([*_DESIGNS], 3, 2, has_random_phase=True)),
    (mirror_descent.theta, FixtureFamily([*_PROJECTIONS], 6, 2, has_random_phase=True)),
    (inexact_bound.rounding, FixtureFamily([*_INEXACT_OSMD_GAMES], 3, 4)),
    (osmd_estimator.weight, FixtureFamily([*_OSMD_GAMES], 6, 8)),
    (ftpl_estimator.K, FixtureFamily([*_FTPL_GAMES], 8, 6, large_specs=_LARGE_FTPL)),
    (
        smoothed_maximum.best,
        FixtureFamily(
            [*map(ActionSetFixture, _ORACLES)],
            2,
            0,
            large_specs=[*map(ActionSetFixture, _LARGE_ORACLES)],
        ),
    ),
    (
        setting.action,
        FixtureFamily(
            [ActionSetFixture(a) for a in [*_SMALL_SETS, *_LARGER_SETS, _DUPLICATE_ACTIONS]],
            3,
            0,
            has_random_phase=True,
        ),
    ),
    (
        truncated_geometric.K,
        FixtureFamily(
            [
                GeometricCounterFixture(p, beta)
                for p in _SUCCESS_PROBABILITIES
                for beta in (1, 2, 4, 20)
            ],
            2,
            4,
        ),
    ),
]


_ALL_ACTIONS_EQUAL = to_term(
    every(
        Eq(setting.action(setting.b, setting.i), setting.action(1, setting.i)),
        setting.actions,
        setting.items,
    )
)


def list_degenerate_conditions(statement: Statement) -> list[Term]:
    """Return the conditions under which a case's ratio says nothing about tightness."""
    return [_ALL_ACTIONS_EQUAL] if _ALL_ACTIONS_EQUAL.free <= statement.formula.free else []


def extract_tuning(statement: Statement) -> tuple[tuple[Term, Term], ...]:
    """Return the (parameter, value) pairs of the hypotheses that set eta, gamma or beta."""
    equations = {p.args[0]: p.args[1] for p in statement.hypotheses if p.op == "eq"}
    return tuple((v, equations[v]) for v in (ETA, GAMMA, BETA) if v in equations)


def select_fixture_family(statement: Statement) -> FixtureFamily:
    """Return the fixtures for `statement`, with the parameters that its hypotheses set."""

    def apply_tuning(specs: Sequence[FixtureSpec]) -> list[FixtureSpec]:
        """Return `specs` with the statement's tuning applied to each game."""
        tuning = extract_tuning(statement)
        return [
            replace(spec, tuning=tuning) if isinstance(spec, GameFixture) else spec
            for spec in specs
        ]

    for marker, family in _FAMILIES:
        if to_term(marker) in statement.formula.free:
            return family._replace(
                specs=apply_tuning(family.specs), large_specs=apply_tuning(family.large_specs)
            )
    return FixtureFamily([], 0, 0, has_random_phase=True)
