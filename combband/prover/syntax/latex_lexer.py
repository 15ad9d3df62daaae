"""The tokens of a LaTeX formula. Spacing, sizing, labels and final punctuation are dropped."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from combband.prover.syntax.functions import FUNCTIONS, find_function_key
from combband.prover.syntax.syntax_tree import Span

_GREEK_NAMES = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi rho sigma tau "
    "upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega "
    "varepsilon vartheta varkappa varrho varsigma varphi varpi ell"
)
GREEK_LETTERS = frozenset(_GREEK_NAMES.split())
ACCENTS = ("hat", "bar", "tilde", "check", "dot", "underline")


class LatexToken(NamedTuple):
    """A terminal of the grammar, its canonical value and its source."""

    kind: str
    value: str
    span: Span


def _map_spellings(kind: str, spellings: dict[str, str]) -> dict[str, tuple[str, str]]:
    return {word: (kind, value) for value, words in spellings.items() for word in words.split()}


_TOKENS = {
    **_map_spellings(
        "RELATION",
        {
            "<=": r"\le \leq \leqslant \leqq <= ≤ ⩽",
            ">=": r"\ge \geq \geqslant \geqq >= ≥ ⩾",
            "<": r"< \lt",
            ">": r"> \gt",
            "==": r"= == := =: \coloneqq \eqqcolon \triangleq \doteq",
            "!=": r"\ne \neq \not= ≠",
            "in": r"\in ∈",
        },
    ),
    **_map_spellings(
        "SEPARATOR",
        {
            ",": ", ;",
            ":": r": \colon",
            "and": r"\land",
            "forall": r"\forall ∀",
            "implies": r"\implies \Rightarrow \Longrightarrow ⇒",
        },
    ),
    **_map_spellings("GAP", {"gap": r"\quad \qquad \\"}),
    **_map_spellings("SIGN", {"+": "+", "-": "- −"}),
    **_map_spellings("OPERATOR", {"*": r"* \cdot \times \ast · ⋅ ×", "/": r"/ \div"}),
    **_map_spellings(
        "INFIX",
        {"min": r"\wedge", "max": r"\vee", "setminus": r"\setminus \backslash"}
        | {"over": r"\over", "choose": r"\choose"},
    ),
    **_map_spellings("SCRIPT", {"^": "^", "_": "_"}),
    **_map_spellings("POSTFIX", {"!": "!", "prime": "'"}),
    **_map_spellings(
        "FRACTION",
        {"over": r"\frac \tfrac \dfrac \cfrac \nicefrac \sfrac"}
        | {"choose": r"\binom \tbinom \dbinom"},
    ),
    **_map_spellings("ROOT", {"sqrt": r"\sqrt √"}),
    **_map_spellings(
        "ACCENT",
        {accent: rf"\{accent} \wide{accent}" for accent in ACCENTS} | {"bar": r"\bar \overline"},
    ),
    **_map_spellings("BINDER", {"sum": r"\sum ∑", "product": r"\prod ∏"}),
    **_map_spellings(
        "ATOM",
        {"ellipsis": r"\dots \ldots \cdots \dotsc \dotsb \dotsm ... …", "infinity": r"\infty ∞"},
    ),
    **_map_spellings("SYMBOL", {name: f"\\{name}" for name in (*GREEK_LETTERS, "pi")}),
    **_map_spellings(
        "OPEN",
        {"(": "(", "[": r"[ \lbrack", "{": "{", r"\{": r"\{ \lbrace", "|": r"\lvert"}
        | {"floor": r"\lfloor ⌊", "ceiling": r"\lceil ⌈"},
    ),
    **_map_spellings(
        "CLOSE",
        {")": ")", "]": r"] \rbrack", "}": "}", r"\}": r"\} \rbrace", "|": r"\rvert"}
        | {"floor": r"\rfloor ⌋", "ceiling": r"\rceil ⌉"},
    ),
    **_map_spellings("BAR", {"|": r"| \vert"}),
}
# LaTeX's own operator names, which are functions even if FUNCTIONS has no entry for them.
_OPERATOR_NAMES = (
    *("sin", "cos", "tan", "cot", "sec", "csc", "arcsin", "arccos", "arctan"),
    *("coth", "sinh", "cosh", "tanh", "exp", "log", "ln", "min", "max"),
)
_PHRASES = {
    "and": "and",
    "forall": "(and )?for( all| any| every| each)?( real)?",
    "if": "if|when|whenever|provided( that)?",
    "where": "where|with",
}
_FONT = r"\\(?:math(?:rm|it|sf|tt|op)|operatorname\*?|text(?:rm|it|up|normal|sf|sc)?|mbox)"
_LABEL_WORD = r"\\?(?:min|max|opt)\b"
_TOKEN_PATTERN = re.compile(
    rf"""(?P<skip>[\s~&$]+ | %[^\n]* | \\[,;:!>\s()\[\]] | \\(?:left|right)\s*\.
        | \\(?:label|tag\*?|[hv]space\*?|[hv]?phantom)\s*\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}
        | \\(?:begin|end)\s*\{{(?:aligned|split|gathered|equation|align|gather|multline)\*?\}}
        | \\(?:nonumber|notag|qedhere|(?:no)?limits|(?:display|text)style|enspace|thinspace
              |allowbreak|mathstrut|ensuremath)(?![A-Za-z]))
    | (?P<size>\\(?:m?left|m?right|[bB]igg?[lr]?)(?![A-Za-z]))
    | (?P<linebreak>\\\\\*?(?:\[[-\d.]+\s*[a-z]{{2}}\])?)
    | (?P<annotated>\\(?:overset|stackrel)\s*\{{(?:[^{{}}]|\{{[^{{}}]*\}})*\}}
        \s*(?:\{{\s*(?P<relation>\\[a-z]+|[<>=])\s*\}}|(?P<bare_relation>\\[a-z]+|[<>=])))
    | (?P<star>[\^_]\s*(?:\{{\s*(?:\*|\\star|\\ast)\s*\}}|\*|\\(?:star|ast)(?![A-Za-z])))
    | (?P<prime>\^\s*(?:\{{\s*\\prime\s*\}}|\\prime))
    | (?P<sign>[\^_]\s*(?:\+|\{{\s*(?:\+\+?|(?:>|\\geq?(?:slant)?)\s*[01])\s*\}}))
    | (?P<label>_\s*(?:\{{\s*(?:{_LABEL_WORD}|{_FONT}\s*\{{\s*\w\w+\s*\}}|\\rm\s+\w\w+)\s*\}}
        |\\(?:min|max)(?![A-Za-z])|{_FONT}\s*\{{\s*\w\w+\s*\}}))
    | (?P<set>\\(?:mathbb|mathds)\s*(?:\{{\s*[RZN]\s*\}}|[RZN]))
    | (?P<text>{_FONT}\s*(?:\{{[^{{}}\\$]*\}}|(?<=\s)[A-Za-z]) | \{{\s*\\rm\s+[A-Za-z]+\s*\}})
    | (?P<number>[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9])? | \.[0-9]+)
    | (?P<letters>[A-Za-z]+)
    | (?P<other>\\not\s*= | \\[A-Za-z]+ | \\. | \.\.\. | [<>=:!]= | =: | .)""",
    re.VERBOSE | re.DOTALL,
)
_OPERAND_ENDS = ("NUMBER", "SYMBOL", "SET", "ATOM", "CLOSE", "POSTFIX")
_OPERAND_STARTS = (
    *("NUMBER", "SYMBOL", "FUNCTION", "BINDER", "FRACTION"),
    *("ROOT", "ACCENT", "OPEN"),
)


def _read_text(span: Span, source: str) -> Iterator[LatexToken]:
    """Yield the tokens of \\text{...} or \\mathrm{...}: a connective, a function or a name."""
    words = " ".join(re.sub(r"^\{?\s*\\[a-z]+\*?|[{}~]", " ", source).split())
    phrase = words.strip(",. ").lower()
    for connective, pattern in _PHRASES.items():
        if re.fullmatch(pattern, phrase):
            yield LatexToken("SEPARATOR", connective, span)
            return
    if not phrase:
        yield from [LatexToken("SEPARATOR", ",", span)] * ("," in words)
    elif len(words) > 1 and (find_function_key(words) or words in _OPERATOR_NAMES):
        yield LatexToken("FUNCTION", words, span)
    elif re.fullmatch("[A-Za-z][A-Za-z0-9]*", words) and (
        len(words) == 1 or not source.startswith((r"\text", r"\mbox")) or words[0].isupper()
    ):
        yield LatexToken("FUNCTION" if "operatorname" in source else "SYMBOL", words, span)
    else:
        raise span.build_error(f"the text {words[:60]!r} is not understood.")


def _read_letters(span: Span, letters: str) -> Iterator[LatexToken]:
    names = (name for name in (*FUNCTIONS, *_OPERATOR_NAMES) if len(name) > 2 and name in letters)
    word = letters if letters in (*GREEK_LETTERS, "pi", "ln") else next(names, None)
    if word:
        raise span.build_ambiguity_error(f"\\{word}", f"the product {' '.join(letters[:20])}")
    if len(letters) > 5 or letters in ("and", "for", "all", "where", "with", "if", "or", "in"):
        raise span.build_ambiguity_error("a word", f"the product {' '.join(letters[:20])}")
    for position, letter in enumerate(letters, span.start):
        yield LatexToken("SYMBOL", letter, Span(span.text, position, position + 1))


def _read_command(span: Span, source: str) -> LatexToken:
    if source in _TOKENS:
        return LatexToken(*_TOKENS[source], span)
    if source.startswith("\\") and (source[1:] in _OPERATOR_NAMES or source[1:] in FUNCTIONS):
        return LatexToken("FUNCTION", source[1:], span)
    if source == "!=":
        raise span.build_ambiguity_error(r"\ne", "a factorial and then =")
    if source == ".":
        return LatexToken("STOP", source, span)
    if len(source) == 1 and (name := unicodedata.name(source, "")).startswith("GREEK"):
        letter = name.split()[-1].lower().replace("lamda", "lambda")
        if (command := "\\" + (letter.capitalize() if source.isupper() else letter)) in _TOKENS:
            return LatexToken(*_TOKENS[command], span)
    raise span.build_error(f"{source[:60]} is not supported.")


def _scan_tokens(text: str) -> Iterator[LatexToken]:
    """Yield tokens that do not depend on their context, except that a size orients a bar."""
    size = ""
    for match in _TOKEN_PATTERN.finditer(text):
        span, source = Span(text, *match.span()), match[0]
        match match.lastgroup:
            case "skip":
                continue
            case "size":
                size = source
                continue
            case "linebreak":
                yield LatexToken("GAP", "gap", span)
            case "annotated":
                yield _read_command(span, match["relation"] or match["bare_relation"])
            case "star" | "prime":
                yield LatexToken("POSTFIX", match.lastgroup, span)
            case "sign":
                is_strict = re.search(r"\+\+|>\s*0|ge.*1", source)
                if re.search(r">\s*1", source):
                    raise span.build_error(f"{span} is not supported.")
                value = "+" if "+" in source and not is_strict else ">" if is_strict else ">="
                yield LatexToken("POSTFIX", ">=1" if "1" in source else value, span)
            case "label":
                yield LatexToken("POSTFIX", "_" + re.findall("[A-Za-z0-9]+|$", source)[-2], span)
            case "set":
                yield LatexToken("SET", source.rstrip("} \t\n")[-1], span)
            case "text":
                yield from _read_text(span, source)
            case "number" if "e" in source:
                raise span.build_ambiguity_error("a power of 10", "a multiple of Euler's number")
            case "number":
                yield LatexToken("NUMBER", source, span)
            case "letters":
                yield from _read_letters(span, source)
            case _:
                token = _read_command(span, re.sub(r"(?<=\\not)\s+", "", source))
                if token.kind == "BAR" and size.endswith(("left", "l")):
                    token = token._replace(kind="OPEN")
                elif token.kind == "BAR" and size.endswith(("right", "r")):
                    token = token._replace(kind="CLOSE")
                yield token
        size = ""


def _orient_bars(tokens: list[LatexToken]) -> Iterator[LatexToken]:
    """Yield `tokens` with each | as OPEN or CLOSE: it closes an open one after an operand."""
    open_brackets: list[LatexToken] = []
    previous_kind, doubtful_bar = "", None
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        next_kind = following.kind if following else ""
        if token.kind == "BAR":
            follows_operand = previous_kind in _OPERAND_ENDS
            if follows_operand and open_brackets and open_brackets[-1].kind == "BAR":
                opening = open_brackets.pop()
                doubtful_bar = opening if next_kind in _OPERAND_STARTS else None
                token = token._replace(kind="CLOSE")
            elif follows_operand and doubtful_bar and next_kind == "SIGN":
                raise doubtful_bar.span.extend_to(tokens[-1].span).build_ambiguity_error(
                    r"nested bars, \lvert a \lvert b \rvert c \rvert",
                    r"consecutive ones, \lvert a \rvert b \lvert c \rvert",
                )
            else:
                open_brackets.append(token)
                token = token._replace(kind="OPEN")
        elif token.kind == "OPEN":
            open_brackets.append(token)
        elif token.kind == "CLOSE" and open_brackets:
            open_brackets.pop()
        previous_kind = token.kind
        yield token


def tokenise_latex(text: str) -> list[LatexToken]:
    """Return the tokens of `text`. Raise ParseError at an unsupported command."""
    pending = list(_orient_bars(list(_scan_tokens(text))))
    while pending and (pending[-1].kind in ("STOP", "GAP") or pending[-1].value == ","):
        pending.pop()
    pending.reverse()
    tokens: list[LatexToken] = []
    while pending:
        token = pending.pop()
        previous_kinds = [a.kind for a in tokens[-2:]]
        if token.kind == "GAP":
            # Wide space between two operands separates formulas; anywhere else it is layout.
            if previous_kinds[-1:] and previous_kinds[-1] in _OPERAND_ENDS:
                is_separator = pending[-1].kind in _OPERAND_STARTS
                tokens += [token._replace(kind="SEPARATOR")] * is_separator
            continue
        if token.kind == "OPEN" and token.value == "[" and previous_kinds[-1:] == ["ROOT"]:
            token = token._replace(kind="DEGREE")
        is_fraction_argument = previous_kinds[-1:] == ["FRACTION"] or (
            previous_kinds[:1] == ["FRACTION"] and previous_kinds[-1] in ("NUMBER", "SYMBOL")
        )
        if token.kind == "NUMBER" and is_fraction_argument and token.value[1:2].isdigit():
            start, end = token.span.start, token.span.end  # \frac12 is \frac{1}{2}
            pending.append(LatexToken("NUMBER", token.value[1:], Span(text, start + 1, end)))
            token = LatexToken("NUMBER", token.value[0], Span(text, start, start + 1))
        is_lone_group = token.value == "}" and [a.value for a in tokens[-2:-1]] == ["{"]
        if is_lone_group and tokens[-1].kind in ("SET", "RELATION", "FUNCTION"):
            del tokens[-2]  # macros are often defined with such braces, as in {\mathbb R}
            continue
        tokens.append(token)
    return tokens
