"""What the HTML reports share: escaping templates, and MathML."""

from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from latex2mathml.converter import convert
from markupsafe import Markup


def create_template_environment() -> Environment:
    """Return an environment that loads the bundled templates and escapes all text."""
    return Environment(
        loader=PackageLoader("combband.verification"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


@cache
def convert_to_mathml(latex: str) -> Markup:
    """Return the MathML of `latex`, which must come from the LaTeX printer and not from a user."""
    return Markup(convert(latex, display="block"))
