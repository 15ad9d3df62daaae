"""Check the paper's claims with the kernel, test them numerically, and evaluate their terms."""

from functools import partial
from typing import Any

from mpmath import mp

from combband._utils.garbage_collection import pause_garbage_collection
from combband.numerics import attack
from combband.numerics.evaluation.arithmetic import to_mpf, use_digits
from combband.numerics.evaluation.evaluator import Evaluator
from combband.numerics.evaluation.fast_paths import FAST_PATHS
from combband.numerics.evaluation.slack import list_comparisons
from combband.paper.errors import ClaimCheckError
from combband.paper.measurements import Job, Rows
from combband.proofs import CLAIMS, THEOREMS
from combband.prover.kernel.budget import KernelError
from combband.prover.script.proof import StepFailed


def _list_step_ids(theorem_id: str, step_count: int) -> list[str]:
    return [f"{theorem_id}.{k + 1}" for k in range(step_count)]


# The claims of the paper's table, which are also tested numerically.
TABULATED_CLAIM_GROUPS = [
    [*_list_step_ids("exp3", 2), "exp3", "exp3.sharp"],
    [*_list_step_ids("osmd", 5), "osmd.2.naive", "osmd", "osmd.sharp", "osmd.inexact"],
    [*_list_step_ids("ftpl", 7), "ftpl.5.naive", "ftpl"],
    ["ftpl.sharp", "ftpl.sharp.independent", "ftpl.sharp.msets"],
    [id for id, claim in CLAIMS.items() if claim.source],
]


def list_kernel_jobs() -> list[Job]:
    """Return one kernel-checking job for each theorem, the slowest first."""
    return [partial(check_claim_with_dependencies, theorem) for theorem in reversed(THEOREMS)]


def list_falsification_jobs() -> list[Job]:
    """Return one falsification job for each group of tabulated claims."""
    return [partial(falsify_claims, ids) for ids in TABULATED_CLAIM_GROUPS]


@pause_garbage_collection()
def check_claim_with_dependencies(claim_id: str) -> Rows:
    """Check a claim, its subclaims and their transitive dependencies, and return a row for each.

    Raises ClaimCheckError if a proof fails.
    """
    claims = [claim for id, claim in CLAIMS.items() if f"{id}.".startswith(f"{claim_id}.")]
    rows = []
    for claim in claims:  # a worklist: each proof appends its dependencies
        try:
            judgement = claim.judgement
        except (StepFailed, KernelError) as error:
            raise ClaimCheckError(f"The kernel rejected {claim.id}: {error}") from error
        claims += [dependency for dependency in claim.dependencies if dependency not in claims]
        sources = {source for source, _ in judgement.proof.assumes}
        rows.append(
            {
                "id": claim.id,
                "status": "cited" if claim.source else judgement.status,
                "assumes": [id for id, fact in CLAIMS.items() if fact.source in sources],
            }
        )
    return rows


def falsify_claims(claim_ids: list[str]) -> Rows:
    """Search each claim for a numerical counterexample, and return a row of statistics for each.

    Raises ClaimCheckError if one is found for a claim that is not expected to be refuted.
    """
    rows = []
    for claim_id in claim_ids:
        report = attack(CLAIMS[claim_id].statement)
        if report.holds is False and CLAIMS[claim_id].expected_status != "refuted":
            raise ClaimCheckError(f"Numerical counterexample to {claim_id}: {report.failed}")
        ratio = report.greatest_ratio and float(report.greatest_ratio)
        rows.append(
            {"id": claim_id, "cases": report.cases, "digits": report.digits, "ratio": ratio}
        )
    return rows


def evaluate_sides(
    claim_id: str, comparison_index: int = 0, /, **values: Any
) -> tuple[float, float]:
    """Return the left and right sides of one comparison in a claim's conclusion.

    `values` maps the name of each free variable to a number or a function.
    """
    comparison = list_comparisons(CLAIMS[claim_id].statement.conclusion)[comparison_index]
    with use_digits(50):
        mpf_values = {name: mp.mpf(x) if isinstance(x, float) else x for name, x in values.items()}
        evaluate = Evaluator({v: mpf_values[v.data] for v in comparison.free}, FAST_PATHS)
        left, right = (float(to_mpf(evaluate(side))) for side in comparison.args)
    return left, right
