"""docs/api.md lists every public name, signature, command and option."""

import inspect
import re
from pathlib import Path

import pytest
from typer.main import get_command

import combband as cb
from combband.cli import app

API_PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
COMMANDS = get_command(app).commands
# Users subclass, receive or catch these, or another page gives the constructor.
LISTED_WITHOUT_SIGNATURE = {
    "ActionSet",
    "AuditError",
    "Environment",
    "Potential",
    "Projection",
    "ProjectionError",
}


def parse_signature(parameters):
    """Return the signature of a function whose parameter list is the text `parameters`."""
    return inspect.signature(eval(f"lambda {parameters}: None"))


def describe_parameters(signature):
    """Return each parameter's name, kind and default. A callable default is given as `...`."""
    return [
        (p.name, p.kind, ... if inspect.isfunction(p.default) else p.default)
        for p in signature.parameters.values()
    ]


@pytest.mark.parametrize("name", cb.__all__)
def test_public_name_is_listed_with_its_signature(name):
    if name in LISTED_WITHOUT_SIGNATURE:
        assert f"| `{name}` |" in API_PAGE
    else:
        [parameters] = re.findall(rf"`{name}\(([^`]*)\)`", API_PAGE)
        expected = describe_parameters(inspect.signature(getattr(cb, name)))
        assert describe_parameters(parse_signature(parameters)) == expected


@pytest.mark.parametrize("name", COMMANDS)
def test_command_is_listed_with_its_options(name):
    [row] = [line for line in API_PAGE.splitlines() if line.startswith(f"| [`combband {name} ")]
    flags = [flag for p in COMMANDS[name].params for flag in (*p.opts, *p.secondary_opts)]
    options = {flag for flag in flags if flag.startswith("--")}
    assert set(re.findall(r"--[\w-]+", row)) == options
