"""The meanings of the statuses and symbols that a report shows."""

import re
from collections.abc import Sequence

from combband.proofs import THEOREMS
from combband.prover.kernel.judgement import Statement
from combband.prover.syntax.pretty_printer import format_compact_conclusion
from combband.verification.runner import ClaimResult

_STATUSES = {
    "proved": "derived by the kernel from the claim's hypotheses and any facts under Assumed",
    "cited": "assumed without proof, and only tested numerically",
    "refuted": "false at an exact counterexample that the kernel checked",
    "vacuous": "its hypotheses contradict each other",
    "unknown": "not proved; see Failed",
}
# Each key is a symbol as the compact printer writes it.
_NOTATION = {"E[X]": "the expectation of X", "Σ": "a sum over the index range that follows it"}
_GAME_SYMBOLS = {
    "R_n": "the expected regret after n rounds, against the best fixed action",
    "R": "R[b] is the expected regret against action b",
    "n": "the number of rounds, indexed by t",
    "d": "the number of items, indexed by i and j",
    "m": "the largest number of items in an action",
    "k": "the number of actions, indexed by b and c",
    "action": "action[b,i] is 1 if action b has item i, and otherwise 0",
    "A": "A[t,i] is 1 if the action played in round t has item i, and otherwise 0",
    "y": "y[t,i] is the loss of item i in round t, in [0, 1]",
    "Ŷ": "the learner's estimate of the losses y",
    "η": "the learning rate",
    "N": "the number of possible histories of the game, indexed by w",
    "prob": "prob[w] is the probability of history w",
    "choice": "choice[t] is the index of the action played in round t",
    "past": "past[t] is a label of what is known before round t",
}
_ALGORITHM_SYMBOLS = {
    "exp3": {
        "g": "the design's bound on a^T Q^-1 a over the actions a",
        "design": "the exploration distribution over the actions",
        "γ": "the exploration rate",
        "Φ": "Φ[m,d] is the number of sets of at most m of the d items",
        "W": "W[t,b] is the normalised exponential weight of action b",
        "P": "P[t,b] is the probability of playing action b",
        "loss": "loss[t,b] is the loss of action b, divided by m",
        "X": "X[t,b] is the estimate of loss[t,b]",
        "G": "any random variable that the past determines",
        "reach": "-reach is a lower bound on η X",
    },
    "osmd": {
        "x": "x[t,i] is the probability that round t plays item i",
        "weight": "weight[t,b] is the coefficient of action b in x[t], a convex combination",
        "xlogx": "x log x, which is 0 at 0",
        "F": "the negentropy, the sum of x log x - x",
        "D_F": "the Bregman divergence of F",
        "diam_F": "the maximum of F(a) - F(x[1]) over the actions a",
        "Ŷ_kept": "Ŷ on the items whose probability does not increase, and otherwise 0",
        "Ŷ_rounded": "Ŷ with a relative error of at most δ",
        "δ": "the bound on an estimate's relative error",
        "ε": "ε[t] bounds the duality gap of projection t",
        "fewest": "a lower bound on the number of items in an action",
    },
    "ftpl": {
        "P": "P[t,i] is the probability that round t plays item i",
        "Lhat": "Lhat[t] is the sum of Ŷ over the first t rounds",
        "q": "the density of the Laplace noise Z",
        "F*": "F*(x) is the expected maximum of <a, x + Z> over the actions a",
        "H": "the Hessian of F*",
        "D": "D[t] is the Bregman divergence of F* between the scores after and before round t",
        "β": "the level at which the resampling counters are truncated",
        "best": "best(x) is the index of an action a that maximises <a, x>",
        "K": "K[t,i] is the resampling counter of item i",
        "T": "T[t,i] is the truncated counter of item i",
        "joint": "joint[i,j] is the probability that items i and j are both played",
        "joint_marginal": "the probability that the perturbed leader at x has both i and j",
    },
}


def describe_statuses(results: Sequence[ClaimResult]) -> dict[str, str]:
    """Return the meaning of each status that occurs in `results`."""
    statuses = {result.status for result in results}
    return {status: meaning for status, meaning in _STATUSES.items() if status in statuses}


def describe_symbols(
    results: Sequence[ClaimResult], with_hypotheses: bool = False
) -> dict[str, str]:
    """Return the meanings of the symbols in the conclusions, and optionally the hypotheses.

    Only the bundled theorems' variables are described, since a script may use a name differently.
    """
    symbols_by_family: dict[str, set[str]] = {family: set() for family in THEOREMS}
    conclusions = ""
    for result in results:
        statement = result.claim.statement
        if with_hypotheses:
            statement = Statement((), statement.formula)
        text = format_compact_conclusion(statement, result.is_bundled)
        conclusions += text
        if result.is_bundled and (family := result.claim.id.partition(".")[0]) in THEOREMS:
            symbols_by_family[family].update(re.findall(r"\w+\*?", text))
    meanings = {name: text for name, text in _NOTATION.items() if name[:2] in conclusions}
    meanings |= _select_symbols(_GAME_SYMBOLS, set().union(*symbols_by_family.values()))
    for family, symbols in symbols_by_family.items():
        for name, text in _select_symbols(_ALGORITHM_SYMBOLS[family], symbols).items():
            meanings[f"{name} ({family})"] = text
    return meanings


def _select_symbols(meanings: dict[str, str], symbols: set[str]) -> dict[str, str]:
    return {name: text for name, text in meanings.items() if name in symbols}
