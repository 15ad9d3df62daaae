"""The hypotheses and conclusions of a lemma, from its English.

Only the phrases listed here are understood. Any other word raises PhrasingError, because it may
be a hypothesis.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from combband.verification.appendix.descriptions import (
    DESCRIPTION_PATTERN,
    PhrasingError,
    describe_variables,
    is_plural,
    is_range_formula,
    normalise_hypothesis,
)
from combband.verification.appendix.math_text import Formula, split_prose

_RESULT = (
    "(?:(?:elementary|simple|standard|two|upper|lower|numerical) )*"
    "(?:inequalit(?:y|ies)|bounds?|identit(?:y|ies)|estimates?|equality|relations?|statements?)"
)
_HOLDS = "(?:always )?(?:holds?(?: true)?|(?:is|are) (?:true|valid|satisfied))"
_PHRASES = {
    "formula": r"§\d+",
    "additive": "in addition|additionally|further|also",
    "filler": "moreover|furthermore|in particular|finally|similarly|likewise|always|consequently",
    "assert": (
        "(?:we (?:also |always |then )?(?:have|get|obtain)|one has"
        "|it (?:also |always )?(?:holds|follows)"
        f"|there holds|it is true)(?: that)?(?: the (?:following(?: {_RESULT})?|{_RESULT}))?"
        f"|the following(?: {_RESULT})?(?: {_HOLDS})?|the {_RESULT}"
    ),
    "then": "then",
    "holds": _HOLDS,
    "assume": (
        "let|fix|(?:suppose|assume)(?: that)?|consider|take|define|set|put|choose|pick|denote|write"
    ),
    "here": "here",
    "some": "for some",
    "forall": "for(?: all| any| every| each)?|given(?! [,.])(?: any)?",
    "every": "every|any|all|each",
    "if": "if|when|whenever|provided(?: that)?|as (?:long|soon) as|assuming(?: that)?",
    "where": (
        "where|with|setting|letting|writing|(?:be |is |are )?such that|satisfying"
        "|(?:that|which) satisf(?:y|ies)"
        "|subject to|for which|s\\.t\\."
    ),
    "satisfies": "satisf(?:y|ies)|obeys?",
    "implies": "implies(?: that)?",
    "be": "be(?: given| fixed| arbitrary)(?= , | and | $)|be|is|are",
    "in": "(?:l(?:ie|ies|ying) )?in(?: the (?:interval|range))?|(?<=distribution )(?:on|over)",
    "and": "and(?: that)?|as well as",
    "comma": "[,:]|that(?= §)",
}
_PHRASE_PATTERN = re.compile(
    "|".join(
        [
            f"(?P<description>{DESCRIPTION_PATTERN})",
            *(f"(?P<{k}>{p}) " for k, p in _PHRASES.items()),
        ]
    )
)
_MARKUP_PATTERN = re.compile(
    r"\\(?:emph|text(?:it|bf|rm|up)|noindent|em|it|quad|par|leavevmode|newline|hfill)(?![A-Za-z])"
    r"|\\[,;! \n\\]|[{}~]"
)
_ITEM_PATTERN = re.compile(
    r"\\item(?:\s*\[[^\]]*\])?|\\(?:begin|end)\s*\{(?:enumerate|itemize)\}(?:\s*\[[^\]]*\])?"
    r"|\((?:[a-e1-9]|i{1,3}|iv)\)"
)
_NATURAL_LOGARITHM_PATTERN = re.compile(
    r"(?:where|[Hh]ere,?)\s+\$\\(?:log|ln)\$\s+(?:denotes|is)\s+the\s+natural\s+logarithm"
)
_TUPLE_PATTERN = re.compile(r"\\?[A-Za-z]+\s*=\s*\(([^()]*dots[^()]*)\)")  # p = (p_1, \dots, p_K)
_CONDITION_KEYWORDS = ("assume", "here", "some", "forall", "every", "if", "where")


class LemmaPart(NamedTuple):
    """One conclusion of a lemma, its hypotheses, and earlier ones that may also apply to it."""

    claim: str
    given: list[str]
    possible_given: list[str]


class _Phrase(NamedTuple):
    kind: str
    text: str
    is_display: bool = False


def _split_sentences(text: str) -> Iterator[list[_Phrase]]:
    formulas: list[Formula] = []
    words: list[str] = []
    for part in split_prose(_NATURAL_LOGARITHM_PATTERN.sub(" ", text)):
        if isinstance(part, Formula):
            if entries := _TUPLE_PATTERN.fullmatch(part.text):
                part = part._replace(text=entries[1])
            quantified = part.text.removeprefix(r"\forall").removeprefix(r"\,").strip()
            if quantified != part.text and ":" not in quantified and is_range_formula(quantified):
                words += ["for", "all"]
                part = part._replace(text=quantified)
            words.append(f"§{len(formulas)}")
            formulas.append(part)
        else:
            prose = _MARKUP_PATTERN.sub(" ", _ITEM_PATTERN.sub(" . ", part.replace("§", "?")))
            words += re.findall(r"s\.t\.|\\?\w+|\S", re.sub(r"\bnon[- ]", "non", prose.lower()))
    for sentence in re.split(r"(?<= )[.;] ", f" {' '.join(words)} "):
        phrases, position, sentence = [], 0, sentence.lstrip()
        while position < len(sentence):
            if not (match := _PHRASE_PATTERN.match(sentence, position)):
                excerpt = " ".join(re.sub(r"§\d+", "...", sentence[position:]).split()[:4])
                excerpt = excerpt.replace(" ,", ",").rstrip(",")
                raise PhrasingError(f"The words {excerpt[:80]!r} are not understood.")
            kind, position = str(match.lastgroup), match.end()
            if kind == "formula":
                phrases.append(_Phrase(kind, *formulas[int(match[kind][1:])][:2]))
            elif kind != "filler":
                phrases.append(_Phrase(kind, match[kind].strip()))
        while phrases and phrases[0].kind in ("comma", "and"):
            phrases.pop(0)
        if phrases:
            yield phrases


def _find_conclusion_start(phrases: list[_Phrase]) -> int | None:
    """Return the index of the phrase where the conclusion starts, or None in an assumption."""
    kinds = [phrase.kind for phrase in phrases]
    opener = next((kind for kind in kinds if kind not in ("additive", "comma")), "")
    if opener == "assume" and "then" not in kinds and "assert" in kinds:
        # "Let x > 0, we have A" concludes, but "Assume that for all t, we have A" does not.
        start = kinds.index("assert")
        if phrases[0].text in ("let", "fix") and not {"forall", "where"} & set(kinds[:start]):
            return start
    for markers in [["implies"], ["then"], ["assert"] * (opener not in ("assume", "here"))]:
        if found := [k for k, kind in enumerate(kinds) if kind in markers]:
            return (
                found[0] if kinds[found[0]] != "then" or opener != "then" else _skip_opener(phrases)
            )
    if opener in ("assume", "here"):
        return None
    if opener == "every":
        return max((k for k, kind in enumerate(kinds) if kind == "satisfies"), default=None)
    if opener == "formula":
        return 0
    # In "For all x > 0, A", the conclusion is a formula that no keyword or "and" introduces.
    candidates = [
        k
        for k in range(1, len(kinds))
        if kinds[k] == "formula" and kinds[k - 1] in ("comma", "formula")
    ]
    displays = [k for k in candidates if phrases[k].is_display]
    unbounded = [k for k in candidates if not is_range_formula(phrases[k].text)]
    if not displays and any("=" not in phrases[k].text for k in unbounded[:-1]):
        raise PhrasingError(f"{phrases[unbounded[0]].text} may be a hypothesis or a conclusion.")
    return next(iter(displays or unbounded[-1:] or candidates[-1:]), None)


def _skip_opener(phrases: list[_Phrase]) -> int:
    """Return where the conclusion starts in phrases that begin with "then", as in "then, if"."""
    count = next(
        (k for k, a in enumerate(phrases) if a.kind not in ("then", "comma")), len(phrases)
    )
    if count < len(phrases) and phrases[count].kind in ("forall", "if", "every", "where"):
        start = _find_conclusion_start(phrases[count:])
        return len(phrases) if start is None else count + start
    return 0


@dataclass
class _ConditionReader:
    """A reader of phrases that state only hypotheses."""

    hypotheses: list[str] = field(default_factory=list)
    clause: str = ""  # the last keyword
    clause_start: int = 0  # the index in `hypotheses` of its first one
    subjects: list[str] = field(default_factory=list)  # formulas that "be" or "in" may describe
    quantifier: str = ""  # of the form "for all t", before the hypotheses that it applies to

    def read_phrases(self, phrases: list[_Phrase]) -> list[str]:
        """Return the hypotheses that `phrases` state."""
        pending, previous, description = phrases[::-1], "", ""
        while pending:
            phrase = pending.pop()
            next_kind = pending[-1].kind if pending else ""
            if phrase.kind == "formula":
                self.add_formula(phrase.text, description if previous == "description" else "")
                # "positive a and b" describes b too, but "an integer n and x > 0" only n.
                is_shared = (
                    previous != "description" and normalise_hypothesis(phrase.text) != phrase.text
                )
                if (
                    description
                    and is_shared
                    and (is_plural(description) or "integer" not in description)
                ):
                    self.hypotheses += describe_variables(phrase.text, description)
            elif phrase.kind == "description" and next_kind == "formula" and previous != "be":
                description, self.subjects = phrase.text, []
            elif phrase.kind in ("description", "in"):
                self.describe_subjects(phrase, pending, previous)
                description = ""
            elif phrase.kind == "forall" and self.is_quantifier_local(previous):
                self.add_quantifier(pending, is_prefix=previous in ("assume", "where", "if", "and"))
            elif phrase.kind == "if" and self.clause == "assume" and previous == "formula":
                raise PhrasingError(f"A hypothesis has its own condition, after {phrase.text!r}.")
            elif phrase.kind == "some" and self.clause not in ("assume", "if", "where"):
                raise PhrasingError("An existential statement cannot be checked.")
            elif phrase.kind in _CONDITION_KEYWORDS:
                if not (phrase.kind == "every" and previous in ("and", "assume")):
                    is_nested = phrase.kind == "where" and self.clause == "assume"
                    self.clause = self.clause if is_nested else phrase.kind
                self.clause_start, self.subjects, description = len(self.hypotheses), [], ""
            elif phrase.kind == "implies" or (phrase.kind == "be" and next_kind == "formula"):
                raise PhrasingError(f"The word {phrase.text!r} is not understood here.")
            previous = (
                phrase.kind if phrase.kind != "comma" or self.clause != "assume" else previous
            )
        return self.hypotheses

    def add_formula(self, text: str, description: str) -> None:
        """Record the hypothesis `text`, and what the `description` before it says."""
        self.subjects.append(text)
        self.hypotheses.append(normalise_hypothesis(text) + self.quantifier)
        self.hypotheses += describe_variables(text, description) if description else []

    def describe_subjects(self, phrase: _Phrase, pending: list[_Phrase], previous: str) -> None:
        """Apply "positive reals" or "in [0, 1]" to the formulas before it."""
        description, collection = phrase.text if phrase.kind == "description" else "", ""
        if description and pending and pending[-1].kind == "in":
            phrase = pending.pop()
        if phrase.kind == "in":
            if not pending or pending[-1].kind != "formula":
                raise PhrasingError("The word 'in' is not followed by a set.")
            collection = pending.pop().text
        if not self.subjects or (description and previous not in ("be", "formula")):
            raise PhrasingError(f"It is not clear what {description or collection!r} describes.")
        is_singular = description.startswith(("a ", "an ")) and not is_plural(description)
        for text in self.subjects[-1:] if is_singular else self.subjects:
            is_named_only = normalise_hypothesis(text) != text
            if text == self.subjects[-1] or is_named_only or is_plural(description):
                self.hypotheses += describe_variables(text, description, collection)
        self.subjects = []

    def is_quantifier_local(self, previous: str) -> bool:
        """Return whether a "for all" after the phrase `previous` is part of a hypothesis."""
        return self.clause == "assume" or (
            self.clause in ("if", "where", "here", "some") and previous not in ("comma", "and")
        )

    def add_quantifier(self, pending: list[_Phrase], is_prefix: bool) -> None:
        """Consume the range of a "for all", and attach it to the hypotheses of its clause."""
        if pending and pending[-1].text in ("integer", "integers"):
            pending.pop()
        if not pending or pending[-1].kind != "formula":
            raise PhrasingError("The range of a 'for all' in a hypothesis is not understood.")
        quantifier = rf" \text{{ for all }} {pending.pop().text}"
        if is_prefix:
            self.quantifier = quantifier
        elif clause := self.hypotheses[self.clause_start :]:
            # Each hypothesis takes the quantifier only if it uses the index.
            kept = [text for text in clause if r"\forall" in text or "for all" in text]
            joined = r" \land ".join(text for text in clause if text not in kept)
            self.hypotheses[self.clause_start :] = [*kept, joined + quantifier]
            self.clause_start, self.subjects = len(self.hypotheses), []


def _read_conclusion(phrases: list[_Phrase]) -> tuple[list[str], list[str]]:
    """Return the conclusions that `phrases` start with, and the hypotheses that follow them."""
    kinds = [phrase.kind for phrase in phrases]
    end = next((k for k, kind in enumerate(kinds) if kind in _CONDITION_KEYWORDS), len(kinds))
    if end < len(kinds) and "formula" not in kinds[:end]:  # "we have, for all x, A"
        start = _find_conclusion_start(phrases[end:])
        start = len(phrases) if start is None else end + start
        claims, given = _read_conclusion(phrases[start:]) if start > end else ([], [])
        return claims, [*_ConditionReader().read_phrases(phrases[end:start]), *given]
    for phrase in phrases[:end]:
        if phrase.kind in ("description", "be", "in"):
            raise PhrasingError(f"The words {phrase.text!r} are not understood in a conclusion.")
    if end < len(kinds) and next((a for a in reversed(kinds[:end]) if a != "comma"), "") == "and":
        raise PhrasingError("One sentence has several conclusions with their own conditions.")
    for k in range(end + 1, len(phrases)):
        # In "A for x > 0, and B for x < 0", B is no hypothesis.
        is_joined = kinds[k] == "formula" and kinds[k - 1] in ("and", "comma", "formula")
        has_condition = "forall" in kinds[k:] or "if" in kinds[k:]
        is_separate = phrases[k].is_display and "=" not in phrases[k].text
        is_separate |= kinds[k - 1] != "and" and "=" not in phrases[k].text
        if kinds[k] in ("then", "assert") or (
            is_joined and (has_condition or is_separate) and not is_range_formula(phrases[k].text)
        ):
            raise PhrasingError("One sentence has several conclusions with their own conditions.")
    claims = [phrase.text for phrase in phrases[:end] if phrase.kind == "formula"]
    if "satisfies" in kinds[1:end]:  # "then x satisfies A" names x first
        claims = [text for text in claims if normalise_hypothesis(text) == text]
    return claims, _ConditionReader().read_phrases(phrases[end:])


def read_lemma_parts(text: str) -> list[LemmaPart]:
    """Return the conclusions of the statement `text`. Raise ValueError if it is not understood."""
    parts: list[LemmaPart] = []
    shared: list[str] = []  # hypotheses of sentences that have no conclusion
    earlier: list[str] = []  # those of the last sentence that has one
    is_after_assumption = False
    for phrases in _split_sentences(text):
        kinds, start = [phrase.kind for phrase in phrases], _find_conclusion_start(phrases)
        if parts and kinds[0] == "then" and not is_after_assumption:
            raise PhrasingError("A sentence before 'Then' may be a hypothesis or a conclusion.")
        own = _ConditionReader().read_phrases(phrases[:start])
        claims, trailing = _read_conclusion(phrases[start:]) if start is not None else ([], [])
        own += trailing
        is_after_assumption = not claims
        if not claims:
            shared += own
            for part in parts:
                (part.given if kinds[0] == "here" else part.possible_given).extend(own)
            continue
        is_inherited = not own or "additive" in kinds
        given = [*shared, *earlier * is_inherited, *own]
        parts += [LemmaPart(claim, given[:], earlier * (not is_inherited)) for claim in claims]
        earlier = [*earlier * is_inherited, *own]
    if not parts:
        raise PhrasingError("No conclusion was found.")
    return parts
