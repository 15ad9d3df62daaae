"""Sentences for the parts of a proof that the search has annotated with their methods."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched

from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    make_variable,
    substitute_variables,
)
from combband.prover.search.algebraic.root_lemmas import get_root_exponent
from combband.prover.search.annotations import Annotation, read_annotation

MAX_IDENTITY_WIDTH = 160  # characters in a sum of squares that is written out
MAX_POLYNOMIAL_TERMS = 10  # in a polynomial that is written out
_TEMPLATES = {
    "denominators": "Multiply by the denominators, whose signs are known. The slack becomes {0}.",
    "elimination": "Eliminate {1} by its equation. The slack becomes {0}.",
    "factors": "Find the sign of each factor: {all}.",
    "ordering": "Consider each order of {all}. Cases that are symmetric to another are omitted.",
    "order": "Case {descending}.",
    "sign_split": "Split on the sign of {0}.",
    "zero_split": "Split on whether {0} is 0.",
    "multiplier": "Multiply by {0}, which is positive.",
    "powers": "Compare {1} with {2} after raising both to the power {0}.",
    "radicands": "Write each of {all} as a power of its root.",
    "lower_bound": "Bound {0} from below by the AM-GM inequality, with equality where it is {1}.",
    "upper_bound": "Bound {0} from above by the AM-GM inequality, with equality where it is {1}.",
    "taylor": "Taylor models and ball arithmetic show that {1} is positive. Boxes: {0}.",
    "products": "Take logs of both products: the claim is then linear in the logs of their bases.",
}
type Names = dict[Term, Term]  # the term to show for each variable of a subproblem


def _generate_outermost_annotations(
    step: Theorem, seen: set[Theorem]
) -> Iterator[tuple[Annotation, Theorem]]:
    """Yield each outermost annotation that is not in `seen`, with the theorem that it annotates."""
    pending = [step]
    while pending:
        if (step := pending.pop()) in seen:
            continue
        seen.add(step)
        if annotation := read_annotation(step):
            yield annotation, step.inputs[0]
        else:
            inputs = [b for a in step.inputs for b in (a if isinstance(a, tuple) else [a])]
            pending += [a for a in inputs[::-1] if isinstance(a, Theorem)]


def _is_proved_termwise(step: Theorem, slack: Term) -> bool:
    annotations = _generate_outermost_annotations(step, set())
    return any(method == "termwise" and terms[0] is slack for (method, terms), _ in annotations)


class AnnotationExplainer:
    """Describes annotated steps, with `format_simplified` to show a term."""

    def __init__(self, format_simplified: Callable[[Term], str]) -> None:
        self.format_simplified = format_simplified
        self.seen: set[Theorem] = set()

    def generate_lines(self, step: Theorem, names: Names) -> Iterator[str]:
        """Yield a sentence for each annotation in the proof of `step`, from the goal backwards."""
        for annotation, premise in _generate_outermost_annotations(step, self.seen):
            method, terms = annotation
            inner_names, line = names, ""
            if method in ("substitution", "homogenisation", "case"):
                inner_names, line = self._describe_substitution(annotation, names)
            elif method != "termwise":
                line = self._describe_method(
                    method, [substitute_variables(t, names) for t in terms]
                )
            inner_lines = list(self.generate_lines(premise, inner_names))
            if "The slack becomes" in line and _is_proved_termwise(premise, terms[0]):
                line = f"{line[:-1]}, where every term is nonnegative."
            if line and (inner_lines or method != "order"):
                yield line
            yield from inner_lines

    def _describe_substitution(self, annotation: Annotation, names: Names) -> tuple[Names, str]:
        """Return the names of the new variables, and the sentence that introduces them."""
        target, *pairs = annotation.terms
        new_names, definitions = {}, []
        for variable, value in batched(pairs, 2, strict=True):
            shown_value = substitute_variables(value, names)
            if shown_value.op == "var" or get_root_exponent(shown_value):
                new_names[variable] = shown_value
            else:
                # Every case of one split reuses these names.
                new_names[variable] = name = make_variable(f"{variable.data}'")
                definitions.append(
                    f"{self.format_simplified(name)} = {self._format_polynomial(shown_value)}"
                )
        if not definitions:
            return new_names, ""
        shown_target = self._format_polynomial(substitute_variables(target, new_names))
        verb = "Homogenise with" if annotation.method == "homogenisation" else "Write"
        return new_names, f"{verb} {', '.join(definitions)}. The slack becomes {shown_target}."

    def _describe_method(self, method: str, terms: Sequence[Term]) -> str:
        texts = list(map(self._format_polynomial, terms[:1] if "squares" in method else terms))
        if method in _TEMPLATES:
            return _TEMPLATES[method].format(
                *texts, all=", ".join(texts), descending=" >= ".join(texts)
            )
        squares = terms[1:]
        identity = " + ".join(map(self._format_square, squares)) or "0"
        if len(identity) > MAX_IDENTITY_WIDTH:
            identity = (
                f"a sum of {len(squares)} squares, each times a product of nonnegative factors"
            )
        condition = "Given the equations, " if method == "squares_modulo" else ""
        subject = (
            texts[0]
            if condition or not texts[0].startswith("an expression")
            else texts[0].capitalize()
        )
        return f"{condition}{subject} equals {identity}."

    def _format_square(self, summand: Term) -> str:
        """Return the text of weight * factors * base^2, which is stored as a product."""
        *factors, square = summand.args
        base = square.args[0]
        parts = [(factor, "") for factor in factors] + [(base, "**2")]
        texts = [
            f"({text}){power}"
            if " " in text or (power and not text.isidentifier())
            else text + power
            for factor, power in parts
            if (text := self.format_simplified(factor)) != "1"
        ]
        return "*".join(texts) or "1"

    def _format_polynomial(self, term: Term) -> str:
        term_count = len(term.args) if term.op == "add" else 1
        text = self.format_simplified(term) if term_count <= MAX_POLYNOMIAL_TERMS else "..."
        is_short = term_count == 1 or not text.endswith("...")
        return text if is_short else f"an expression of {term_count} terms"
