"""Sorts a claim's hypotheses into named groups, for display. The statement does not change."""

from contextlib import suppress
from functools import cache

from sympy import SympifyError

from combband.proofs import CLAIMS, MAIN_THEOREMS, setting
from combband.prover.kernel.terms import Term
from combband.prover.script.claims import Claim
from combband.prover.syntax.from_sympy import to_term

_GROUP_NAMES = ("game", "algorithm", "tuning")
_TUNED_PARAMETERS = {"eta", "gamma", "beta"}


def group_hypotheses(claim: Claim, is_bundled: bool) -> dict[str, list[Term]]:
    """Return the nonempty groups of the hypotheses of `claim`, by title. Each is in one group."""
    names = _classify_bundled(claim) if is_bundled else _classify_by_script_lists(claim)
    groups: dict[str | None, list[Term]] = {name: [] for name in (*_GROUP_NAMES, None)}
    for hypothesis in claim.statement.hypotheses:
        groups[names.get(hypothesis)].append(hypothesis)
    is_grouped = any(groups[name] for name in _GROUP_NAMES)
    default_title = "Other hypotheses" if is_grouped else "Hypotheses"
    return {f"The {name}" if name else default_title: g for name, g in groups.items() if g}


def _classify_by_script_lists(claim: Claim) -> dict[Term, str]:
    """Map each formula in the script's lists `game`, `algorithm` and `tuning` to the first one."""
    namespace, names = getattr(claim.script, "__globals__", {}), {}
    for name in reversed(_GROUP_NAMES):
        formulas = namespace.get(name)
        for formula in formulas if isinstance(formulas, list | tuple) else ():
            with suppress(TypeError, SympifyError):  # the list may hold other values
                names[to_term(formula)] = name
    return names


def _classify_bundled(claim: Claim) -> dict[Term, str]:
    if to_term(setting.action) not in claim.statement.formula.free:  # a general lemma
        return {}
    tuning = filter(_is_tuning, claim.statement.hypotheses)
    return _classify_theorem_hypotheses() | dict.fromkeys(tuning, "tuning")


def _is_tuning(hypothesis: Term) -> bool:
    """Return whether `hypothesis` constrains a tuned parameter, and has only scalar variables."""
    variables = hypothesis.free
    is_scalar = all(isinstance(v.sort, str) for v in variables)
    return is_scalar and any(v.data in _TUNED_PARAMETERS for v in variables)


@cache
def _classify_theorem_hypotheses() -> dict[Term, str]:
    """Map each hypothesis of a regret bound to "game" if it has only the game's variables."""
    game_variables = {"fewest", *(v.data for p in setting.game for v in to_term(p).free)}
    return {
        p: "game" if {v.data for v in p.free} <= game_variables else "algorithm"
        for id in MAIN_THEOREMS
        for p in CLAIMS[id].statement.hypotheses
    }
