"""Hypotheses from descriptions of variables, such as "a sequence of positive reals"."""

import re

from combband.prover.syntax.latex_parser import parse_latex_chains
from combband.prover.syntax.syntax_tree import SYMBOLS

_ARTICLES = "a|an|any|two|three|four|arbitrary|fixed|given|of|finite|strictly|pair"
_BOUNDS = {"positive": "> 0", "nonnegative": r"\ge 0", "negative": "< 0", "nonpositive": r"\le 0"}
_BOUNDS |= {"nonzero": r"\ne 0", "real": r"\in \mathbb{R}", "integer": r"\in \mathbb{Z}"}
_BOUNDS |= {"natural": r"\in \mathbb{N}"}
_ORDERS = {"nondecreasing": r"\le", "nonincreasing": r"\ge", "increasing": "<", "decreasing": ">"}
_DISTRIBUTION = "probability (?:vector|distribution)s?"
_UNIT_SUM = "(?:that |which )?sum(?:s|ming)?(?: up)? to (?:one|1)"
_NOUNS = "number|constant|scalar|parameter|value|sequence|real|integer"
_WORD = "|".join([f"(?:{_NOUNS})s?", *_BOUNDS, *_ORDERS, _DISTRIBUTION, _UNIT_SUM])
DESCRIPTION_PATTERN = (
    rf"(?:(?:{_ARTICLES}) )*(?:(?:{_WORD}) (?:(?:{_ARTICLES}|,) (?=(?:\w+ )?(?:{_WORD}) ))*)+"
)
_SEQUENCE_PATTERN = re.compile(
    r"(?:\\left)?(?:\(|\\\{)\s*(?P<term>(?P<stem>[^(),]+?)_\{?(?P<index>[a-z])\}?)\s*"
    r"(?:\\right)?(?:\)|\\\})\s*(?:_\s*(?:\{(?P<range>(?:[^{}]|\{[^{}]*\})*)\}|[a-z]))?"
    r"\s*(?:\^\s*(?P<length>\{[^{}]*\}|\\?\w+))?\s*(?:\\(?:subset|subseteq)\b(?P<set>.*))?"
)


class PhrasingError(ValueError):
    """A part of a lemma's statement is not understood."""


def _format_sequence_range(match: re.Match[str]) -> str:
    condition, length = match["range"] or match["index"], (match["length"] or "").strip("{} ")
    if length in ("", r"\infty"):
        condition = condition.replace("=", r"\ge ") if length else condition
    else:
        condition += rf", \dots, {length}"
    return rf" \text{{ for all }} {condition}"


def normalise_hypothesis(text: str) -> str:
    r"""Return `text` as `check` takes it: `x` becomes `\forall x`, and (a_t)_t a general term."""
    if match := _SEQUENCE_PATTERN.fullmatch(text):
        collection = match["set"] or r"\mathbb{R}"
        return rf"{match['term']} \in {collection}{_format_sequence_range(match)}"
    has_relation = any(chain.relations for chain in parse_latex_chains(text))
    return text if has_relation else rf"\forall {text}"


def is_range_formula(text: str) -> bool:
    """Return whether `text` only names variables or bounds them, as `0 < x < 1` does."""
    return bool(_SEQUENCE_PATTERN.fullmatch(text)) or all(
        chain.is_range_condition for chain in parse_latex_chains(text)
    )


def is_plural(description: str) -> bool:
    """Return whether `description` is of several variables, as "positive reals" is."""
    return bool(
        re.search(rf"\b(?:{_NOUNS}|vector|distribution)s\b", description.partition(" of ")[0])
    )


def _list_subjects(text: str, are_all_described: bool) -> list[str]:
    """Return the variables that a formula introduces, as a and b in `a, b > c`."""
    subjects = []
    for chain in parse_latex_chains(text):
        operands = chain.operands
        if not are_all_described or "==" in chain.relations:
            operands = operands[1:-1] or [a for a in operands if a.kind in SYMBOLS][:1] or operands
        subjects += [str(a.span) for a in operands if a.kind in (*SYMBOLS, "ellipsis")]
    if not subjects:
        raise PhrasingError(f"It is not clear which variable of {text} is described.")
    return subjects


def _describe_distribution(text: str, description: str, support: str) -> list[str]:
    """Return the hypotheses of "a probability vector" or "sum to one" on the formula `text`."""
    subjects = _list_subjects(text, are_all_described=False)
    if (match := re.fullmatch(r"\[(\w)\]", support)) and len(subjects) == 1:
        subjects = [f"{subjects[0]}_1", r"\dots", f"{subjects[0]}_{match[1]}"]
    elif support or len(subjects) != 3 or "dots" not in subjects[1]:
        raise PhrasingError(f"The entries of the distribution {text} are not understood.")
    rest = re.sub(_UNIT_SUM, "", re.sub(_DISTRIBUTION, "nonnegative", description))
    return [*describe_variables(", ".join(subjects), rest), f"{' + '.join(subjects)} = 1"]


def describe_variables(text: str, description: str, collection: str = "") -> list[str]:
    """Return what `description`, and membership in `collection`, say of the formula `text`."""
    if re.search(f"{_DISTRIBUTION}|{_UNIT_SUM}", description):
        return _describe_distribution(text, description, collection)
    words = [word.removesuffix("s") for word in description.split()]
    predicates = [_BOUNDS[word] for word in words if word in _BOUNDS]
    predicates += [rf"\in {collection}"] * bool(collection)
    orders = [_ORDERS[word] for word in words if word in _ORDERS]
    if match := _SEQUENCE_PATTERN.fullmatch(text):
        term, suffix = match["term"], _format_sequence_range(match)
        successor = f"{match['stem']}_{{{match['index']}+1}}"
        step_suffix = suffix + " - 1" * (r"\dots" in suffix)
        return [
            *(f"{term} {predicate}{suffix}" for predicate in predicates),
            *(f"{term} {order} {successor}{step_suffix}" for order in orders),
        ]
    subjects = _list_subjects(text, is_plural(description) and "integer" in words)
    if orders and not any("dots" in subject for subject in subjects):
        raise PhrasingError(f"{text} is called monotone, but is not written as a sequence.")
    return [
        *(f"{', '.join(subjects)} {predicate}" for predicate in predicates),
        *(f" {order} ".join(subjects) for order in orders),
    ]
