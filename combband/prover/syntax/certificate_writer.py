"""Serialisation of a proof as JSON data. It is untrusted: replay checks the whole certificate."""

from typing import Any

from combband.prover.kernel.judgement import Judgement
from combband.prover.kernel.replay import FORMAT_VERSION, SUMMARY_KEYS
from combband.prover.kernel.rules import Theorem
from combband.prover.kernel.terms import Term, get_literal_value


def serialise_certificate(judgement: Judgement) -> dict[str, Any]:
    """Return the certificate of `judgement`: a readable summary, and tables of terms and steps."""
    tables: dict[type, list[Any]] = {Term: [], Theorem: []}
    row_indices: dict[Term | Theorem, int] = {}

    def encode_value(item: Any) -> Any:
        if isinstance(item, tuple):
            return [encode_value(part) for part in item]
        return row_indices[item] if type(item) in tables else item

    claim, witness = judgement.claim, judgement.witness
    pairs = None if witness is None else tuple(witness.items())
    roots = (claim.hypotheses, claim.conclusion, pairs, judgement.proof)
    # Proofs are far deeper than Python's call stack, so the traversal uses an explicit stack.
    stack: list[tuple[Any, bool]] = [(roots, False)]
    while stack:
        item, is_expanded = stack.pop()
        if isinstance(item, tuple):
            stack += [(part, False) for part in item]
        elif type(item) in tables and item not in row_indices:
            label, parts = _split_row(item)
            if is_expanded:
                row_indices[item] = len(tables[type(item)])
                tables[type(item)].append([*label, *encode_value(parts)])
            else:
                stack += [(item, True), (parts, False)]
    return {
        "format": FORMAT_VERSION,
        **{key: getattr(judgement, key) for key in SUMMARY_KEYS},
        **dict(zip(("given", "conclusion", "witness", "proof"), encode_value(roots), strict=True)),
        "terms": tables[Term],
        "steps": tables[Theorem],
    }


def _split_row(item: Term | Theorem) -> tuple[list[Any], tuple[Any, ...]]:
    if isinstance(item, Theorem):
        return [item.rule], item.inputs
    if item.op == "number":
        return ["number", str(get_literal_value(item))], ()
    if item.op == "var":
        return ["var", item.data], (item.sort,)
    return [item.op, *(item.data or ())], item.args
