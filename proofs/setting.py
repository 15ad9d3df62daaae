"""The combinatorial bandit game shared by all three theorems.

The actions are the rows b = 1..k of a 0/1 matrix, and the losses y are oblivious. A game of n
rounds has finitely many trajectories w, which are the outcomes. In round t the learner plays the
row choice(t, w), and past(t, w) is a label for its history before that round.
"""

from functools import partial

import sympy
from sympy import Sum

from combband.bounds import Arithmetic
from combband.prover.library.probability import E, outcome, outcomes, space, w
from combband.prover.script import (
    INT,
    Eq,
    Expr,
    Proof,
    between,
    claim,
    define,
    every,
    functions,
    integers,
    maximum,
    reals,
)

# sqrt is unevaluated: sympy would extract square factors, which obscures the constants.
EXACT = Arithmetic(
    sympy.E, partial(sympy.sqrt, evaluate=False), sympy.log, sympy.ceiling, sympy.Min
)

d, m, k, n, t, i, j, b = integers("d m k n t i j b")
eta = reals("eta")
action, choice, past = functions("action choice past", INT, INT, result=INT)
y = functions("y", INT, INT)
items, actions, rounds = (i, 1, d), (b, 1, k), (t, 1, n)
items_j = (j, 1, d)
valid_item, valid_action, valid_round = between(1, i, d), between(1, b, k), between(1, t, n)
valid_round_and_outcome = [valid_round, outcome]


def inner(first: Expr, second: Expr) -> Expr:
    """Return the inner product of two expressions in the item index i."""
    return Sum(first * second, items)


def sum_over_pairs(summand: Expr) -> Expr:
    """Return the sum of `summand` over all pairs of items i and j."""
    return Sum(Sum(summand, items_j), items)


A = define("A", [t, i, w], action(choice(t, w), i))
regret_against = define("R", [b], E(Sum(inner(A(t, i, w) - action(b, i), y(t, i)), rounds)))
R_n = define("R_n", [], maximum(regret_against(b), actions))

valid_sizes = between(1, m, d)
action_set = [
    valid_sizes,
    k >= 1,
    every(between(0, action(b, i), 1), actions, items),
    every(Sum(action(b, i), items) <= m, actions),
]
game = [
    *action_set,
    n >= 1,
    every(between(0, y(t, i), 1), rounds, items),
    *space,
    every(between(1, choice(t, w), k), rounds, outcomes),
]


@claim("regret.trivial", R_n <= m * n, game)
def trivial_regret_bound(p: Proof) -> None:
    """The loss of each round is at most m, so R_n <= m n."""
    with p.fix(actions):
        p.chain(regret_against(b)).le(E(Sum(Sum(A(t, i, w), items), rounds))).le(
            E(Sum(m, rounds))
        ).eq(m * n)


@claim("regret.one_action", R_n <= 0, [*game, Eq(k, 1)])
def single_action_regret_bound(p: Proof) -> None:
    """With k = 1 the learner always plays the comparator action, so R_n <= 0."""
