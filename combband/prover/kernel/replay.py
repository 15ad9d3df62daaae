"""Certificate replay: every inference is repeated, and no stored result is trusted."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any, get_args, get_type_hints

from flint import fmpq

from combband.prover.kernel.budget import KernelError, LimitExceededError, use_fixed_budget
from combband.prover.kernel.judgement import Judgement, Statement, format_fact
from combband.prover.kernel.printing import Printer
from combband.prover.kernel.rules import RULES, Theorem
from combband.prover.kernel.terms import (
    MAX_BITS,
    Sort,
    Term,
    make_definition,
    make_lambda,
    make_number,
    make_term,
    make_variable,
)

FORMAT_VERSION = 1
MAX_ROWS = 2_000_000
BASE_BUDGET, BUDGET_PER_ROW = 3_000_000, 200
_RATIONAL_PATTERN = re.compile(rf"-?[0-9]{{1,{MAX_BITS}}}(/[1-9][0-9]{{0,{MAX_BITS}}})?")
SUMMARY_KEYS = ("status", "statement", "hypotheses", "definitions", "assumes", "counterexample")


def replay(certificate: dict[str, Any]) -> Judgement:
    """Check a certificate with the kernel alone, and return the judgement that it proves.

    Parameters
    ----------
    certificate
        The parsed JSON of a certificate of format 1, such as `check(...).certificate` or a file
        written by `combband verify --certificates`.

    Returns
    -------
    Judgement
        Its `status`, `statement`, `hypotheses`, `definitions`, `assumes` and `counterexample` are
        recomputed from the proof. A proof may cite any formula, so "proved" is conditional unless
        `unbundled_assumptions` is empty.

    Raises
    ------
    KernelError
        A ValueError. If `certificate` is malformed, exceeds a size or work limit, contains an
        invalid inference, or has a summary that differs from what its proof establishes.

    Examples
    --------
    >>> import combband as cb
    >>> cb.replay(cb.check("x <= x + 1").certificate).status
    'proved'
    """
    version = certificate.get("format") if isinstance(certificate, dict) else None
    if type(version) is not int or version != FORMAT_VERSION:
        raise KernelError(f"This is not a certificate of format {FORMAT_VERSION}.")
    try:
        row_count = sum(
            len(_require_type(list, certificate[table])) for table in ("terms", "steps")
        )
        if row_count > MAX_ROWS:
            raise LimitExceededError(f"A certificate may have at most {MAX_ROWS} rows.")
        with use_fixed_budget(BASE_BUDGET + BUDGET_PER_ROW * row_count):
            judgement = _decode_certificate(certificate)
            for key in SUMMARY_KEYS:
                text = certificate[key]
                if (
                    text != getattr(judgement, key)
                    and text != _build_inlined_summary(judgement)[key]
                ):
                    raise KernelError(f"The certificate's {key!r} does not match its proof.")
    except KernelError:
        raise
    except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise KernelError(f"The certificate is malformed: {error!r:.200}.") from error
    return judgement


class _InliningPrinter(Printer):
    """Inlines every unlisted definition, as the summaries written by version 0.1.0 do."""

    def _can_inline(self, call: Term) -> bool:
        return True


def _build_inlined_summary(judgement: Judgement) -> dict[str, Any]:
    """Return the summary of version 0.1.0. It can omit arguments, so it is never displayed."""
    claim = judgement.claim
    printer = _InliningPrinter([claim.conclusion, *claim.hypotheses])
    assumes = sorted(format_fact(*fact, _InliningPrinter) for fact in judgement.proof.assumes)
    fields = (
        judgement.status,
        *claim.format_parts(printer),
        assumes,
        judgement.format_witness(printer),
    )
    return dict(zip(SUMMARY_KEYS, fields, strict=True))


def _decode_certificate(certificate: dict[str, Any]) -> Judgement:
    tables: dict[type, list[Any]] = {Term: [], Theorem: []}

    def decode_value(expected_type: Any, data: Any) -> Any:
        if get_args(expected_type):
            return tuple(
                decode_value(get_args(expected_type)[0], part) for part in _require_type(list, data)
            )
        if expected_type not in tables:
            return _require_type(expected_type, data)
        if not 0 <= _require_type(int, data) < len(tables[expected_type]):
            raise KernelError(f"The certificate refers to a row {data} that does not precede it.")
        return tables[expected_type][data]

    for op, *data in certificate["terms"]:
        if op == "number":
            [text] = data
            if not _RATIONAL_PATTERN.fullmatch(_require_type(str, text)):
                raise KernelError(f"{text[:40]!r} is not a rational of at most {MAX_BITS} bits.")
            term = make_number(fmpq(text))
        elif op == "var":
            name, sort = data
            # A bound variable is decoded as a free one, and its lambda row then binds it.
            term = make_variable(_require_type(str, name).replace("#", "%"), _decode_sort(sort))
        elif op == "named":
            name, opaque, body = data
            term = make_definition(
                _require_type(str, name), decode_value(Term, body), _require_type(bool, opaque)
            )
        else:
            args = decode_value(Sequence[Term], data)
            term = make_lambda(*args) if op == "lambda" else make_term(op, *args)
        tables[Term].append(term)
    for rule, *data in certificate["steps"]:
        inputs = [
            decode_value(expected_type, part)
            for expected_type, part in zip(_get_parameter_types(rule), data, strict=True)
        ]
        tables[Theorem].append(RULES[rule](*inputs))
    claim = Statement(
        decode_value(Sequence[Term], certificate["given"]),
        decode_value(Term, certificate["conclusion"]),
    )
    pairs = certificate["witness"]
    witness = None if pairs is None else dict(decode_value(Sequence[Sequence[Term]], pairs))
    ill_posed = certificate["status"] in ("undefined", "vacuous")
    return Judgement(claim, decode_value(Theorem, certificate["proof"]), witness, ill_posed)


@cache
def _get_parameter_types(rule: str) -> list[Any]:
    return [
        expected_type
        for name, expected_type in get_type_hints(RULES[rule]).items()
        if name != "return"
    ]


def _require_type(expected_type: type, data: Any) -> Any:
    if type(data) is not expected_type:
        raise KernelError(
            f"The certificate has type {type(data).__name__}; expected {expected_type.__name__}."
        )
    return data


def _decode_sort(data: Any) -> Sort:
    if isinstance(data, str):
        return data
    argument, result = _require_type(list, data)
    return _decode_sort(argument), _decode_sort(result)
