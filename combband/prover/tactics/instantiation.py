"""Universally quantified facts, and the pattern matching that selects their instances."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache

from combband.prover.derived_rules import instantiate_theorem, split_conjuncts
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.normal_form import (
    compute_slack_polynomial,
    normalise_term,
    to_polynomial,
)
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import (
    PROP,
    RELATIONS,
    Term,
    get_head_definition,
    is_locally_closed,
    is_subsort,
    make_variable,
)
from combband.prover.syntax.eta_expansion import expand_to_lambda

MAX_INSTANCES = 64

type Binding = dict[Term, Term]
type Occurrence = tuple[object, tuple[Term, ...]]  # a head symbol and its arguments


def sort_by_key(terms: Iterable[Term]) -> list[Term]:
    """Return `terms` in a deterministic order."""
    return sorted(terms, key=lambda term: term.key)


@lru_cache(maxsize=1 << 14)
def is_scalar(p: Term) -> bool:
    """Return whether `p` is a propositional combination of comparisons."""
    return p.op in RELATIONS or (p.op in ("and", "implies") and all(map(is_scalar, p.args)))


@lru_cache(maxsize=1 << 14)
def collect_atoms(term: Term) -> frozenset[Term]:
    """Return the non-variable atoms of `term` that occur outside all binders."""
    if term.sort == PROP and term.op not in RELATIONS:
        return frozenset().union(*map(collect_atoms, term.args)) if is_scalar(term) else frozenset()
    if isinstance(term.sort, tuple):
        return frozenset()
    atoms = (
        compute_slack_polynomial(term) if term.sort == PROP else to_polynomial(term)
    ).list_atoms()
    inner = (collect_atoms(arg) for atom in atoms if atom.op != "named" for arg in atom.args)
    return frozenset(atom for atom in atoms if atom.op != "var").union(*inner)


@lru_cache(maxsize=1 << 14)
def collect_occurrences(formula: Term) -> tuple[Occurrence, ...]:
    """Return each application in `formula`, under binders too, and each variable with its sort."""
    found: dict[Occurrence, None] = {}
    seen = set()
    pending = [formula if formula.op == "apply" else normalise_term(formula)]
    while pending:
        if (term := pending.pop()) in seen or term.op == "named":
            continue
        seen.add(term)
        if term.op == "apply":
            head = get_head_definition(term)
            found[head.data if head else term.args[0], term.args[1:]] = None
        elif term.op in ("sum", "product", "maximum") or term.op.startswith("integra"):
            found[term.op, term.args[:-1]] = None
        elif term.op == "pow":
            found[term.op, term.args] = None
        elif term.op == "var" and is_locally_closed(term):
            found[term.sort, (term,)] = None
        pending += term.args
    return tuple(found)


@dataclass(frozen=True)
class Schema:
    """A theorem whose `variables` may be given any values that satisfy its `guards`."""

    theorem: Theorem
    variables: tuple[Term, ...]
    guards: tuple[Term, ...]

    @cached_property
    def _patterns(self) -> dict[object, list[list[tuple[int, Term, Term]]]]:
        """The patterns by head symbol; each is a list of (argument index, variable, offset)."""
        variables_by_term = {expand_to_lambda(v): v for v in self.variables}
        patterns: dict[object, list[list[tuple[int, Term, Term]]]] = {}
        for head, args in collect_occurrences(self.theorem.conclusion):
            if head == args[0].sort:
                continue
            pattern = []
            for index, arg in enumerate(args):
                if arg in variables_by_term:
                    pattern.append((index, variables_by_term[arg], s.ZERO))
                elif arg.op == "add" and len(arg.args) == 2 and arg.args[0].op == "number":
                    pattern += [
                        (index, v, arg.args[0]) for v in arg.args[1:] if v in variables_by_term
                    ]
            if pattern:
                patterns.setdefault(head, []).append(pattern)
        matched_variables = {
            v
            for head_patterns in patterns.values()
            for pattern in head_patterns
            for _, v, _ in pattern
        }
        for v in self.variables:  # a variable in no pattern matches every variable of its sort
            if v not in matched_variables:
                patterns.setdefault(v.sort, []).append([(0, v, s.ZERO)])
        return patterns

    def find_bindings(self, targets: Iterable[Occurrence]) -> list[Binding]:
        """Return the bindings that match `targets`. An unmatched variable is left unbound."""
        matches: dict[int, list[Binding]] = {}
        for head, args in targets:
            for pattern in self._patterns.get(head, ()):
                binding = {
                    v: args[k] if offset is s.ZERO else normalise_term(s.sub(args[k], offset))
                    for k, v, offset in pattern
                    if k < len(args) and is_locally_closed(args[k])
                    if is_subsort(args[k].sort, v.sort)
                }
                if binding and binding not in matches.setdefault(id(pattern), []):
                    matches[id(pattern)].append(binding)
        merged = _deduplicate_bindings(
            binding for pattern_bindings in matches.values() for binding in pattern_bindings
        )
        for pattern_bindings in matches.values():
            merged = _deduplicate_bindings(
                extension
                for binding in merged
                for extension in _extend_binding(binding, pattern_bindings)
            )
        max_size = max(map(len, merged), default=0)
        return [binding for binding in merged if len(binding) == max_size] or [{}]

    def instantiate(self, binding: Binding) -> Theorem:
        """Return the theorem with `binding` substituted for its variables."""
        return _instantiate_cached(
            self.theorem, tuple((v, binding.get(v, v)) for v in self.variables)
        )


def _deduplicate_bindings(bindings: Iterable[Binding]) -> list[Binding]:
    return list({frozenset(b.items()): b for b in bindings}.values())[:MAX_INSTANCES]


def _extend_binding(binding: Binding, others: list[Binding]) -> list[Binding]:
    """Merge `binding` with each consistent binding that adds to it; if none does, keep it."""
    consistent = (
        b for b in others if all(binding.get(v, value) is value for v, value in b.items())
    )
    return [binding | other for other in consistent if other.keys() - binding.keys()] or [binding]


@lru_cache(maxsize=1 << 14)
def _instantiate_cached(theorem: Theorem, values: tuple[tuple[Term, Term], ...]) -> Theorem:
    return instantiate_theorem(theorem, dict(values))


def split_into_schemas(
    theorem: Theorem, variables: tuple[Term, ...] = (), guards: tuple[Term, ...] = ()
) -> Iterator[Schema]:
    """Yield the schemas of `theorem`: one for each conjunct, with index ranges as guards."""
    for part in split_conjuncts(theorem):
        p = part.conclusion
        if p.op == "forall":
            v = make_variable(f"?{len(variables)}", p.args[0].sort[0])
            yield from split_into_schemas(rules.specialise(part, v), (*variables, v), guards)
        elif p.op == "implies" and (not is_scalar(p) or _is_range(p.args[0], variables)):
            inner = rules.modus_ponens(part, rules.assume(p.args[0]))
            yield from split_into_schemas(inner, variables, (*guards, p.args[0]))
        else:
            yield Schema(part, variables, guards)


def _is_range(p: Term, variables: tuple[Term, ...]) -> bool:
    if p.op != "and" or [part.op for part in p.args] != ["le", "le"]:
        return False
    return p.args[0].args[1] is p.args[1].args[0] and p.args[0].args[1] in variables
