"""The justifications that `by=` accepts, besides claims."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from combband.prover.derived_rules import instantiate_by_name
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.judgement import Statement
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_head_definition, is_subsort, make_lambda
from combband.prover.script.proof import StepFailed
from combband.prover.search import Effort
from combband.prover.syntax.eta_expansion import expand_to_lambda
from combband.prover.syntax.from_sympy import Expr, to_term
from combband.prover.tactics import integrals
from combband.prover.tactics.instantiation import collect_atoms, sort_by_key, split_into_schemas
from combband.prover.tactics.proof_context import ProofContext


@dataclass(frozen=True)
class Lemma:
    """A partly instantiated theorem. Its variables not in scope are matched to the goal."""

    theorem: Callable[[], Theorem]
    values: dict[str, Expr] = field(default_factory=dict)

    def __call__(self, **values: Expr) -> Lemma:
        return Lemma(self.theorem, {**self.values, **values})

    def extend_context(self, context: ProofContext, goal: Term) -> ProofContext:
        """Return `context` with the schemas of the instantiated theorem as justifications."""
        values = {name: expand_to_lambda(to_term(value)) for name, value in self.values.items()}
        theorem = instantiate_by_name(self.theorem(), **values)
        guards = tuple(sort_by_key(theorem.hypotheses))
        free = theorem.conclusion.free.union(*(guard.free for guard in guards))
        schemas = split_into_schemas(theorem, tuple(sort_by_key(free - context.variables)), guards)
        return replace(context, justifications=context.justifications + tuple(schemas))


@dataclass(frozen=True)
class ContextTransform:
    """A justification that transforms the step's context directly."""

    extend_context: Callable[[ProofContext, Term], ProofContext]


def axiom(name: str) -> Lemma:
    """Justify a step by one of the kernel's axioms.

    Parameters
    ----------
    name
        The name of the axiom. It is looked up when the step is proved.

    Returns
    -------
    Lemma
        A justification. Call it with keyword arguments to instantiate the axiom's variables.
    """
    return Lemma(lambda: rules.axiom(name))


def specialised(*values: Expr) -> ContextTransform:
    """Justify a step by instances of the universally quantified hypotheses and earlier steps.

    Parameters
    ----------
    *values
        Values for the leading quantifiers, in order. Facts with other sorts are skipped.

    Returns
    -------
    ContextTransform
        A justification for `by=`.
    """
    terms = [expand_to_lambda(to_term(value)) for value in values]

    def specialise_theorem(theorem: Theorem, terms: list[Term]) -> Theorem | None:
        p = theorem.conclusion
        if not terms:
            return theorem
        if (
            p.op == "implies"
        ):  # the range of the last variable, which is discharged again as a guard
            rest = specialise_theorem(rules.modus_ponens(theorem, rules.assume(p.args[0])), terms)
            return rest and rules.discharge(p.args[0], rest)
        if p.op != "forall" or not is_subsort(terms[0].sort, p.args[0].sort[0]):
            return None
        return specialise_theorem(rules.specialise(theorem, terms[0]), terms[1:])

    def extend_context(context: ProofContext, goal: Term) -> ProofContext:
        found = filter(None, (specialise_theorem(step, terms) for step in context.proved_steps))
        return replace(
            context,
            justifications=context.justifications
            + tuple(p for t in found for p in split_into_schemas(t)),
        )

    return ContextTransform(extend_context)


def unfold(*definitions: Expr) -> ContextTransform:
    """Justify a step by the bodies of opaque definitions.

    Parameters
    ----------
    *definitions
        Definitions returned by `define`.

    Returns
    -------
    ContextTransform
        A justification for `by=`.
    """
    heads = frozenset(filter(None, (get_head_definition(to_term(d)) for d in definitions)))
    return ContextTransform(
        lambda context, _: replace(
            context, unfoldable_definitions=context.unfoldable_definitions | heads
        )
    )


def dominated(v: Expr, bound: Expr) -> ContextTransform:
    """Justify integrability by an integrable upper bound on the integrands' absolute values.

    Parameters
    ----------
    v
        The variable of integration.
    bound
        The dominating function, as an expression in `v`.

    Returns
    -------
    ContextTransform
        A justification for `by=`.
    """
    g = make_lambda(to_term(v), to_term(bound))
    return ContextTransform(
        lambda context, _: replace(context, dominators=(*context.dominators, g))
    )


def integrand(v: Expr, *parts: Expr) -> ContextTransform:
    """Justify a step by splitting its first integral into a sum of integrals.

    Parameters
    ----------
    v
        The variable of integration.
    *parts
        Expressions in `v` with known integrals, whose sum equals the integrand on its region.

    Returns
    -------
    ContextTransform
        A justification for `by=`. A step that has no integral raises ValueError.
    """
    g = make_lambda(to_term(v), s.add(*map(to_term, parts)))

    def extend_context(context: ProofContext, goal: Term) -> ProofContext:
        full_effort_context = replace(context, effort=Effort.FULL)
        return context.add_theorems(
            *integrals.prove_integrals_equal(full_effort_context, _find_first_integral(goal), g)
        )

    return ContextTransform(extend_context)


def antiderivative(v: Expr, primitive: Expr) -> ContextTransform:
    """Justify the value of a step's first integral by the fundamental theorem of calculus.

    Parameters
    ----------
    v
        The variable of integration.
    primitive
        An antiderivative of the integrand, as an expression in `v`. The kernel checks it.

    Returns
    -------
    ContextTransform
        A justification for `by=`. A step that has no integral raises ValueError.
    """
    f = make_lambda(to_term(v), to_term(primitive))

    def extend_context(context: ProofContext, goal: Term) -> ProofContext:
        integral, full_effort_context = (
            _find_first_integral(goal),
            replace(context, effort=Effort.FULL),
        )
        if integral.op != "integral_interval":
            raise StepFailed(
                Statement(context.hypotheses, goal),
                ", since antiderivative() requires an integral with two finite limits"
                + '; for an infinite upper limit, use axiom("ray_limit")'
                * (integral.op == "integral_ray"),
            )
        value = full_effort_context.discharge_premises(rules.antiderivative(f, *integral.args[:2]))
        if value is None:
            return context
        derivative = value.conclusion.args[0].args[-1]
        return context.add_theorems(
            value, *integrals.prove_integrals_equal(full_effort_context, integral, derivative)
        )

    return ContextTransform(extend_context)


def _find_first_integral(goal: Term) -> Term:
    if goal.op == "and":
        return _find_first_integral(goal.args[0])
    if goal.op.startswith("integrable"):
        return integrals.build_integral(goal, goal.args[-1])
    for atom in sort_by_key(collect_atoms(goal.args[0])) + sort_by_key(collect_atoms(goal)):
        if atom.op.startswith("integral_"):
            return atom
    raise ValueError("antiderivative() and integrand() require a step that contains an integral.")
