"""A short explanation of a proof, extracted from its inferences. Algebraic steps are omitted."""

from collections.abc import Iterator, Mapping
from itertools import chain, count
from typing import TYPE_CHECKING

from combband.prover.checker.annotated_explanation import AnnotationExplainer
from combband.prover.kernel import constructors as s
from combband.prover.kernel.differentiation import differentiate_term
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.normal_form import (
    compute_slack_polynomial,
    normalise_term,
    to_polynomial,
)
from combband.prover.kernel.polynomials import Polynomial, build_monomial_term
from combband.prover.kernel.printing import format_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    RELATIONS,
    Term,
    apply_function,
    get_head_definition,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.search import lemmas
from combband.prover.search.annotations import read_annotation
from combband.prover.search.polynomial_utils import (
    exponent_to_fmpq,
    is_root,
    negate_polynomial,
    sort_monomials,
    sort_terms,
)
from combband.prover.tactics.sums.atoms import is_atom

if TYPE_CHECKING:
    from combband.prover.tactics.sums.context import Description

MAX_LINES = 20
MAX_WIDTH = 110  # characters in one formula


def explain_proof(
    theorem: Theorem, statement: Statement, descriptions: Mapping[Theorem, Description]
) -> list[str]:
    """Return a line for each described step, case split, derivative and lemma, goal first."""
    explainer = _ProofExplainer(statement, descriptions)
    lines = list(dict.fromkeys(explainer.generate_lines(theorem)))
    if len(lines) > MAX_LINES:
        lines[MAX_LINES:] = [f"There are {len(lines) - MAX_LINES} more steps in the certificate."]
    subject = "The rest is" if lines else "It is"
    return [*lines, f"{subject} algebra: sums and products of quantities whose signs are known."]


class _ProofExplainer:
    def __init__(self, statement: Statement, descriptions: Mapping[Theorem, Description]) -> None:
        self.descriptions = descriptions
        used_names = {v.data for v in statement.formula.free}
        letters = chain("vwrszu", (f"v{k}" for k in count(1)))
        self.unused_variables = (make_variable(name) for name in letters if name not in used_names)
        self.names: dict[Term, Term] = {}
        self.justifications = {lemmas.prove_exp_tangent_bound(): "1 + u <= exp(u)"}
        for op in ("le", "lt"):
            self.justifications |= {
                lemmas.prove_exp_monotone(op): "exp is increasing",
                lemmas.prove_log_monotone(op): "log is increasing",
                lemmas.prove_exp_reflects_order(op): "exponentiating both sides",
                lemmas.prove_log_reflects_order(op): "taking logs of both sides",
                lemmas.prove_square_reflects_order(op): "squaring both sides",
            }

    def generate_lines(self, theorem: Theorem) -> Iterator[str]:
        """Yield a sentence for each notable inference in the proof of `theorem`."""
        seen: set[Theorem] = set()
        annotation_explainer = AnnotationExplainer(self.format_simplified)
        pending, ball_counts = [theorem], [0, 0]  # without a box, and with one
        while pending:
            if (step := pending.pop()) in seen:
                continue
            seen.add(step)
            if read_annotation(step):
                yield from annotation_explainer.generate_lines(step, {})
                continue
            yield from self._describe_step(step)
            if step.rule == "ball":
                ball_counts[bool(step.inputs[1])] += 1
            inputs = [b for a in step.inputs for b in (a if isinstance(a, tuple) else [a])]
            # Any other instantiation is of a lemma, whose proof is omitted.
            if step.rule != "instantiate" or self._is_change_of_variables(step):
                pending += [
                    a
                    for a in inputs[::-1]
                    if isinstance(a, Theorem) and a not in self.justifications
                ]
        if ball_counts[0]:
            yield "Constants are compared by ball arithmetic."
        if ball_counts[1]:
            yield f"Ball arithmetic covers a bounded range in {ball_counts[1]} boxes."

    def _is_change_of_variables(self, step: Theorem) -> bool:
        return any(v.data.startswith("$v") for v in step.inputs[1])

    def _describe_step(self, step: Theorem) -> Iterator[str]:
        if description := self.descriptions.get(step):
            yield description.template.format(*map(self._format_operand, description.terms))
        elif step.rule == "cases":
            yield f"Split on whether {self.format_simplified(step.inputs[0])}."
        elif step.rule == "mean_value":
            yield self._describe_monotonicity(*step.inputs)
        elif step.rule == "instantiate":
            lemma, variables, values = step.inputs
            conclusion = step.conclusion
            while conclusion.op == "implies":
                conclusion = conclusion.args[1]
            if self._is_change_of_variables(step):
                yield (
                    f"Write {self.format_simplified(variables[0])} "
                    f"for {self.format_simplified(values[0])}."
                )
            elif lemma in self.justifications and normalise_term(conclusion) is not s.TRUE:
                justification = self.justifications[lemma]
                connective = "by" if justification.endswith("sides") else "since"
                yield f"{self.format_simplified(conclusion)}, {connective} {justification}."
            elif lemma.inputs == ("square",) and len(to_polynomial(values[0])) > 1:
                yield f"The square of {self.format_simplified(values[0])} is nonnegative."

    def _format_operand(self, term: Term) -> str:
        """Return `term` as written, unless it compares an internal slack with 0."""
        is_slack = term.op in RELATIONS and term.args[0] is s.ZERO
        return format_term(_simplify_for_display(term) if is_slack else term)

    def _describe_monotonicity(self, f: Term, a: Term, b: Term, op: str) -> str:
        v = self._get_display_variable(make_variable("$point"))
        function_value = apply_function(f, v)
        sign = "positive" if op == "lt" else "nonnegative"
        derivative_text = self.format_simplified(differentiate_term(function_value, v))
        return (
            f"From {v} = {self.format_simplified(a)} to {self.format_simplified(b)}, "
            f"{self.format_simplified(function_value)} increases: "
            f"its derivative{f' {derivative_text}' * (len(derivative_text) < MAX_WIDTH // 2)} "
            f"is {sign}."
        )

    def _get_display_variable(self, v: Term) -> Term:
        if v not in self.names:
            self.names[v] = next(self.unused_variables)
        return self.names[v]

    def format_simplified(self, term: Term) -> str:
        """Return `term` as simplified, truncated text, with letters for internal variables."""
        names = {
            v: self._get_display_variable(v) for v in sort_terms(term.free) if v.data[0] == "$"
        }
        text = format_term(_simplify_for_display(substitute_variables(term, names)))
        return text if len(text) <= MAX_WIDTH else f"{text[:MAX_WIDTH]}..."


def _simplify_for_display(term: Term) -> Term:
    """Return an equal term in conventional notation: with roots, and with negative terms last."""
    if term.op in ("and", "implies"):
        return make_term(term.op, *map(_simplify_for_display, term.args))
    if term.op in RELATIONS:
        difference = compute_slack_polynomial(term)
        right = Polynomial((m, c) for m, c in difference.items() if c > 0)
        return make_term(
            term.op,
            _build_display_term(right + negate_polynomial(difference)),
            _build_display_term(right),
        )
    return _build_display_term(to_polynomial(term))


def _build_display_term(p: Polynomial) -> Term:
    terms = []
    for m, c in sorted(sort_monomials(p), key=lambda pair: pair[1] < 0):
        factors = [] if c == 1 else [make_number(c)]
        for atom, k in sorted(m, key=lambda pair: (pair[0].depth, pair[0].key)):
            if is_root(atom):
                base = _simplify_for_display(atom.args[0].args[0])
                factors.append(base if k == 1 else s.power(base, make_number(exponent_to_fmpq(k))))
            else:
                factors.append(_simplify_arguments(build_monomial_term(frozenset([(atom, k)]))))
        terms.append(s.mul(*factors))
    return s.add(*terms)


def _simplify_arguments(factor: Term) -> Term:
    if is_atom(factor):
        return factor
    if factor.op == "pow" and factor.args[0].op == "pow" and factor.args[0].args[1] is s.MINUS_ONE:
        return s.power(
            _simplify_for_display(factor.args[0].args[0]),
            _simplify_for_display(s.neg(factor.args[1])),
        )
    if get_head_definition(factor):
        return apply_function(factor.args[0], *map(_simplify_for_display, factor.args[1:]))
    return make_term(factor.op, *map(_simplify_for_display, factor.args)) if factor.args else factor
