"""Piecewise atoms: an `if`, or a function such as Abs that is defined by one."""

from combband.prover.derived_rules import apply_modus_ponens
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.terms import Term, unfold_definition
from combband.prover.search.arithmetic_context import ArithmeticContext
from combband.prover.search.facts import (
    Fact,
    merge_cases,
)
from combband.prover.search.polynomial_utils import (
    is_piecewise,
)
from combband.prover.search.propositional import SignProver, prove_formula
from combband.prover.search.rewriting import Rewrite, rewrite_to_fixpoint


def get_branch_condition(atom: Term) -> Term:
    """Return the condition of the piecewise `atom`."""
    return (atom if atom.op == "if" else unfold_definition(atom)).args[0]


def resolve_branch(context: ArithmeticContext, atom: Term, prover: SignProver) -> Rewrite | None:
    """Rewrite a piecewise `atom` to one branch, if `prover` decides its condition."""
    if not is_piecewise(atom):
        return None
    conditional = atom if atom.op == "if" else unfold_definition(atom)
    for branch_index, condition in enumerate(
        (conditional.args[0], s.negation(conditional.args[0]))
    ):
        if holds := prove_formula(context, condition, prover):
            value = apply_modus_ponens(
                rules.conjunct(rules.branches(conditional), branch_index), holds
            )
            equations = [value] if atom is conditional else [value, rules.unfold(atom)]
            old, new = to_polynomial(atom), to_polynomial(conditional.args[1 + branch_index])
            return Rewrite.from_combination(
                old, new, *((-1, Fact.from_theorem(equation)) for equation in equations)
            )
    return None


def prove_by_branches(
    context: ArithmeticContext, p: Polynomial, op: str, prover: SignProver
) -> Fact | None:
    """Prove 0 op p by a case split, if its only atom is piecewise with an undecided condition."""
    atoms = p.list_atoms()
    if len(atoms) != 1 or not is_piecewise(atoms[0]) or resolve_branch(context, atoms[0], prover):
        return None

    def prove_case(condition: Term) -> Fact | None:
        case = context.assume_formula(condition)
        step = rewrite_to_fixpoint(p, lambda subterm: resolve_branch(case, subterm, prover))
        return step.apply_backward(prover(case, step.new, op)) if step else None

    condition = get_branch_condition(atoms[0])
    if_true = prove_case(condition)
    if_false = if_true and prove_case(s.negation(condition))
    return merge_cases(condition, if_true, if_false) if if_true and if_false else None
