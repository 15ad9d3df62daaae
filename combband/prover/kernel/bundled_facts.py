"""The cited facts that a release has bundled, recognised by formula and never by source."""

from functools import lru_cache
from hashlib import sha256

from combband.prover.kernel.terms import Term

# Stored certificates cite these formulas, so keep a digest when its fact is restated or proved.
BUNDLED_DIGESTS = frozenset(
    {
        # fact.fubini
        "45235df275fc1bf612de62b65255edda3f7d189b9664dcf017f580eb6ac865ca",
        # fact.tail
        "73fd766062d0fd585b663eae92d3b163a50a53dc50617bcee136f24050d35ec3",
        # fact.translation
        "feeaf8c349049f1f796c8a42d2db6c678f3ca680fe87003edb32368ce8019b87",
        # fact.reflection
        "1d3e887e808826e1f913ab7d7cdbd655918a3c7b00d8e25355af030543668b77",
        # fact.taylor
        "5d47784750348901f9f1c00bb01a82cd6c9661d32ee8dc9aee1de33d20cdb93c",
    }
)


def is_bundled(formula: Term) -> bool:
    """Return whether `formula` is a cited fact of this release or an earlier one."""
    return compute_digest(formula) in BUNDLED_DIGESTS


@lru_cache(maxsize=1 << 8)
def compute_digest(formula: Term) -> str:
    """Return the SHA-256 of `formula`, ignoring the names of its variables and definitions."""
    digest = sha256()
    indices: dict[Term, int] = {}

    def hash_subterm(term: Term) -> int:
        # Each distinct subterm gets one row, so a variable is identified by its row's index.
        if term not in indices:
            value = "{:x}/{:x}".format(*term.data) if term.op == "number" else None
            row = term.op, term.sort, value, [hash_subterm(a) for a in term.args]
            digest.update(repr(row).encode())
            indices[term] = len(indices)
        return indices[term]

    hash_subterm(formula)
    return digest.hexdigest()
