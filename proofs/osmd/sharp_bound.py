"""A sharper regret bound for OSMD, when every action has exactly m items."""

from sympy import Sum, log

from combband import bounds
from combband.proofs.entropy import F, diameter_bound, list_hull_constraints
from combband.proofs.osmd import regret_bound
from combband.proofs.osmd.estimator import (
    iterate_feasibility,
    list_iterate_constraints,
    sampling_hypothesis,
    x,
)
from combband.proofs.setting import (
    EXACT,
    R_n,
    action,
    actions,
    b,
    d,
    eta,
    game,
    i,
    items,
    m,
    n,
    valid_action,
)
from combband.prover.library.probability import outcome, w
from combband.prover.library.sums import one_term
from combband.prover.script import Eq, Proof, at, both, claim, every, reals

fewest = reals("fewest")
vertex, initial_iterate = at(i, action(b, i)), at(i, x(1, i, w))
# Every action has at least `fewest` items. With fewest = 0 this is no restriction.
min_size_hypothesis = every(Sum(action(b, i), items) >= fewest, actions)
diameter = bounds.entropy_diameter(d, m, EXACT) - fewest


@claim(
    "osmd.sharp.diameter",
    F(vertex) - F(initial_iterate) <= diameter,
    [
        *game,
        *list_iterate_constraints(n),
        sampling_hypothesis,
        min_size_hypothesis,
        valid_action,
        outcome,
    ],
)
def sharp_diameter_bound(p: Proof) -> None:
    """At an action with s items, F equals -s."""
    p.chain(F(vertex)).eq(-Sum(action(b, i), items)).le(-fewest)
    p.have(both(*list_hull_constraints(lambda item: x(1, item, w))), by=iterate_feasibility(t=1))
    p.show(by=diameter_bound(u=at(i, 0), v=initial_iterate))


bound = bounds.osmd_sharp_bound(d, m, n, EXACT)
equal_size_hypothesis = every(Eq(Sum(action(b, i), items), m), actions)


@claim(
    "osmd.sharp",
    R_n <= bound,
    [
        *game,
        equal_size_hypothesis,
        Eq(eta, bounds.osmd_sharp_rate(d, m, n, EXACT)),
        *regret_bound.algorithm,
    ],
)
def sharp_regret_bound(p: Proof) -> None:
    """If every action has m items, the diameter is m log(d/m). If m = d, the regret is 0."""
    with p.suppose(m < d):
        p.have(regret_bound.diam_F <= m * log(d / m), by=sharp_diameter_bound(fewest=m, w=1))
        (
            p.chain(R_n)
            .le(regret_bound.diam_F / eta + eta * n * d / 2, by=regret_bound.diameter_regret_bound)
            .le(m * log(d / m) / eta + eta * n * d / 2)
            .eq(bound)
        )
    with p.suppose(m >= d):
        with p.fix(actions, items):
            p.have(action(b, i) >= 1, by=one_term(f=at(i, 1 - action(b, i)), lo=1, hi=d, j=i))
        p.chain(R_n).le(0).le(bound)
