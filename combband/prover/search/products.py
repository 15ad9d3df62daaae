"""Comparison of products of high powers, by linear arithmetic on the logarithms of their bases.

The products are read from the terms as written, so that no power of a sum is multiplied out.
"""

from collections.abc import Iterator, Sequence
from itertools import permutations

from combband.prover.derived_rules import (
    apply_modus_ponens,
    convert_conclusion,
    instantiate_by_name,
)
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import compute_slack_polynomial, to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    Term,
    get_literal_integer,
    get_literal_value,
    make_lambda,
    make_number,
    make_term,
    make_variable,
    substitute_variables,
)
from combband.prover.search import exact_simplex, lemmas
from combband.prover.search.annotations import annotate_fact
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import Fact, multiply_facts
from combband.prover.search.ground_terms import bound_ground_monomial
from combband.prover.search.polynomial_utils import sum_exponents
from combband.prover.search.propositional import SignProver, apply_lemma
from combband.prover.search.sign_inference import prove_directly
from combband.prover.search.subgoal_filter import sample_context

MIN_EXPONENT = 5  # lower powers are left to the polynomial methods
MAX_COMPARED_BASES = 10
MAX_FACTORED_BITS = 48


class _Template:
    """A comparison of two products, with a placeholder for each base and each prime factor."""

    def __init__(self, comparison: Term) -> None:
        self.placeholders: dict[Term, Term] = {}  # by base
        self.max_exponent = 0
        self.formula = make_term(comparison.op, *map(self._abstract_bases, comparison.args))

    def _abstract_bases(self, term: Term) -> Term:
        if term.op == "mul":
            return s.mul(*map(self._abstract_bases, term.args))
        if term.op == "pow" and (n := get_literal_integer(term.args[1])) is not None:
            self.max_exponent = max(self.max_exponent, abs(n))
            return s.power(self._abstract_bases(term.args[0]), term.args[1])
        value = get_literal_value(term)
        if value is not None and value > 0 and value.height_bits() <= MAX_FACTORED_BITS:
            powers = [*value.p.factor(), *((p, -k) for p, k in value.q.factor())]
            return s.mul(
                *(s.power(self._get_placeholder(make_number(p)), make_number(k)) for p, k in powers)
            )
        return self._get_placeholder(term)

    def _get_placeholder(self, base: Term) -> Term:
        return self.placeholders.setdefault(base, make_variable(f"$base{len(self.placeholders)}"))

    def build_instance(self, exponential: bool) -> Term:
        """Return the comparison, with each base b as exp(log(b)) if `exponential`."""
        values = {v: s.exp(s.log(b)) if exponential else b for b, v in self.placeholders.items()}
        return substitute_variables(self.formula, values)

    def list_logarithms(self) -> list[Polynomial]:
        """Return the logarithms of the two sides."""
        sides = map(to_polynomial, self.build_instance(True).args)
        return [sum_exponents(*side.coefficients) for side in sides]

    def rewrite_bases(
        self, theorem: Theorem, signs: dict[Term, Fact], exponential: bool
    ) -> Theorem:
        """Derive `build_instance(exponential)` from the other instance, one base at a time."""
        values = {v: b if exponential else s.exp(s.log(b)) for b, v in self.placeholders.items()}
        for base, v in self.placeholders.items():
            old, new = values.pop(v), s.exp(s.log(base)) if exponential else base
            axiom = instantiate_by_name(lemmas.get_axiom("exp_log"), x=base)
            equation = convert_conclusion(
                apply_modus_ponens(axiom, signs[base].theorem), s.eq(old, new)
            )
            predicate = make_lambda(v, substitute_variables(self.formula, values))
            theorem, values[v] = rules.rewrite(equation, predicate, theorem), new
        return theorem


def prove_product_comparison(
    context: ArithmeticContext, goal: Term, hypotheses: Sequence[Theorem], prover: SignProver
) -> Theorem | None:
    """Prove an inequality between products of powers of positive bases, or return None.

    It must follow by multiplying powers of `hypotheses` and of comparisons between single bases.
    `prover` finds those comparisons, and the signs of the bases.
    """
    if goal.op not in ("le", "lt") or (template := _Template(goal)).max_exponent < MIN_EXPONENT:
        return None
    signs: dict[Term, Fact] = {}

    def prove_bases_positive(candidate: _Template, prove_sign: SignProver) -> bool:
        for base in candidate.placeholders:
            p = to_polynomial(base)
            if base not in signs:
                if not (
                    sample_context(context).is_plausible(p, "lt")
                    and (sign := prove_sign(context, p, "lt"))
                ):
                    return False
                signs[base] = sign
        return True

    if not prove_bases_positive(template, prover):
        return None
    facts = []
    for hypothesis in hypotheses:
        if hypothesis.conclusion.op in ("le", "lt"):
            premise = _Template(hypothesis.conclusion)
            if prove_bases_positive(premise, prove_directly):
                facts.append(_take_logarithms(premise, hypothesis, signs))
    facts += _generate_base_comparisons(context, signs, prover)
    left, right = template.list_logarithms()
    if (order := exact_simplex.prove_linear_consequence(right - left, goal.op, facts)) is None:
        return None
    order = annotate_fact(order, "products", lambda: [s.ONE])
    image = apply_lemma(lemmas.prove_exp_monotone(goal.op), order, x=left, y=right)
    return convert_conclusion(template.rewrite_bases(image.theorem, signs, False), goal)


def _take_logarithms(template: _Template, hypothesis: Theorem, signs: dict[Term, Fact]) -> Fact:
    (left, right), op = template.list_logarithms(), template.formula.op
    image = Fact(
        compute_slack_polynomial(template.build_instance(True)),
        op,
        lambda: template.rewrite_bases(hypothesis, signs, True),
    )
    return apply_lemma(lemmas.prove_exp_reflects_order(op), image, x=left, y=right)


def _generate_base_comparisons(
    context: ArithmeticContext, signs: dict[Term, Fact], prover: SignProver
) -> Iterator[Fact]:
    """Yield bounds on the logarithms of constants, and the order of the others among them and 1."""
    for base in signs:
        if not base.free:
            for monomial in to_polynomial(s.log(base)).coefficients:
                yield from bound_ground_monomial(monomial)
    bases = [multiply_facts([]), *(sign for base, sign in signs.items() if base.free)]
    for smaller, greater in permutations(bases[: MAX_COMPARED_BASES + 1], 2):
        difference = greater.p - smaller.p
        if sample_context(context).is_plausible(difference) and (
            weak := prover(context, difference, "le")
        ):
            order = weak if weak.op == "lt" else prover(context, difference, "lt") or weak
            yield apply_lemma(
                lemmas.prove_log_monotone(order.op), smaller, order, x=smaller.p, y=greater.p
            )
