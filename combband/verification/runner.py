"""Checks claims with the kernel in this process, and falsifies them in this one and a worker."""

import sys
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from functools import partial
from typing import Any

from mpmath import mpf, nstr

from combband import bounds
from combband._utils.garbage_collection import pause_garbage_collection
from combband._utils.parallel import open_process_pool
from combband.numerics import Report, attack, sides_at
from combband.proofs import CLAIMS, HEADLINES, MAIN_THEOREMS, THEOREMS
from combband.prover.kernel.budget import KernelError
from combband.prover.script.claims import Claim, declared_in
from combband.prover.script.proof import StepFailed
from combband.verification.failures import FailedStep, diagnose_failure, format_assignment
from combband.verification.satisfiability import check_satisfiability
from combband.verification.script_loader import (
    ClaimsByScript,
    format_script_error,
    is_script_error,
    load_scripts,
)

type ClaimLocation = tuple[str | None, str]  # a script's path (None if bundled), and an id


@dataclass(frozen=True)
class ClaimResult:
    """The kernel's status and the falsification report of one claim."""

    claim: Claim
    status: str
    numerics: Report
    is_supporting: bool  # not requested, but a dependency of a requested claim
    failure: str | None = None
    satisfiable: bool | None = None  # True if values were found that meet all the hypotheses
    failed_step: FailedStep | None = None
    is_main_theorem: bool = False

    @property
    def is_bundled(self) -> bool:
        """Whether the claim is one of `combband.proofs.CLAIMS`."""
        return _is_bundled(self.claim)

    @property
    def unbundled_assumptions(self) -> list[str]:
        """The facts that the proof cites and that no release has bundled."""
        return self.claim.judgement.unbundled_assumptions if self.has_judgement else []

    @property
    def passed(self) -> bool:
        """Whether the claim has the status that its script expects, and the numerics agree."""
        is_falsified = self.numerics.holds is False and self.status != "refuted"
        return self.status == self.claim.expected_status and not is_falsified

    @property
    def has_judgement(self) -> bool:
        """Whether the kernel has a judgement that is not vacuous."""
        return self.status in ("proved", "cited", "refuted")

    def to_json(self) -> dict[str, Any]:
        """Return the claim's object in the output of `verify --json`."""
        claim, judgement = self.claim, self.claim.judgement if self.has_judgement else None
        statement, hypotheses, definitions = claim.statement.format_parts()
        witness = judgement.witness if judgement else None
        step = self.failed_step
        return {
            "id": claim.id,
            "statement": statement,
            "status": self.status,
            "expected": claim.expected_status,
            "hypotheses": hypotheses,
            "definitions": definitions,
            "assumes": judgement.assumes if judgement else [],
            "unbundled_assumptions": self.unbundled_assumptions,
            "satisfiable": self.satisfiable,
            "uses": sorted(used.id for used in claim.dependencies) if judgement else [],
            "counterexample": judgement and judgement.counterexample,
            "sides": witness and sides_at(claim.statement, witness, self.numerics.digits),
            "repair": claim.repair and claim.repair.id,
            "failure": self.failure,
            "failed_step": step and asdict(step) | {"verdict": step.verdict},
            "numerics": asdict(self.numerics),
        }


@dataclass(frozen=True)
class BoundGain:
    """The ratio of an original bound to its sharper version, by (d, m)."""

    id: str
    original: str
    factors: dict[str, float]


def compute_gains(results: Sequence[ClaimResult]) -> list[BoundGain]:
    """Return the gain of each sharper bundled bound that `results` has as proved."""
    sizes = [(10, 1), (10, 3), (100, 10), (1000, 50)]
    factors = {str(size): bounds.gains(*size) for size in sizes}
    proved = [
        result.claim.id
        for result in results
        if result.status == "proved" and result.claim in CLAIMS.values()
    ]
    return [
        BoundGain(id, id.partition(".")[0], {size: row[id] for size, row in factors.items()})
        for id in proved
        if id in factors[str(sizes[0])]
    ]


def group_by_failed_step(results: Sequence[ClaimResult]) -> dict[FailedStep, list[str]]:
    """Return the ids of the claims whose proofs stopped at each failed step."""
    ids_by_step: dict[FailedStep, list[str]] = {}
    for result in results:
        if result.failed_step:
            ids_by_step.setdefault(result.failed_step, []).append(result.claim.id)
    return ids_by_step


def format_number(number: str | None, digits: int = 3) -> str:
    """Format the decimal string `number` to `digits` significant digits; None gives ""."""
    return "" if number is None else str(nstr(mpf(number), digits)).removesuffix(".0")


@pause_garbage_collection()
def verify_claims(
    targets: Sequence[str] = THEOREMS,
    digits: int = 50,
    effort: int = 1,
    progress: Callable[[str, int, int], None] = lambda *_: None,
) -> list[ClaimResult]:
    """Check claims and all their dependencies.

    Parameters
    ----------
    targets
        Ids of bundled theorems or steps, or paths of scripts that end in ".py".
    digits
        The decimal precision of the falsification.
    effort
        The effort of the falsification.
    progress
        Called with a claim's id, the number of completed checks and the current total.

    Returns
    -------
    list[ClaimResult]
        The results of the requested claims, followed by those of their dependencies.

    Raises
    ------
    ValueError
        If a target is unknown, a script raises an error, or two claims have the same id.
    """
    with load_scripts(filter(_is_script, targets)) as claims_by_script:
        groups = [_select_claims(target, claims_by_script) for target in targets]
        return _verify_groups(groups, claims_by_script, digits, effort, progress)


def _verify_groups(
    groups: list[list[Claim]],
    claims_by_script: ClaimsByScript,
    digits: int,
    effort: int,
    progress: Callable[[str, int, int], None],
) -> list[ClaimResult]:
    requested = list(
        dict.fromkeys(claim for group in groups for claim in _select_main_claims(group))
    )
    repairs = [claim.repair for claim in requested if claim.repair]
    claims = list(
        dict.fromkeys([*requested, *(claim for group in groups for claim in group), *repairs])
    )
    worker_task = partial(_falsify_in_worker, tuple(claims_by_script), digits, effort)
    with open_process_pool(1) as pool:
        reports = [
            pool.submit(worker_task, _locate_claim(claim, claims_by_script)) for claim in claims
        ]
        failures: list[Exception | None] = []
        for claim in claims:  # dependencies are appended during the loop
            progress(claim.id, len(failures), 2 * len(claims))
            failures.append(_check_proof(claim))
            for dependency in claim.dependencies if failures[-1] is None else ():
                if dependency not in claims:
                    claims.append(dependency)
                    location = _locate_claim(dependency, claims_by_script)
                    reports.append(pool.submit(worker_task, location))
        _require_distinct_ids(claims)
        results: list[ClaimResult] = []
        steps: dict[Exception, FailedStep] = {}  # a dependent claim raises the same exception
        main_theorems = _find_main_theorems(claims_by_script)
        # The worker processes the list forwards, so this process goes backwards.
        for claim, failure, report in reversed(list(zip(claims, failures, reports, strict=True))):
            progress(claim.id, len(claims) + len(results), 2 * len(claims))
            numerics = report.result() if report.done() else None
            numerics = numerics or attack(claim.statement, digits, effort)
            status = "unknown" if failure else claim.expected_status
            # A witness meets the hypotheses exactly, and a bundled claim's cases are built to.
            if status == "refuted" or (numerics.cases and _is_bundled(claim)):
                satisfiable: bool | None = True
            else:
                satisfiable = check_satisfiability(claim.statement, numerics, effort)
            if status == "proved" and not satisfiable and claim.is_vacuous():
                status = "vacuous"
            if failure and failure not in steps:
                steps[failure] = diagnose_failure(claim, failure, digits, effort)
            results.append(
                ClaimResult(
                    claim,
                    status,
                    numerics,
                    is_supporting=claim not in requested,
                    failure=_summarise_failure(claim, failure, steps[failure]) if failure else None,
                    satisfiable=satisfiable,
                    failed_step=steps[failure] if failure else None,
                    is_main_theorem=claim in main_theorems,
                )
            )
    return results[::-1]


def _require_distinct_ids(claims: Sequence[Claim]) -> None:
    declared_in({str(k): claim for k, claim in enumerate(claims)})


def _is_bundled(claim: Claim) -> bool:
    return CLAIMS.get(claim.id) is claim


def _is_script(target: str) -> bool:
    return target.endswith(".py")


def _select_claims(target: str, claims_by_script: ClaimsByScript) -> list[Claim]:
    if _is_script(target):
        user_claims = [
            claim for claim in claims_by_script[target].values() if not _is_bundled(claim)
        ]
        if not user_claims:
            raise ValueError(f"{target} declares no claim.")
        return user_claims
    ids = [id for id in CLAIMS if id == target or id.startswith(f"{target}.")]
    if not ids:
        close_matches = get_close_matches(target, CLAIMS, n=1)
        hint = (
            f"did you mean {close_matches[0]}?"
            if close_matches
            else f"try {', '.join(THEOREMS)} or a .py file."
        )
        raise ValueError(f"There is no claim called {target!r}; {hint}")
    return [CLAIMS[id] for id in ids]


def _select_main_claims(group: list[Claim]) -> list[Claim]:
    """Return the main claims of a bundled theorem's `group`; of any other group, all claims."""
    main = [CLAIMS[id] for id in HEADLINES if CLAIMS[id] in group]
    return main if any("." not in claim.id for claim in main) else group


def _find_main_theorems(claims_by_script: ClaimsByScript) -> set[Claim]:
    """Return the bundled regret bounds, and each script's main theorems.

    Those are its claims `a` that have a step `a.b` and no dot, or else its last claim with a proof.
    """
    theorems = {CLAIMS[id] for id in MAIN_THEOREMS}
    for claims in claims_by_script.values():
        own = [c for c in claims.values() if c.expected_status == "proved" and not _is_bundled(c)]
        prefixes = {claim.id.partition(".")[0] for claim in own if "." in claim.id}
        theorems.update([claim for claim in own if claim.id in prefixes] or own[-1:])
    return theorems


def _locate_claim(claim: Claim, claims_by_script: ClaimsByScript) -> ClaimLocation | None:
    """Return where `claim` itself is declared, if anywhere: another claim may have its id."""
    for path, claims in [(None, CLAIMS), *claims_by_script.items()]:
        if claims.get(claim.id) is claim:
            return path, claim.id
    return None


@pause_garbage_collection()
def _falsify_in_worker(
    script_paths: tuple[str, ...], digits: int, effort: int, location: ClaimLocation | None
) -> Report | None:
    """Falsify the worker's own copy of a claim, since terms cannot be sent between processes."""
    if location is None:
        return None
    path, id = location
    with load_scripts(script_paths) as claims_by_script:
        claim = (CLAIMS if path is None else claims_by_script[path]).get(id)
    return attack(claim.statement, digits, effort) if claim else None


def _check_proof(claim: Claim) -> Exception | None:
    try:
        with redirect_stdout(sys.stderr):
            _ = claim.judgement
    except (StepFailed, KernelError) as error:
        return error
    except (Exception, SystemExit) as error:
        path = claim.script.__code__.co_filename if claim.script else claim.id
        if not _is_bundled(claim) and is_script_error(error):
            raise ValueError(format_script_error(path, error)) from error
        raise
    return None


def _summarise_failure(claim: Claim, failure: Exception, step: FailedStep) -> str:
    """Return the `failure` field of `verify --json`, which is in the kernel's notation."""
    if not isinstance(failure, StepFailed):
        return str(failure)
    if failure.claim not in (None, claim.id):
        return f"It depends on {failure.claim}. {failure}."
    report = step.numerics
    if report is None or report.holds is not False:
        return f"{failure}."
    return f"{failure}. That step is false at {format_assignment(report.worst)}: {report.failed}."
