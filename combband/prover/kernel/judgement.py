"""Statements, and the proof obligations of the statuses proved, refuted, undefined and vacuous."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType

from combband.prover.kernel import constructors as s
from combband.prover.kernel.budget import KernelError
from combband.prover.kernel.bundled_facts import is_bundled
from combband.prover.kernel.definedness import build_definedness_condition, build_witness_condition
from combband.prover.kernel.normal_form import has_same_normal_form
from combband.prover.kernel.printing import Printer, format_sort, format_term
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import INT, REAL, Term, is_locally_closed, substitute_variables


@dataclass(frozen=True)
class Statement:
    """Hypotheses and a conclusion, claimed for all values of their free variables."""

    hypotheses: tuple[Term, ...]
    conclusion: Term

    @property
    def formula(self) -> Term:
        """The implication from the hypotheses to the conclusion."""
        return s.implies(*self.hypotheses, self.conclusion)

    def create_printer(self) -> Printer:
        """Return a printer that names the variables and definitions of this statement."""
        return Printer([self.conclusion, *self.hypotheses])

    def format_parts(self, printer: Printer | None = None) -> tuple[str, list[str], list[str]]:
        """Return the conclusion, the sorts and hypotheses, and the definitions, all as text."""
        printer = printer or self.create_printer()
        sorts = [
            printer.names[v] + (" is an integer" if v.sort == INT else f": {format_sort(v.sort)}")
            for v in printer.variables
            if v.sort != REAL
        ]
        return (
            printer.format_term(self.conclusion),
            [*sorts, *map(printer.format_term, self.hypotheses)],
            [printer.format_definition(d) for d in printer.definitions],
        )


def build_proof_obligation(
    statement: Statement, witness: Mapping[Term, Term] | None = None, ill_posed: bool = False
) -> Term:
    """Return the formula that a proof must establish for a judgement on `statement`.

    Proved (no `witness`): the statement is defined and true. Refuted: it is defined and false at
    `witness`. Vacuous (`ill_posed`, no `witness`): its hypotheses are defined and never all hold.
    Undefined (`ill_posed`): it is undefined at `witness`.
    """
    formula = statement.formula
    if not is_locally_closed(formula):
        raise KernelError("A term contains a loose bound variable.")
    if witness is None:
        formula = s.implies(*statement.hypotheses, s.FALSE) if ill_posed else formula
        return s.conjunction(build_definedness_condition(formula), formula)
    if set(witness) != formula.free or any(value.free for value in witness.values()):
        raise KernelError("witness must map exactly the claim's variables to closed terms.")
    instance = substitute_variables(formula, witness)
    if ill_posed:  # the undefined term must be in the claim, not in the witness
        return s.conjunction(
            *map(build_definedness_condition, witness.values()),
            s.negation(build_definedness_condition(instance, exact=True)),
        )
    return s.conjunction(build_witness_condition(formula, witness), s.negation(instance))


@dataclass(frozen=True)
class Judgement:
    """A statement with a kernel-checked proof of its status. `replay` returns one.

    Parameters
    ----------
    claim
        The hypotheses and the conclusion, as terms.
    proof
        A theorem with no hypotheses, whose conclusion is the proof obligation of the status.
    witness
        A closed term for each variable if the claim is refuted or undefined, and otherwise None.
    ill_posed
        Whether the claim is undefined or vacuous.

    Raises
    ------
    KernelError
        If `proof` does not establish the obligation, or cites a fact for any status but "proved".
    """

    claim: Statement
    proof: Theorem
    witness: Mapping[Term, Term] | None = field(default=None, hash=False)
    ill_posed: bool = False

    def __post_init__(self) -> None:
        if type(self.proof) is not Theorem:
            raise KernelError("Only a theorem of the kernel is a proof.")
        if self.witness is not None:  # a copy, which the caller cannot change after the check
            object.__setattr__(self, "witness", MappingProxyType(dict(self.witness)))
        for hypothesis in self.proof.hypotheses:
            raise KernelError(
                f"The proof has the undischarged hypothesis {format_term(hypothesis)}."
            )
        if self.status != "proved" and self.proof.assumes:
            raise KernelError(f"The status {self.status} must not depend on cited facts.")
        if not has_same_normal_form(
            self.proof.conclusion, build_proof_obligation(self.claim, self.witness, self.ill_posed)
        ):
            raise KernelError("The proof does not prove the claim that is stated.")

    @property
    def status(self) -> str:
        """One of "proved", "refuted", "undefined" and "vacuous"."""
        if self.ill_posed:
            return "vacuous" if self.witness is None else "undefined"
        return "proved" if self.witness is None else "refuted"

    @property
    def statement(self) -> str:
        """The conclusion, as text."""
        return self.claim.format_parts()[0]

    @property
    def hypotheses(self) -> list[str]:
        """The sorts of the variables that are not real, and then the hypotheses, as text."""
        return self.claim.format_parts()[1]

    @property
    def definitions(self) -> list[str]:
        """Each definition that the claim uses, as `name(parameters) := body`."""
        return self.claim.format_parts()[2]

    @property
    def assumes(self) -> list[str]:
        """Each cited fact: its source, then the formula that was trusted, definitions included."""
        return sorted(format_fact(*fact) for fact in self.proof.assumes)

    @property
    def unbundled_assumptions(self) -> list[str]:
        """The entries of `assumes` that no release has bundled. Any of them may be false."""
        return sorted(format_fact(*fact) for fact in self.proof.assumes if not is_bundled(fact[1]))

    @property
    def counterexample(self) -> dict[str, str] | None:
        """The witness as text, by variable name; None unless the status is refuted or undefined."""
        return self.format_witness(self.claim.create_printer())

    def format_witness(self, printer: Printer) -> dict[str, str] | None:
        """Return the witness as text, inlining any definition that the claim does not list."""
        if self.witness is None:
            return None
        return {printer.names[v]: printer.format_term(self.witness[v]) for v in printer.variables}


def format_fact(source: str, formula: Term, printer_type: type[Printer] = Printer) -> str:
    """Return a cited fact on one line: its source, its formula, and its sorts and definitions."""
    printer = printer_type([formula])
    text, sorts, definitions = Statement((), formula).format_parts(printer)
    # Without the quantifier, a cited `0 < x` would look like a hypothesis on the claim's x.
    if printer.variables:
        text = f"for all {', '.join(printer.names[v] for v in printer.variables)}: {text}"
    where_clause = f", where {'; '.join(sorts + definitions)}" if sorts or definitions else ""
    source_text = " ".join(source.split())  # quoted if it could be mistaken for the formula
    is_unambiguous = (
        source_text.isprintable() and not set(source_text) & set(':"') and source_text[:1] != "'"
    )
    return f"{source_text if is_unambiguous else repr(source_text)}: {text}{where_clause}"
