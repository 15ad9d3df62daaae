"""A learner reports a bound only where a theorem gives it. The formulas are retyped on purpose."""

from math import ceil, e, log, sqrt

import pytest

import combband as cb

N = 1000
MSETS, AT_MOST, MATCHINGS = cb.MSets(10, 3), cb.AtMost(10, 3), cb.Matchings(3, 3)
MIXED_SIZES = cb.Explicit([[1, 0, 0], [0, 1, 1], [1, 0, 1]])
G, G_MATCHINGS = 3 * (1 + log(10 / 6)), 3 * (1 + log(9 / 6))
DIAMETER = 3 * (1 + log(10 / 3))


@pytest.mark.parametrize(
    ("learner", "actions", "theorem", "bound", "eta"),
    [
        (cb.OSMD(), MSETS, "osmd.sharp", sqrt(60 * N * log(10 / 3)), sqrt(0.6 * log(10 / 3) / N)),
        (cb.OSMD(), AT_MOST, "osmd", sqrt(20 * N * DIAMETER), sqrt(0.2 * DIAMETER / N)),
        (
            cb.OSMD(tuning="original"),
            MSETS,
            "osmd",
            sqrt(20 * N * DIAMETER),
            sqrt(0.2 * DIAMETER / N),
        ),
        (
            cb.OSMD(),
            MIXED_SIZES,
            "osmd.inexact",
            sqrt(6 * N * (1 + 2 * log(1.5))),
            sqrt(2 * (1 + 2 * log(1.5)) / 3 / N),
        ),
        (cb.OSMD(eta=0.1), AT_MOST, "osmd.inexact", DIAMETER / 0.1 + 0.5 * N, 0.1),
        (cb.FTPL(), MSETS, "ftpl.sharp.msets", 2 * sqrt(G * 10 * N), sqrt(G / 10 / N)),
        (cb.FTPL(), AT_MOST, "ftpl.sharp.independent", sqrt(80 * G * N), sqrt(G / 20 / N)),
        (
            cb.FTPL(counters="shared"),
            MATCHINGS,
            "ftpl.sharp",
            2 * sqrt(27 * G_MATCHINGS * N),
            sqrt(G_MATCHINGS / 27 / N),
        ),
        (
            cb.FTPL(tuning="original"),
            MSETS,
            "ftpl",
            3 * sqrt(20 * (1 + e**2) * N * (1 + log(10))),
            sqrt(0.2 * (1 + log(10)) / (1 + e**2) / N),
        ),
        (
            cb.Exp3(),
            MATCHINGS,
            "exp3.sharp",
            6 * sqrt(1.5442 * 5 * N * log(6)),
            sqrt(log(6) / 1.5442 / 5 / N),
        ),
        (
            cb.Exp3(tuning="original"),
            MATCHINGS,
            "exp3",
            6 * sqrt(27 * N * log(6)),
            sqrt(log(6) / 27 / N),
        ),
        (
            cb.Exp3(tuning="original"),
            MSETS,
            "exp3.sharp.untuned",
            6 * sqrt(30 * N * log(120)),
            sqrt(log(120) / 30 / N),
        ),
    ],
)
def test_tuning_matches_the_theorem(learner, actions, theorem, bound, eta):
    tuning = learner.tune(actions, N)
    assert tuning.theorem == theorem
    assert (tuning.bound, tuning.eta) == pytest.approx((bound, eta), rel=1e-7)  # g is computed
    if theorem.startswith("ftpl"):
        assert tuning.beta == ceil(1 / eta / (3 if theorem in ("ftpl", "ftpl.sharp") else 1))
        assert (tuning.counters == "independent") == theorem.endswith("independent")
    if theorem.startswith("exp3"):
        gamma_factor = tuning.g / 1.5936 if theorem == "exp3.sharp" else actions.d
        assert tuning.gamma == pytest.approx(eta * gamma_factor)


@pytest.mark.parametrize(
    "learner",
    [
        cb.OSMD("tsallis"),
        cb.FTPL(eta=0.01),
        cb.FTPL(beta=2),
        cb.Exp3(eta=0.01),
        cb.Exp3(gamma=0.01),
        cb.FTRL(),
        cb.FTRL("negentropy"),
        cb.CombUCB(),
        cb.Thompson(),
    ],
    ids=repr,
)
def test_tuning_without_a_theorem_has_no_bound(learner):
    tuning = learner.tune(MSETS, N)
    assert tuning.bound is tuning.theorem is None


def test_the_independent_tuning_has_no_bound_on_shared_counters():
    tuned = cb.FTPL().tune(MATCHINGS, N)
    assert cb.FTPL(tuned.eta, tuned.beta).tune(MATCHINGS, N) == tuned
    assert cb.FTPL(tuned.eta, tuned.beta, "shared").tune(MATCHINGS, N).bound is None


def test_msets_bound_requires_every_mset():
    rows = cb.MSets(4, 2).listed(6)
    assert cb.FTPL().tune(cb.Explicit(rows), N).theorem == "ftpl.sharp.msets"
    assert cb.FTPL().tune(cb.Explicit(rows[1:]), N).theorem == "ftpl.sharp.independent"


def test_fixed_items_affect_the_tuning_only_under_bandit_feedback():
    plain, padded = cb.MSets(2, 1), cb.Explicit([[1, 0, 1, 0], [1, 0, 0, 1]])
    for learner in cb.OSMD(), cb.FTPL():
        assert learner.tune(padded, N) == learner.tune(plain, N)
    assert cb.Exp3().tune(padded, N).bound == pytest.approx(2 * cb.Exp3().tune(plain, N).bound)
