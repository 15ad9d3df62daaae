"""The text of a LaTeX document, with files included, macros expanded and comments removed."""

import re
from bisect import bisect_right
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

MAX_CHARACTERS = 2_000_000  # in all files together
MAX_MACRO_TOKENS = 20_000  # from one use of a macro
MAX_EXPANDED_TOKENS = 2_000_000  # from all uses
MAX_FILE_COUNT = 1_000
DIRECTIVE_START, DIRECTIVE_END = "\x01", "\x02"  # these enclose a `% combband:` comment

_TOKEN_PATTERN = re.compile(
    r"(?P<verbatim>\\begin\{(?P<name>comment|verbatim\*?|lstlisting|minted)\}"
    r".*?(?:\\end\{(?P=name)\}|\Z)|\\verb\*?(?P<mark>[^A-Za-z\s])[^\n]*?(?P=mark))"
    r"|%+[ \t]*combband:(?P<directive>[^\n]*)|(?P<comment>%[^\n]*)"
    r"|\\[A-Za-z@]+|\\.|#[1-9]|\s+|.",
    re.DOTALL,
)
_COMMAND_DEFINITIONS = (
    *(r"\newcommand", r"\renewcommand", r"\providecommand", r"\DeclareRobustCommand"),
)


class Location(NamedTuple):
    """A file, as its path is given, and a line number from 1."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class _Token(NamedTuple):
    text: str
    location: Location
    is_expandable: bool = True
    is_from_macro: bool = False


class _Macro(NamedTuple):
    body: list[_Token]
    parameter_count: int = 0
    default_argument: list[_Token] | None = None
    is_delimiter: bool = False  # it takes a star or a size first


@dataclass
class Source:
    """An expanded document, and warnings about the files that were not read."""

    text: str = ""
    warnings: list[str] = field(default_factory=list)
    offsets: list[int] = field(default_factory=list)
    locations: list[Location] = field(default_factory=list)

    def get_location(self, offset: int) -> Location:
        """Return the file and line that produced the character of `text` at `offset`."""
        return self.locations[bisect_right(self.offsets, offset) - 1]


def _tokenise_text(text: str, file: str, line: int = 1) -> list[_Token]:
    tokens = []
    for match in _TOKEN_PATTERN.finditer(text):
        location = Location(file, line)
        if match["directive"] is not None:
            tokens.append(_Token(DIRECTIVE_START, location))
            tokens += _tokenise_text(match["directive"].replace("combband:", ""), file, line)
            tokens.append(_Token(DIRECTIVE_END, location))
        elif not match["comment"] and match[0] not in (DIRECTIVE_START, DIRECTIVE_END):
            tokens.append(_Token(r"\verb " if match["verbatim"] else match[0], location))
        line += match[0].count("\n")
    return tokens


def _join_tokens(tokens: list[_Token]) -> str:
    return "".join(token.text for token in tokens).strip()


class _Expander:
    def __init__(self, path: Path) -> None:
        self.directory, self.source = path.parent, Source()
        self.macros = {r"\xspace": _Macro([])}
        self.character_count = self.file_count = self.macro_token_count = self.total_token_count = 0
        self.pending = self.read_file(path)[::-1]

    def read_file(self, path: Path) -> list[_Token]:
        """Return the tokens of a file, which count against the limits."""
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            text = stream.read(MAX_CHARACTERS + 1)
        self.character_count += len(text)
        self.file_count += 1
        if self.character_count > MAX_CHARACTERS or self.file_count > MAX_FILE_COUNT:
            raise ValueError(
                f"A document may have at most {MAX_CHARACTERS} characters in {MAX_FILE_COUNT} "
                f"files, and {path} exceeds that. Does a file include itself?"
            )
        return _tokenise_text(text, str(path))

    def accept_token(self, text: str) -> bool:
        """Consume the next token that is not whitespace if it is `text`."""
        count = 1
        while count < len(self.pending) and self.pending[-count].text.isspace():
            count += 1
        if is_found := bool(self.pending) and self.pending[-count].text == text:
            del self.pending[-count:]
        return is_found

    def read_until(self, closing: str) -> list[_Token]:
        """Consume tokens through the first `closing` outside braces, and return those before it."""
        tokens, depth = [], 0
        while self.pending and ((token := self.pending.pop()).text != closing or depth):
            depth += (token.text == "{") - (token.text == "}")
            tokens.append(token)
        return tokens

    def read_argument(self) -> list[_Token]:
        """Consume a group in braces, or else one token."""
        while self.pending and self.pending[-1].text.isspace():
            self.pending.pop()
        return (
            self.read_until("}")
            if self.accept_token("{") or not self.pending
            else [self.pending.pop()]
        )

    def read_optional_argument(self) -> list[_Token] | None:
        """Consume an argument in square brackets, if there is one."""
        return self.read_until("]") if self.accept_token("[") else None

    def define_macro(self, command: _Token) -> None:
        """Consume the definition that `command` starts."""
        self.accept_token("*")
        name = _join_tokens(self.read_argument())

        def wrap_tokens(prefix: str, tokens: list[_Token], suffix: str) -> list[_Token]:
            before, after = (_tokenise_text(a, *command.location) for a in (prefix, suffix))
            return [*before, *tokens, *after]

        if command.text == r"\let":
            self.accept_token("=")
            target = [token._replace(is_expandable=False) for token in self.read_argument()]
            self.macros[name] = self.macros.get(_join_tokens(target), _Macro(target))
        elif command.text == r"\DeclareMathOperator":
            self.macros[name] = _Macro(wrap_tokens(r"\operatorname{", self.read_argument(), "}"))
        elif command.text == r"\DeclarePairedDelimiter":
            opening, closing = _join_tokens(self.read_argument()), self.read_argument()
            body = wrap_tokens(rf"\left{opening} #1\right", closing, " ")
            self.macros[name] = _Macro(body, 1, is_delimiter=True)
        elif command.text in _COMMAND_DEFINITIONS:
            count = _join_tokens(self.read_optional_argument() or []) or "0"
            default, body = self.read_optional_argument(), self.read_argument()
            is_kept = command.text == r"\providecommand" and name in self.macros
            if re.fullmatch("[0-9]", count) and not is_kept:
                self.macros[name] = _Macro(body, int(count), default)
        else:
            parameters, body = _join_tokens(self.read_until("{")), self.read_until("}")
            if "#1#2#3#4#5#6#7#8#9".startswith(parameters):
                self.macros[name] = _Macro(body, len(parameters) // 2)
            else:  # a use of it is an unknown command, so its lemma is skipped
                self.macros[name] = _Macro(wrap_tokens(r"\delimitedmacro ", [], ""))

    def expand_macro(self, use: _Token) -> None:
        """Consume the arguments of the macro `use`, and push its body."""
        macro, arguments = self.macros[use.text], []
        if macro.is_delimiter and not self.accept_token("*"):
            self.read_optional_argument()
        if macro.default_argument is not None:
            optional = self.read_optional_argument()
            arguments.append(macro.default_argument if optional is None else optional)
        arguments += [self.read_argument() for _ in range(macro.parameter_count - len(arguments))]
        parameters = {f"#{k}": argument for k, argument in enumerate(arguments, 1)}
        parts = [parameters.get(a.text) for a in macro.body]
        count = 1 + sum(1 if part is None else len(part) for part in parts)
        self.macro_token_count = count + self.macro_token_count * use.is_from_macro
        self.total_token_count += count
        if (
            self.macro_token_count > MAX_MACRO_TOKENS
            or self.total_token_count > MAX_EXPANDED_TOKENS
        ):
            raise ValueError(
                f"{use.location}: {use.text} exceeds the limit of {MAX_MACRO_TOKENS} tokens for "
                f"one use of a macro, or of {MAX_EXPANDED_TOKENS} for all. Is it recursive?"
            )
        for token, part in zip(reversed(macro.body), reversed(parts), strict=True):
            tokens = [token._replace(location=use.location)] if part is None else reversed(part)
            self.pending += (a._replace(is_from_macro=True) for a in tokens)

    def include_file(self, command: _Token) -> None:
        """Consume a file name, and push that file if it is in the document's directory."""
        is_package = command.text in (r"\usepackage", r"\RequirePackage")
        self.read_optional_argument()
        name_tokens = self.read_until("}") if self.accept_token("{") else []
        if not name_tokens and self.pending and self.pending[-1].text.isspace():
            self.pending.pop()
            while self.pending and not self.pending[-1].text.isspace():
                name_tokens.append(self.pending.pop())
        text = _join_tokens(name_tokens).replace("\0", "")
        for name in reversed(text.split(",")) if is_package else [text]:
            suffixes = [".sty"] if is_package else [".tex", ""]
            paths = [self.directory / f"{name.strip()}{suffix}" for suffix in suffixes]
            is_inside = all(a.resolve().is_relative_to(self.directory.resolve()) for a in paths)
            if is_inside and (path := next((a for a in paths if a.is_file()), None)):
                self.pending += reversed(self.read_file(path))
            elif not is_package:
                reason = "does not exist" if is_inside else "is outside the document's directory"
                self.source.warnings.append(
                    f"{command.location}: {name} {reason}, and was not read."
                )

    def skip_false_branch(self) -> None:
        r"""Consume tokens through the \else or \fi that matches an \iffalse."""
        depth = 1
        while self.pending and depth:
            text = self.pending.pop().text
            depth += text.startswith(r"\if") and text not in (r"\iff", r"\ifthenelse")
            depth -= text == r"\fi" or (text == r"\else" and depth == 1)

    def expand_document(self) -> Source:
        """Consume every token, and return the expanded text."""
        parts, length = [""], 0
        while self.pending:
            token = self.pending.pop()
            text = token.text
            if not text.startswith("\\"):
                if text.isalpha() and parts[-1].startswith("\\") and parts[-1][-1].isalpha():
                    text = f" {text}"  # \eta and x from two macros must not become \etax
            elif token.is_expandable and text in self.macros:
                self.expand_macro(token)
                continue
            elif text in (*_COMMAND_DEFINITIONS, r"\def", r"\gdef", r"\let") or text in (
                *(r"\DeclareMathOperator", r"\DeclarePairedDelimiter"),
            ):
                self.define_macro(token)
                continue
            elif text in (r"\input", r"\include", r"\subfile", r"\usepackage", r"\RequirePackage"):
                self.include_file(token)
                continue
            elif text == r"\iffalse":
                self.skip_false_branch()
                continue
            elif text in (r"\newenvironment", r"\renewenvironment"):
                self.accept_token("*")
                self.read_argument()
                while self.read_optional_argument() is not None:
                    pass
                self.read_argument()
                self.read_argument()
                continue
            if self.source.locations[-1:] != [token.location]:
                self.source.offsets.append(length)
                self.source.locations.append(token.location)
            parts.append(text)
            length += len(text)
        self.source.text = "".join(parts)
        return self.source


def load_source(path: Path) -> Source:
    """Return the expanded document at `path`. Raise ValueError if it exceeds a limit."""
    return _Expander(path).expand_document()
