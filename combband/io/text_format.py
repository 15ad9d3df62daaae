"""Options that override the detection of a table's delimiter, decimal separator and header."""

import json
from dataclasses import dataclass

_DELIMITER_NAMES = {"space": " ", "tab": "\t", "\\t": "\t"}


@dataclass(frozen=True)
class TextFormat:
    """The options of a reader. None means that the value is detected.

    `syntax` is how the user writes an option, for the advice in error messages: "python",
    "read_table", "toml", "arrays", or the prefix of a command-line flag, such as "--point-".
    """

    delimiter: str | None = None
    decimal: str | None = None
    header: bool | None = None
    syntax: str = "python"

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            delimiter = _DELIMITER_NAMES.get(str(self.delimiter), self.delimiter)
            if (
                not isinstance(delimiter, str)
                or len(delimiter) != 1
                or delimiter.isalnum()
                or delimiter in '"\r\n.'
            ):
                raise ValueError(
                    'delimiter must be one punctuation character, "space" or "tab", got '
                    f"{self.delimiter!r}."
                )
            object.__setattr__(self, "delimiter", delimiter)
        if self.decimal not in (None, ".", ","):
            raise ValueError(f'decimal must be "." or ",", got {self.decimal!r}.')
        if not isinstance(self.header, bool | None):
            raise ValueError(f"header must be true or false, got {self.header!r}.")

    @property
    def is_default(self) -> bool:
        """Whether no option is set."""
        return (self.delimiter, self.decimal, self.header) == (None, None, None)

    def format_option(self, name: str, value: object) -> str:
        """Return the option `name` with `value`, written in this format's `syntax`."""
        return format_option(name, value, self.syntax)

    def format_header_advice(self) -> str:
        """Return the error-message sentence that suggests the header option."""
        return (
            f"Use {self.format_option('header', True)} if the row is a header, or "
            f"{self.format_option('header', False)} if it is data."
        )

    def format_decimal_advice(self) -> str:
        """Return the error-message clause that suggests the decimal option."""
        point, comma = (self.format_option("decimal", separator) for separator in ".,")
        return f"Specify the decimal separator with {point} or {comma}"


DETECT_FORMAT = TextFormat()


def format_option(name: str, value: object, syntax: str) -> str:
    """Return an option as the user would type it; `syntax` is as in `TextFormat`."""
    literal = json.dumps(value)
    if syntax == "toml":
        return f"{name} = {literal}"
    if syntax.startswith("--"):
        if value is False:
            return "--undirected" if name == "directed" else f"--no-{syntax[2:]}{name}"
        return f"{syntax}{name}" if value is True else f"{syntax}{name} {literal}"
    if syntax == "arrays":  # a function that has no such option
        return "a NumPy array" if value == "items" else "an index of edges"
    argument = f"{name}={value if isinstance(value, bool) else literal}"
    return f"read_table(path, {argument})" if syntax == "read_table" else argument
