"""Splitting LaTeX into prose and formulas, and a displayed chain into its links."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_ENVIRONMENTS = "equation|align|gather|multline|eqnarray|displaymath|flalign"
_MATH_PATTERN = re.compile(
    rf"\\begin\s*\{{(?P<name>(?:{_ENVIRONMENTS})\*?)\}}"
    r"(?P<environment>(?:(?!\\begin\s*\{(?P=name)\}).)*?)"
    rf"\\end\s*\{{(?P=name)\}}"
    r"|\$\$(?P<dollars>.*?)\$\$|\\\[(?P<brackets>(?:[^\\]|\\[^\[\]])*+)\\\]"
    r"|\$(?P<inline>(?:[^$\\]|\\.)+)\$|\\\((?P<parentheses>(?:[^\\]|\\[^()])*+)\\\)|\\.",
    re.DOTALL,
)
_GROUP = r"\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})*\}"
_TEXT_PATTERN = rf"\\(?:text(?:rm|normal|up|it)?|mbox|(?:short)?intertext)\s*{_GROUP}"
_LAYOUT_PATTERN = re.compile(
    rf"\\(?:label|tag\*?)\s*{_GROUP}|\\(?:nonumber|notag|qedhere)(?![A-Za-z])"
    r"|\\(?:begin|end)\s*\{(?:aligned|split|gathered)\}"
)
_PADDING = r"(?:[\s&~,.;]|\\[,;:!\s]|\\\\|\\q?quad(?![A-Za-z]))"
_RELATION_PATTERN = (
    rf"\\(?:overset|stackrel)\s*{_GROUP}\s*{_GROUP}|:?=|[<>]"
    r"|\\(?:[lg]eq?(?:slant)?|neq?|approx|sim|lesssim|gtrsim)(?![A-Za-z])"
)


class Formula(NamedTuple):
    """The LaTeX inside math delimiters, and its offset in the enclosing text."""

    text: str
    is_display: bool
    offset: int = 0


def find_top_level_matches(pattern: str, text: str) -> Iterator[re.Match[str]]:
    """Yield the matches of `pattern` in `text` that are outside all brackets."""
    depth = 0
    for match in re.finditer(rf"(?P<match>{pattern})|\\[A-Za-z]+|\\.|.", text, re.DOTALL):
        if match["match"] and not depth:
            yield match
        depth += (match[0] in ("{", "(", "[", r"\{")) - (match[0] in ("}", ")", "]", r"\}"))


def iterate_formulas(text: str) -> Iterator[tuple[re.Match[str], Formula]]:
    """Yield each formula of `text`, with the match that includes its delimiters."""
    for match in _MATH_PATTERN.finditer(text):
        if group := match.lastgroup:
            is_display = group not in ("inline", "parentheses")
            yield match, Formula(match[group], is_display, match.start(group))


def _split_padding(text: str) -> tuple[str, str, str]:
    """Return the leading punctuation and spacing of `text`, its content, and the trailing ones."""
    tokens = re.findall(rf"({_PADDING})|(\\?.)", text, re.DOTALL)
    content = [k for k, (padding, _) in enumerate(tokens) if not padding] or [len(tokens)]
    parts = tokens[: content[0]], tokens[content[0] : content[-1] + 1], tokens[content[-1] + 1 :]
    before, middle, after = ("".join(map("".join, part)) for part in parts)
    return before, middle, after


def _split_formula(formula: Formula) -> Iterator[str | Formula]:
    r"""Yield the parts of `formula`, with its outer punctuation and \text{...} as prose."""
    text, start = _LAYOUT_PATTERN.sub(" ", formula.text), 0
    for match in [*find_top_level_matches(_TEXT_PATTERN, text), None]:
        words = match[0].partition("{")[2][:-1] if match else ""
        is_name = re.fullmatch(r"\w+", words) and words not in ("and", "for", "if", "where", "with")
        if match and is_name and not re.search(r"quad\s*$", text[: match.start()]):
            continue
        before, content, after = _split_padding(text[start : match.start() if match else None])
        yield " ".join(re.findall(r"(?<!\\)[,.;]", before))
        if content:
            yield formula._replace(text=" ".join(content.split()))
        yield " ".join(re.findall(r"(?<!\\)[,.;]", after))
        yield from split_prose(words)
        start = match.end() if match else 0


def split_prose(text: str) -> Iterator[str | Formula]:
    """Yield the prose and the formulas of `text` in order."""
    start = 0
    for match, formula in iterate_formulas(text):
        yield text[start : match.start()]
        yield from _split_formula(formula)
        start = match.end()
    yield text[start:]


def list_links(display: Formula) -> list[Formula]:
    """Return each comparison in the chains of a display that has several rows."""
    text = _LAYOUT_PATTERN.sub(lambda match: " " * len(match[0]), display.text)
    breaks = [match.span() for match in find_top_level_matches(r"\\\\(?:\[[^\]]*\])?", text)]
    starts, ends = [0, *(end for _, end in breaks)], [*(start for start, _ in breaks), len(text)]
    chains: list[tuple[list[str], list[tuple[str, int]]]] = []  # operands; relations with offsets
    for start, end in zip(starts, ends, strict=True) if breaks else ():
        row = text[start:end]
        remarks = find_top_level_matches(rf"&\s*&|(?:\\q?quad|&)\s*\(?\s*{_TEXT_PATTERN}", row)
        row = row[: next((match.start() for match in remarks), None)]
        relations = list(find_top_level_matches(_RELATION_PATTERN, row))
        bounds = [0, *(k for match in relations for k in match.span()), len(row)]
        first, *rest = (
            _split_padding(row[a:b])[1] for a, b in zip(bounds[::2], bounds[1::2], strict=True)
        )
        is_continued = not first or not relations or re.match(r"[-+]|\\cdot|\\times", first)
        has_left_side = relations and row[: relations[0].start()].rstrip().endswith("&")
        if not chains or (first and (has_left_side or not is_continued) and chains[-1][1]):
            chains.append(([""], []))
        chains[-1][0][-1] += f" {first}"
        chains[-1][0].extend(rest)
        chains[-1][1].extend(
            (match[0], display.offset + start + match.start()) for match in relations
        )
    return [
        Formula(" ".join(f"{operands[k]} {relation} {operands[k + 1]}".split()), True, offset)
        for operands, relations in chains
        for k, (relation, offset) in enumerate(relations)
    ]
