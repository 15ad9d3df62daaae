from collections import Counter

from combband.proofs import CLAIMS, MAIN_THEOREMS, setting
from combband.proofs.exp3 import estimator, regret_bound
from combband.prover.syntax.from_sympy import to_term
from combband.verification.html_report import render_html_report
from combband.verification.hypothesis_groups import group_hypotheses
from combband.verification.runner import verify_claims

SCRIPT = """
from combband.prover.script import claim, reals
x, eta = reals("x eta")
game, algorithm, tuning = [x >= 0, x <= 1], ["not a formula"], [eta >= 2]
@claim("bound", x <= eta, [*tuning, eta <= 3, *game])
def bound(p): ...
"""


def test_groups_partition_the_hypotheses_of_every_bundled_claim():
    for claim in CLAIMS.values():
        groups = group_hypotheses(claim, is_bundled=True).values()
        assert Counter(p for group in groups for p in group) == Counter(claim.statement.hypotheses)


def test_main_theorems_have_three_groups():
    for id in MAIN_THEOREMS:
        groups = group_hypotheses(CLAIMS[id], is_bundled=True)
        assert list(groups) == ["The game", "The algorithm", "The tuning"]
        assert set(map(to_term, setting.game)) <= set(groups["The game"])
    groups = group_hypotheses(CLAIMS["exp3"], is_bundled=True)
    assert groups["The tuning"] == list(map(to_term, regret_bound.tuning))
    assert set(map(to_term, estimator.algorithm)) <= set(groups["The algorithm"])


def test_report_groups_hypotheses_by_the_lists_of_the_script(tmp_path):
    (tmp_path / "bound.py").write_text(SCRIPT)
    html = " ".join(render_html_report(verify_claims([str(tmp_path / "bound.py")])).split())
    for title in ("The game (2)", "The tuning (1)", "Other hypotheses (1)"):
        assert f"<details open> <summary>{title}</summary>" in html
    assert "<dt>Hypotheses</dt><dd>4, listed below</dd>" in html
    assert "<h2>Main theorems</h2>" in html
    assert "<dt>Assumes</dt>" not in html
