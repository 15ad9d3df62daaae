"""Render the templates in tex/, which can reference only claims that the kernel has checked."""

import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from combband import bounds
from combband.experiments.statistics import CONFIDENCE
from combband.numerics import sides_at
from combband.numerics.evaluation.slack import list_comparisons
from combband.paper import latex_printer
from combband.paper.errors import ClaimCheckError
from combband.paper.figures import projections
from combband.paper.figures._common import LOSS_GAP, format_math_label
from combband.paper.measurements import SEED, Rows, filter_rows, group_rows
from combband.proofs import CLAIMS
from combband.prover import kernel
from combband.prover.kernel import constructors as s
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.terms import Term


class CheckedClaims:
    """Formats claims as LaTeX, given the rows of the kernel jobs.

    Each method raises ClaimCheckError if the claim was not checked or has an unexpected status.
    """

    def __init__(self, rows: Rows) -> None:
        self.rows = {row["id"]: row for row in rows}

    def _get_statement(self, claim_id: str, status: str) -> Statement:
        if (actual_status := self.rows.get(claim_id, {}).get("status", "not checked")) != status:
            raise ClaimCheckError(
                f"The paper states that {claim_id} is {status}, but it is {actual_status}."
            )
        return CLAIMS[claim_id].statement

    def format_label(self, claim_id: str, status: str = "proved") -> str:
        """Return the claim's label."""
        self._get_statement(claim_id, status)
        return rf"\claim{{{claim_id}}}"

    def format_formula(
        self, claim_id: str, *comparison_indices: int, status: str = "proved"
    ) -> str:
        """Return the conclusion, or only its comparisons at `comparison_indices`."""
        statement = self._get_statement(claim_id, status)
        comparisons = [
            list_comparisons(statement.conclusion)[index] for index in comparison_indices
        ] or [statement.conclusion]
        return latex_printer.format_term_for_paper(
            s.conjunction(*comparisons) if comparisons[1:] else comparisons[0], statement
        )

    def format_display(
        self, claim_id: str, *comparison_indices: int, end: str = ".", status: str = "proved"
    ) -> str:
        """Return the result of `format_formula` as a labelled equation, followed by `end`."""
        body = self.format_formula(claim_id, *comparison_indices, status=status)
        return rf"\begin{{equation*}} {body}{end} \tag*{{\claim{{{claim_id}}}}} \end{{equation*}}"

    def format_bound(self, claim_id: str, abbreviate_width: bool = True) -> str:
        """Return the right side of the conclusion's first comparison."""
        statement = self._get_statement(claim_id, "proved")
        return latex_printer.format_term_for_paper(
            list_comparisons(statement.conclusion)[0].args[1], statement, abbreviate_width
        )

    def format_tuning(self, claim_id: str, parameter: str) -> str:
        """Return the hypothesis of the form ``parameter = value``."""
        statement = self._get_statement(claim_id, "proved")
        (assignment,) = (h for h in statement.hypotheses if _is_assignment_to(h, parameter))
        return latex_printer.format_term_for_paper(assignment, statement)

    def format_last_hypothesis(self, claim_id: str) -> str:
        """Return the last hypothesis, which in a lemma is the one that is not in the setting."""
        statement = self._get_statement(claim_id, "proved")
        return latex_printer.format_term_for_paper(statement.hypotheses[-1], statement)

    def evaluate_witness(self, claim_id: str) -> dict[str, Any]:
        """Return a counterexample's integer values by name, and its `left` and `right` sides."""
        statement, values = self._get_statement(claim_id, "refuted"), CLAIMS[claim_id].witness or {}
        numbers = {v.data: x.data[0] for v, x in values.items() if x.op == "number"}
        return numbers | dict(zip(("left", "right"), sides_at(statement, values), strict=True))

    def list_assumed_facts(self, claim_id: str) -> list[str]:
        """Return the ids of the cited facts on which the claim's proof depends."""
        self._get_statement(claim_id, "proved")
        return list(self.rows[claim_id]["assumes"])


def _is_assignment_to(hypothesis: Term, parameter: str) -> bool:
    return (
        hypothesis.op == "eq"
        and hypothesis.args[0].op == "var"
        and hypothesis.args[0].data == parameter
    )


def _format_scientific(x: float) -> str:
    if not 0 < x < math.inf:
        return "--" if x else "0"
    mantissa, exponent = f"{x:.0e}".split("e")
    if int(exponent) == 0:
        return mantissa
    return f"${mantissa} \\cdot 10^{{{int(exponent)}}}$".replace("$1 \\cdot ", "$")


def _format_significant(x: float) -> str:
    return "--" if math.isinf(x) else f"{x:,.0f}" if x >= 10 else f"{x:#.2g}"


def _count_kernel_lines() -> int:
    return sum(path.read_bytes().count(b"\n") for path in Path(kernel.__path__[0]).glob("*.py"))


def create_template_environment(checked_claims: CheckedClaims) -> Environment:
    """Return a Jinja environment that uses << >> and <% %>, since LaTeX needs the braces."""
    jinja_environment = Environment(
        "<%",
        "%>",
        "<<",
        ">>",
        "<#",
        "#>",
        loader=PackageLoader("combband.paper", "tex"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    jinja_environment.globals |= {
        "name": checked_claims.format_label,
        "formula": checked_claims.format_formula,
        "display": checked_claims.format_display,
        "bound": checked_claims.format_bound,
        "tuning": checked_claims.format_tuning,
        "witness": checked_claims.evaluate_witness,
        "last_hypothesis": checked_claims.format_last_hypothesis,
        "assumed_facts": checked_claims.list_assumed_facts,
    }
    jinja_environment.filters |= {
        "scientific": _format_scientific,
        "significant": _format_significant,
        "math_label": format_math_label,
        "integer": "{:,.0f}".format,
        "fixed": "{:.2f}".format,
        "percent": lambda x: f"{100 * x:.0f}\\%",
        "filter_rows": filter_rows,
        "group_rows": group_rows,
        "column": lambda rows, key: [row[key] for row in rows],
    }
    return jinja_environment


def render_templates(data: dict[str, Rows], tables: dict[str, Rows], quick: bool) -> dict[str, str]:
    """Return the text of paper.tex and of each table, by path."""
    checked_claims = CheckedClaims(data["kernel"])
    context = {
        "data": data,
        "tables": tables,
        "quick": quick,
        "checked_claims": list(checked_claims.rows.values()),
        "claims": CLAIMS,
        "kernel_lines": _count_kernel_lines(),
        "exp3_estimate_bound": bounds.EXP3_REACH / 10_000,
        "exp3_constant": bounds.EXP3_CONSTANT / 10_000,
        "seed": SEED,
        "confidence": CONFIDENCE,
        "loss_gap": LOSS_GAP,
        "projections": projections,
    }
    jinja_environment = create_template_environment(checked_claims)
    template_names = ["paper.tex", *(f"tables/{name}.tex" for name in tables)]
    return {name: jinja_environment.get_template(name).render(context) for name in template_names}
