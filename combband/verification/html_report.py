"""The self-contained HTML report. Formulas are MathML, so it needs no script or network."""

from collections import Counter
from typing import Any

from combband.prover.syntax.latex_printer import LatexPrinter
from combband.verification import dependency_graph
from combband.verification.hypothesis_groups import group_hypotheses
from combband.verification.legend import describe_symbols
from combband.verification.runner import (
    ClaimResult,
    compute_gains,
    format_number,
    group_by_failed_step,
)
from combband.verification.templating import convert_to_mathml, create_template_environment


def render_html_report(results: list[ClaimResult]) -> str:
    """Return the HTML report of `results`. All text except the MathML is escaped."""
    claims = {result.claim.id: _build_claim_context(result) for result in results}
    visible_ids = {
        r.claim.id for r in results if not r.is_supporting or r.claim.source or not r.passed
    }
    environment = create_template_environment()
    environment.filters["format_number"] = format_number
    return environment.get_template("report.html").render(
        claims=claims,
        main=[
            claim
            for id, claim in claims.items()
            if id in visible_ids and claim["status"] != "cited"
        ],
        cited=[claim for claim in claims.values() if claim["status"] == "cited"],
        lemmas=[claim for id, claim in claims.items() if id not in visible_ids],
        status_counts=Counter(result.status for result in results),
        failed=[result.claim.id for result in results if not result.passed],
        unsatisfied=[result.claim.id for result in results if not result.satisfiable],
        conditional=[
            r.claim.id for r in results if r.status == "proved" and r.unbundled_assumptions
        ],
        failed_steps=group_by_failed_step(results),
        symbols=describe_symbols(
            [r for r in results if r.claim.id in visible_ids], with_hypotheses=True
        ),
        gains=compute_gains(results),
        layouts=dependency_graph.compute_layouts(
            {id: claim["uses"] for id, claim in claims.items()}, visible_ids
        ),
        node_height=dependency_graph.NODE_HEIGHT,
    )


def _build_claim_context(result: ClaimResult) -> dict[str, Any]:
    claim, statement = result.claim, result.claim.statement
    printer = LatexPrinter([statement.conclusion, *statement.hypotheses], result.is_bundled)
    groups = {
        title: [convert_to_mathml(printer.format_term(p)) for p in hypotheses]
        for title, hypotheses in group_hypotheses(claim, result.is_bundled).items()
    }
    sources = (
        {source for source, _ in claim.judgement.proof.assumes} if result.has_judgement else set()
    )
    return result.to_json() | {
        "passed": result.passed,
        "summary": claim.summary,
        "formula": convert_to_mathml(printer.format_term(statement.conclusion)),
        "is_main_theorem": result.is_main_theorem,
        "hypothesis_groups": groups,
        "hypothesis_count": len(statement.hypotheses),
        "sorts": list(map(convert_to_mathml, printer.format_sort_declarations())),
        "step": result.failed_step,
        "where": [
            convert_to_mathml(printer.format_definition(term)) for term in printer.definitions
        ],
        "sources": sorted(sources),
    }
