"""The summary, the exit status and the HTML report of a document's lemmas."""

from collections import Counter
from collections.abc import Sequence

from combband.prover.syntax.latex_printer import format_statement_latex
from combband.verification.appendix.runner import STATUSES, LemmaResult
from combband.verification.templating import convert_to_mathml, create_template_environment


def count_statuses(results: Sequence[LemmaResult]) -> dict[str, int]:
    """Return the number of lemmas with each status."""
    counts = Counter(result.outcome.status for result in results)
    return {status: counts[status] for status in reversed(STATUSES)}


def format_summary(results: Sequence[LemmaResult]) -> str:
    """Return a sentence that counts the lemmas by status, always including the skipped ones."""
    counts = count_statuses(results)
    shown = (f"{n} {status}" for status, n in counts.items() if n or status == "skipped")
    return f"{', '.join(shown)}." if results else "No lemma was found."


def get_exit_status(results: Sequence[LemmaResult]) -> int:
    """Return 1 if a lemma fails, else 3 if one is unknown or none was read, else 0."""
    statuses = {part.status for result in results for part in result.parts}
    if statuses & {"refuted", "undefined", "vacuous"}:
        return 1
    return 3 if "unknown" in statuses or "proved" not in statuses else 0


def render_appendix_report(results: Sequence[LemmaResult], warnings: Sequence[str]) -> str:
    """Return the HTML report. All text except the MathML of the parsed statements is escaped."""
    environment = create_template_environment()
    environment.filters["to_mathml"] = lambda a: convert_to_mathml(format_statement_latex(a))
    return environment.get_template("appendix.html").render(
        results=results, warnings=warnings, summary=format_summary(results)
    )
