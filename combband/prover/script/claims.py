"""Claims: a statement, its proof script, and the kernel's verdict on it."""

import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from inspect import getdoc

from combband.prover.derived_rules import apply_modus_ponens
from combband.prover.kernel import constructors as s
from combband.prover.kernel import rules
from combband.prover.kernel.definedness import (
    build_definedness_condition,
    build_domain_predicate,
    build_witness_condition,
)
from combband.prover.kernel.judgement import Judgement, Statement
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_head_definition, substitute_variables
from combband.prover.script.justifications import Lemma
from combband.prover.script.proof import Proof, StepFailed, prove_step
from combband.prover.search import Effort
from combband.prover.syntax.eta_expansion import expand_to_lambda
from combband.prover.syntax.from_sympy import (
    Expr,
    Name,
    to_term,
    translate_assumptions,
)
from combband.prover.syntax.latex_printer import format_statement_latex
from combband.prover.tactics.instantiation import Schema, sort_by_key, split_into_schemas
from combband.prover.tactics.proof_context import ProofContext

type Script = Callable[[Proof], None]

# Lemmas declared with `about=`. A claim uses only earlier ones, so no proof is circular.
_AUTOMATIC_LEMMAS: list[Claim] = []
_CLAIMS_BY_THEOREM: dict[Theorem, Claim] = {}


def _locate_caller() -> tuple[str, int]:
    """Return the file and line of the innermost frame outside this module."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__") == __name__:
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


@dataclass(frozen=True, eq=False)
class Claim:
    """A statement with its proof, source or counterexample. It is checked on first use.

    Create one with `claim`, `cited` or `refuted`. A claim is a justification for `by=`; call it
    with keyword arguments to instantiate its variables.

    Parameters
    ----------
    id
        A unique name of letters, digits, underscores, dots and dashes.
    statement
        The hypotheses and the conclusion.
    script
        The function that writes the proof.
    source
        The reference for a cited claim.
    witness
        The counterexample of a refuted claim, by variable.
    repair
        The corrected version of a refuted claim.
    about
        The opaque definition whose occurrences trigger this claim as an automatic lemma.
    automatic_lemmas
        The claims with `about` that the proof may use; by default all declared so far.
    location
        The file and line of the declaration; by default those of the caller.

    Raises
    ------
    ValueError
        If `id` contains another character, or starts with a dot or a dash.
    """

    id: str
    statement: Statement
    script: Script | None = None
    source: str | None = None
    witness: Mapping[Term, Term] | None = None
    repair: Claim | None = None
    about: Term | None = None
    automatic_lemmas: tuple[Claim, ...] = field(
        default_factory=lambda: tuple(_AUTOMATIC_LEMMAS), repr=False
    )
    location: tuple[str, int] = field(default_factory=_locate_caller, repr=False)

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.id):  # it becomes the name of a certificate's file
            raise ValueError(
                f"id must contain only letters, digits, underscores, dots and dashes, and "
                f"must not start with a dot or a dash; got {self.id!r}."
            )

    @property
    def expected_status(self) -> str:
        """The status that the declaration expects: "proved", "cited" or "refuted"."""
        return "cited" if self.source else "proved" if self.witness is None else "refuted"

    @property
    def summary(self) -> str:
        """The docstring of the proof, or else the source, or else an empty string."""
        return (self.script and getdoc(self.script)) or self.source or ""

    def _repr_latex_(self) -> str:
        """Return the statement and its checked status, for Jupyter."""
        try:
            status = "cited" if self.source else self.judgement.status
            if status == "proved" and self.judgement.unbundled_assumptions:
                status = "proved from unbundled assumptions"
        except StepFailed:
            status = "unknown"
        return rf"$\textbf{{{status}:}} \quad {format_statement_latex(self.statement)}$"

    # ---- Use as a justification ----

    def __call__(self, **values: Expr) -> Lemma:
        return Lemma(lambda: self.theorem, values)

    def extend_context(self, context: ProofContext, goal: Term) -> ProofContext:
        """Return `context` with this claim as a justification.

        Parameters
        ----------
        context
            The context of the step.
        goal
            The formula that the step must prove.

        Returns
        -------
        ProofContext
            The extended context.
        """
        return self().extend_context(context, goal)

    @cached_property
    def triggers(self) -> tuple[Term, ...]:
        """The definitions whose occurrences trigger this claim as an automatic lemma."""
        head = self.about and get_head_definition(self.about)
        return (head, build_domain_predicate(head)) if head else ()

    def get_schemas(self) -> tuple[Schema, ...]:
        """Return the schemas of the theorem, quantified over the arguments of `about`.

        Returns
        -------
        tuple of Schema
            The schemas that later proofs instantiate automatically.
        """
        return self._schemas

    @cached_property
    def _schemas(self) -> tuple[Schema, ...]:
        arguments = self.about.args[1:] if self.about and self.about.op == "apply" else ()
        variables = sort_by_key(frozenset().union(*(argument.free for argument in arguments)))
        return tuple(split_into_schemas(self.theorem, tuple(variables), self.statement.hypotheses))

    # ---- Checking ----

    def _run_proof(self, hypotheses: Sequence[Term], goal: Term) -> tuple[Theorem, ProofContext]:
        proof = Proof(
            ProofContext(automatic_lemmas=self.automatic_lemmas)
            .add_hypotheses(*hypotheses)
            .add_variables(goal),
            goal,
        )
        if self.script:
            self.script(proof)
        return prove_step(proof.context, goal), proof.context

    @cached_property
    def _outcome(self) -> tuple[Theorem, ProofContext] | StepFailed:
        hypotheses, conclusion = self.statement.hypotheses, self.statement.conclusion
        if self.source:
            fact = rules.cite(self.source, self.statement.formula)
            context = ProofContext(automatic_lemmas=self.automatic_lemmas).add_hypotheses(
                *hypotheses
            )
            return apply_modus_ponens(fact, *map(rules.assume, hypotheses)), context
        try:
            if self.witness is None:
                return self._run_proof(hypotheses, conclusion)
            return self._run_proof(
                (),
                substitute_variables(
                    s.conjunction(*hypotheses, s.negation(conclusion)), self.witness
                ),
            )
        except StepFailed as failure:  # cached, so that dependent claims fail immediately
            failure.claim = failure.claim or self.id
            return failure

    @property
    def theorem(self) -> Theorem:
        """The conclusion under the hypotheses; if refuted, its negation at the witness."""
        if isinstance(self._outcome, StepFailed):
            raise self._outcome
        _CLAIMS_BY_THEOREM.setdefault(self._outcome[0], self)
        return self._outcome[0]

    @cached_property
    def judgement(self) -> Judgement:
        """The kernel's verdict, which also requires every term to be defined.

        Raises
        ------
        StepFailed
            If a step, or the definedness of a term, is not proved.
        """
        theorem, hypotheses = self.theorem, self.statement.hypotheses
        context = self._outcome[1]  # type: ignore[index]
        if self.witness is not None:
            formula = substitute_variables(self.statement.formula, self.witness)
            *given, last = (
                (rules.conjunct(theorem, k) for k in range(len(hypotheses) + 1))
                if hypotheses
                else [theorem]
            )
            contradiction = rules.convert(
                last,
                s.implies(substitute_variables(self.statement.conclusion, self.witness), s.FALSE),
            )
            negation = rules.discharge(
                formula,
                apply_modus_ponens(
                    contradiction, apply_modus_ponens(rules.assume(formula), *given)
                ),
            )
            definedness = prove_step(
                context, build_witness_condition(self.statement.formula, self.witness)
            )
            return Judgement(self.statement, rules.conjoin([definedness, negation]), self.witness)
        definedness = prove_step(context, build_definedness_condition(self.statement.conclusion))
        for k, p in reversed(list(enumerate(hypotheses))):
            theorem = rules.discharge(p, theorem)
            hypothesis_definedness = _prove_hypothesis_defined(
                hypotheses[:k], p, self.automatic_lemmas
            )
            definedness = rules.conjoin([hypothesis_definedness, rules.discharge(p, definedness)])
        return Judgement(self.statement, rules.conjoin([definedness, theorem]))

    def is_vacuous(self) -> bool:
        """Return whether a contradiction can be proved from the hypotheses.

        Returns
        -------
        bool
            False does not imply that the hypotheses are satisfiable.
        """
        context = ProofContext(automatic_lemmas=self.automatic_lemmas).add_hypotheses(
            *self.statement.hypotheses
        )
        return replace(context, effort=Effort.FULL).prove_goal(s.FALSE) is not None

    @cached_property
    def dependencies(self) -> list[Claim]:
        """The claims that the checked proof uses directly."""
        found: dict[Claim, None] = {}
        seen, pending = set(), [self.theorem if self.source else self.judgement.proof]
        while pending:
            item = pending.pop()
            if isinstance(item, tuple):
                pending += item
            elif isinstance(item, Theorem) and item not in seen:
                seen.add(item)
                if (owner := _CLAIMS_BY_THEOREM.get(item, self)) is self:
                    pending += item.inputs
                else:
                    found[owner] = None
        return list(found)


_DEFINEDNESS_PROOFS: dict[Term, list[Theorem]] = {}


def _prove_hypothesis_defined(
    earlier_hypotheses: tuple[Term, ...], p: Term, automatic_lemmas: tuple[Claim, ...]
) -> Theorem:
    """Prove that the hypothesis `p` is defined; cached, since claims share most hypotheses."""
    cached_proofs = _DEFINEDNESS_PROOFS.setdefault(p, [])
    for theorem in cached_proofs:
        if theorem.hypotheses <= set(earlier_hypotheses):
            return theorem
    cached_proofs.append(
        prove_step(
            ProofContext(automatic_lemmas=automatic_lemmas).add_hypotheses(*earlier_hypotheses),
            build_definedness_condition(p),
        )
    )
    return cached_proofs[-1]


def declared_in(*namespaces: Mapping[str, object]) -> dict[str, Claim]:
    """Collect the claims that scripts declare or import.

    Parameters
    ----------
    *namespaces
        The global variables of each script, such as `vars(module)`.

    Returns
    -------
    dict[str, Claim]
        The claims by id, in order of appearance.

    Raises
    ------
    ValueError
        If two different claims have the same id.
    """
    found: dict[str, Claim] = {}
    for value in (value for namespace in namespaces for value in namespace.values()):
        if isinstance(value, Claim) and found.setdefault(value.id, value) is not value:
            raise ValueError(f"Two claims have the id {value.id!r}.")
    return found


def _build_statement(conclusion: Expr, given: Sequence[Expr]) -> Statement:
    explicit = Statement(tuple(map(to_term, given)), to_term(conclusion))
    symbols = {symbol for e in (*given, conclusion) for symbol in getattr(e, "free_symbols", ())}
    sympy_symbols = sorted((symbol for symbol in symbols if not isinstance(symbol, Name)), key=str)
    free = explicit.formula.free
    assumed = (
        p
        for symbol in sympy_symbols
        if to_term(symbol) in free
        for p in translate_assumptions(symbol)
    )
    return Statement(tuple(dict.fromkeys((*assumed, *explicit.hypotheses))), explicit.conclusion)


def claim(
    id: str, conclusion: Expr, given: Sequence[Expr] = (), about: Expr = None
) -> Callable[[Script], Claim]:
    """Declare a claim, with the decorated function as its proof.

    Parameters
    ----------
    id
        A unique name of letters, digits, underscores, dots and dashes.
    conclusion
        The formula to prove.
    given
        The hypotheses. The assumptions of sympy symbols, such as `positive=True`, are added.
    about
        An application f(x) of an opaque definition. Later proofs then use this claim
        automatically wherever f occurs.

    Returns
    -------
    Callable[[Script], Claim]
        A decorator for a function of one `Proof`. The proof runs on first use of the claim.

    Raises
    ------
    TypeError
        On decoration, if a formula contains a float, a string or an unsupported function.
    ValueError
        On decoration, if `id` or a symbol's assumptions are invalid.
    """

    def declare_claim(script: Script) -> Claim:
        subject = None if about is None else to_term(about)
        new_claim = Claim(id, _build_statement(conclusion, given), script, about=subject)
        if subject:
            _AUTOMATIC_LEMMAS.append(new_claim)
        return new_claim

    return declare_claim


def cited(id: str, conclusion: Expr, given: Sequence[Expr] = (), *, source: str) -> Claim:
    """Declare a fact that is assumed without proof. Every claim that depends on it lists it.

    Parameters
    ----------
    id
        A unique name of letters, digits, underscores, dots and dashes.
    conclusion
        The assumed formula.
    given
        The hypotheses, which each use of the fact must prove.
    source
        The reference that reports and certificates show.

    Returns
    -------
    Claim
        A claim with the status "cited".

    Raises
    ------
    TypeError
        If a formula contains a float, a string or an unsupported function.
    ValueError
        If `id` or a symbol's assumptions are invalid.
    """
    return Claim(id, _build_statement(conclusion, given), source=source)


def refuted(
    id: str,
    conclusion: Expr,
    given: Sequence[Expr] = (),
    *,
    witness: Mapping[Expr, Expr],
    repair: Claim | None = None,
) -> Callable[[Script], Claim]:
    """Declare a false claim, with the decorated function as the proof that it fails at `witness`.

    Parameters
    ----------
    id
        A unique name of letters, digits, underscores, dots and dashes.
    conclusion
        The false formula.
    given
        The hypotheses, which must hold at `witness`.
    witness
        A value for every free variable.
    repair
        A corrected claim, which reports show beside this one.

    Returns
    -------
    Callable[[Script], Claim]
        A decorator for a function of one `Proof`.

    Raises
    ------
    TypeError
        If a formula contains a float, a string or an unsupported function.
    ValueError
        If a symbol's assumptions are invalid or, on decoration, if `id` is.
    """
    values = {to_term(v): expand_to_lambda(to_term(value)) for v, value in witness.items()}
    statement = _build_statement(conclusion, given)
    return lambda script: Claim(id, statement, script, witness=values, repair=repair)
