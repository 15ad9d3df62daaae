"""The lemmas of an expanded document, with their labels, proofs and standing assumptions."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from combband.verification.appendix.math_text import (
    Formula,
    iterate_formulas,
    list_links,
    split_prose,
)
from combband.verification.appendix.source import DIRECTIVE_END, DIRECTIVE_START, Location, Source

_KINDS = {
    "lemma": "lemma|lem|lemm",
    "proposition": "proposition|prop",
    "corollary": "corollary|cor|coro",
    "claim": "claim|clm",
    "theorem": "theorem|thm",
    "fact": "fact",
}
DIRECTIVE_PATTERN = re.compile(f"{DIRECTIVE_START}([^{DIRECTIVE_END}]*){DIRECTIVE_END}")
_LABEL_PATTERN = re.compile(r"\\label\s*\{([^{}]*)\}")
_TITLE_PATTERN = re.compile(r"\s*\[((?:[^\[\]{}]|\[[^\[\]]*\]|\{(?:[^{}]|\{[^{}]*\})*\})*)\]")
_STANDING_ASSUMPTION_PATTERN = re.compile(
    r"\b(throughout|assum|suppose|always|henceforth|what follows|from now on|recall|fix)", re.I
)


class Lemma(NamedTuple):
    """A lemma, proposition, corollary, claim, theorem or fact.

    Attributes
    ----------
    id
        Its label or, without one, its location.
    text
        Its statement, with macros expanded.
    directives
        The text of each `% combband:` comment in it or directly before it.
    links
        The comparisons in the displayed chains of its proof.
    standing_assumptions
        The formulas that the text before it, outside any lemma or proof, seems to assume.
    """

    id: str
    kind: str
    location: Location
    text: str
    directives: list[str]
    links: list[tuple[str, Location]]
    standing_assumptions: list[str]


def _find_environment_kinds(text: str) -> dict[str, str]:
    kinds = {name: kind for kind, names in _KINDS.items() for name in names.split("|")}
    for pattern in (
        r"\\newtheorem\*?\s*\{(?P<name>[^{}]*)\}\s*(?:\[[^\]]*\])?\s*\{(?P<title>[^}]*)\}",
        r"\\declaretheorem\s*\[[^\]]*?(?:name|title)=(?P<title>[^,\]]*)[^\]]*\]\s*\{(?P<name>\w+)\}",
    ):
        for match in re.finditer(pattern, text):
            if kind := next((a for a in _KINDS if a in match["title"].lower()), None):
                kinds[match["name"]] = kind
    return kinds


def _list_standing_assumptions(text: str) -> Iterator[str]:
    is_assumed = False
    for part in split_prose(text):
        if isinstance(part, Formula):
            yield from [part.text] * is_assumed
            continue
        *earlier, last = re.split(r"\.(?:\s|$)", part)
        is_assumed = bool(_STANDING_ASSUMPTION_PATTERN.search(last)) or (is_assumed and not earlier)


def find_lemmas(source: Source) -> list[Lemma]:
    """Return the lemmas of `source` in order. Raise ValueError if one is never closed."""
    text, kinds = source.text.partition(r"\end{document}")[0], _find_environment_kinds(source.text)
    lemmas: dict[str, Lemma] = {}
    assumptions: list[str] = []
    position = max(text.find(r"\begin{document}"), 0)
    for match in re.finditer(r"\\begin\s*\{([^{}]*)\}", text):
        name, start, location = match[1], match.end(), source.get_location(match.start())
        title = _TITLE_PATTERN.match(text, start)
        start, kind = (
            title.end() if title else start,
            kinds.get(name.rstrip("*").lower(), kinds.get(name)),
        )
        if name.startswith("restatable") and (
            arguments := re.compile(r"\s*\{(\w+)\}\s*\{\w+\}").match(text, start)
        ):
            start, kind = arguments.end(), kinds.get(arguments[1])
        if not kind and name != "proof":
            continue
        if not (closing := re.compile(rf"\\end\s*\{{{re.escape(name)}\}}").search(text, start)):
            raise ValueError(rf"{location}: \begin{{{name}}} has no \end{{{name}}}.")
        body, preceding = text[start : closing.start()], text[position : match.start()]
        assumptions += _list_standing_assumptions(preceding)
        position = max(position, closing.end())
        if kind:
            outside_math = "".join(a for a in split_prose(body) if isinstance(a, str))
            label = _LABEL_PATTERN.search((title[1] if title else "") + outside_math)
            id = label[1].strip() if label else str(location)
            adjacent = re.search(
                r"(?:^|\S)(\s*\x00[\s\x00]*)$", DIRECTIVE_PATTERN.sub("\0", preceding)[-500:]
            )
            count = adjacent[1].count("\0") if adjacent else 0
            earlier = DIRECTIVE_PATTERN.findall(preceding)[-count:] if count else []
            while id in lemmas:
                id += "'"
            directives = [*earlier, *DIRECTIVE_PATTERN.findall(body)]
            statement = _LABEL_PATTERN.sub(" ", DIRECTIVE_PATTERN.sub(" ", body))
            lemmas[id] = Lemma(id, kind, location, statement, directives, [], assumptions[:])
            continue
        # A proof belongs to the lemma that its title cites, or else to the one directly before it.
        references = re.findall(r"ref\*?\s*\{([^{}]*)\}", title[1]) if title else []
        owners = references or list(lemmas)[-1:] * ("\\begin{" not in preceding)
        if owners and owners[0] in lemmas:
            lemmas[owners[0]].links.extend(
                (link.text, source.get_location(start + link.offset))
                for _, formula in iterate_formulas(body)
                for link in list_links(formula)
            )
    return list(lemmas.values())
