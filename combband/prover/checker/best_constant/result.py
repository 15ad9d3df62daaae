"""The result of `find_best_constant`."""

from dataclasses import dataclass
from typing import Any, Literal

from sympy import Expr

from combband.prover.checker.verdict import Verdict


@dataclass(frozen=True, eq=False, repr=False)
class BestConstant:
    """Proved bounds on the best constant. It is truthy only if a constant that works was found.

    Attributes
    ----------
    name : str
        The name of the constant.
    direction : str
        "least" or "greatest": which valid constant is the best.
    value : sympy.Expr or None
        The best constant at which the claim was proved, or None if there is none.
    lower, upper : sympy.Expr
        The best constant, if it exists, lies between them. One is `value`, and the kernel has
        refuted the claim for every constant past the other. Either may be infinite.
    proof : Verdict or None
        The claim, proved at `value`.
    refutation : Verdict or None
        The claim, refuted at the nearest constant beyond `value` that was tried.
    """

    name: str
    direction: Literal["least", "greatest"]
    value: Expr | None
    lower: Expr
    upper: Expr
    proof: Verdict | None
    refutation: Verdict | None

    def to_json(self) -> dict[str, Any]:
        """Return the fields that `combband check --best-constant --json` prints.

        Returns
        -------
        dict
            The attributes, with numbers as text and verdicts as in `Verdict.to_json`.
        """
        return {
            "name": self.name,
            "direction": self.direction,
            "value": None if self.value is None else str(self.value),
            "lower": str(self.lower),
            "upper": str(self.upper),
            "proof": None if self.proof is None else self.proof.to_json(),
            "refutation": None if self.refutation is None else self.refutation.to_json(),
        }

    def __bool__(self) -> bool:
        return self.value is not None

    def __str__(self) -> str:
        if self.value is None:
            heading = f"No value of {self.name} was found for which the claim is proved."
        else:
            decimal = "" if self.value.is_Integer else f", about {self.value.evalf(12)}"
            heading = f"{self.name} = {self.value}{decimal}"
        interval = f"The {self.direction} valid {self.name} lies in [{self.lower}, {self.upper}]"
        verdicts = [str(v) for v in (self.proof, self.refutation) if v is not None]
        return "\n".join([heading, interval + ("." if self else ", if it exists."), *verdicts])

    __repr__ = __str__
