"""The atoms that scalar arithmetic cannot interpret: aggregates, and entries of sequences."""

from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache

from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import is_transparent, normalise_term, to_polynomial
from combband.prover.kernel.polynomials import Polynomial
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.special_functions import SPECIAL_FUNCTIONS
from combband.prover.kernel.terms import (
    PROP,
    REAL,
    Term,
    apply_function,
    get_head_definition,
    get_literal_integer,
    make_fresh_variable,
    make_lambda,
    make_number,
    make_term,
    open_lambda,
    unfold_definition,
)
from combband.prover.search.polynomial_utils import match_linear_form

AGGREGATES = ("sum", "product", "maximum")
_STANDARD_DEFINITIONS = frozenset([*s.STANDARD_FUNCTIONS.values(), *SPECIAL_FUNCTIONS.values()])


def is_atom(term: Term) -> bool:
    """Return whether `term` is an aggregate, an integral or an uninterpreted application."""
    if term.op in ("apply", "named"):
        return term.sort != PROP and get_head_definition(term) not in _STANDARD_DEFINITIONS
    return term.op in AGGREGATES or term.op.startswith("integral_")


@lru_cache(maxsize=1 << 14)
def contains_atom(term: Term) -> bool:
    """Return whether `term` has an atom or a quantifier."""
    if term.op == "named":
        return is_atom(term)
    return is_atom(term) or term.op == "forall" or any(map(contains_atom, term.args))


def map_atoms(term: Term, replace_atom: Callable[[Term], Term], is_normal: bool = False) -> Term:
    """Apply `replace_atom` to the normal forms of the outermost atoms of a scalar term."""
    if not contains_atom(term):
        return term
    if is_atom(term):
        if is_normal:
            return replace_atom(term)
        return map_atoms(normalise_term(term), replace_atom, is_normal=True)
    return make_term(term.op, *(map_atoms(a, replace_atom, is_normal) for a in term.args))


def replace_atoms(term: Term, values: Mapping[Term, Term]) -> Term:
    """Return `term` with each outermost atom that is a key of `values` replaced."""
    return map_atoms(term, lambda atom: values.get(atom, atom))


@lru_cache(maxsize=1 << 14)
def _list_term_atoms(term: Term) -> tuple[Term, ...]:
    found: dict[Term, Term] = {}
    map_atoms(term, lambda atom: found.setdefault(atom, atom))
    return tuple(found)


def list_atoms(*terms: Term) -> list[Term]:
    """Return the distinct outermost atoms of scalar `terms`, in normal form."""
    return list(dict.fromkeys(atom for term in terms for atom in _list_term_atoms(term)))


def list_sums(*terms: Term) -> list[Term]:
    """Return the atoms of `terms` that are sums."""
    return [atom for atom in list_atoms(*terms) if atom.op == "sum"]


def generate_outer_subterms(term: Term) -> Iterator[Term]:
    """Yield the subterms of `term` as written, outermost first, without entering atoms."""
    if is_transparent(term):
        yield from generate_outer_subterms(unfold_definition(term))
        return
    yield term
    if not is_atom(term) and term.op not in ("lambda", "named"):
        for argument in term.args:
            yield from generate_outer_subterms(argument)


def replace_subterms(term: Term, replace_subterm: Callable[[Term], Term | None]) -> Term:
    """Replace the outermost subterms, under binders too, where `replace_subterm` is not None."""
    if (replacement := replace_subterm(term)) is not None:
        return replacement
    if not term.args or term.op == "named":
        return term
    if term.op == "lambda":
        v, body = open_lambda(term)
        return make_lambda(v, replace_subterms(body, replace_subterm))
    return make_term(term.op, *(replace_subterms(a, replace_subterm) for a in term.args))


def get_summand(aggregate: Term, index: Term) -> Term:
    """Return the body of a sum, product or maximum at `index`."""
    return apply_function(aggregate.args[2], index)


def replace_upper_limit(aggregate: Term, hi: Term) -> Term:
    """Return `aggregate` with the upper limit `hi`."""
    return make_term(aggregate.op, aggregate.args[0], hi, aggregate.args[2])


def shift_index(index: Term, offset: int) -> Term:
    """Return the normal form of `index` + `offset`."""
    return normalise_term(s.add(index, make_number(offset)))


def compute_offset(first: Term, second: Term) -> int | None:
    """Return `second` - `first` if that is an integer literal."""
    return get_literal_integer(normalise_term(s.sub(second, first)))


def get_slack(relation: Term) -> Term:
    """Return the right side of `relation` minus its left side, as written."""
    return s.sub(relation.args[1], relation.args[0])


def cancel_inverses(term: Term) -> Term:
    """Return the normal form of `term` with x/x cancelled. It is a guess, as x may be 0."""
    monomials = []
    for monomial, c in to_polynomial(term).items():
        powers = dict(monomial)
        for atom, _ in monomial:
            common = min(powers[atom], powers.get(s.inverse(atom), 0))
            if common > 0:
                powers[atom] -= common
                powers[s.inverse(atom)] -= common
        monomials.append((frozenset(pair for pair in powers.items() if pair[1]), c))
    return Polynomial(monomials).to_term()


def reverse_equation(equation: Theorem) -> Theorem:
    """Derive b = a from a = b."""
    return rules.linear(s.eq(*equation.conclusion.args[::-1]), [s.MINUS_ONE], [equation])


def abstract_atom(formula: Term, equation: Theorem) -> Term:
    """Return the predicate that gives `formula` at the left side of `equation`, an atom."""
    v = make_fresh_variable(REAL, [formula, equation.conclusion])
    return make_lambda(v, replace_atoms(formula, {equation.conclusion.args[0]: v}))


def match_linear_atom(term: Term, atom: Term) -> tuple[Term, Term] | None:
    """Return (a, b) such that `term` is a `atom` + b, where neither contains `atom`."""
    if (line := match_linear_form(to_polynomial(term), atom)) is None:
        return None
    slope, intercept = (part.to_term() for part in line)
    return None if atom in list_atoms(slope, intercept) else (slope, intercept)


def solve_for_atom(term: Term, atom: Term) -> Term | None:
    """Return the value of `atom` at which `term` is 0, if `term` is linear in it."""
    line = match_linear_atom(term, atom)
    return line and normalise_term(s.neg(s.mul(line[1], s.inverse(line[0]))))
