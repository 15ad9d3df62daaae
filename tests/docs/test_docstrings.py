"""Every public function, class and method has a numpydoc docstring that matches its signature."""

import ast
import inspect
from functools import cached_property
from textwrap import dedent

import pytest
from numpydoc.docscrape import NumpyDocString

import combband as cb
from combband.prover import script


def collect_public_objects():
    """Return the exported functions and classes, and their public methods, by qualified name."""
    exported = [getattr(module, name) for module in (cb, script) for name in module.__all__]
    methods = [
        method
        for cls in filter(inspect.isclass, exported)
        for name, method in inspect.getmembers(cls, inspect.isroutine)
        if not name.startswith("_") and not isinstance(method, cached_property)
    ]
    # A constant has no docstring, and sympy documents the names that are re-exported from it.
    return {
        f"{value.__module__}.{value.__qualname__}": value
        for value in exported + methods
        if (inspect.isclass(value) or inspect.isroutine(value))
        and (getattr(value, "__module__", None) or "").startswith("combband.")
    }


def get_parameter_names(value):
    """Return the parameters that a caller passes to a function, method or constructor."""
    if inspect.isclass(value) and not inspect.isfunction(value.__init__):
        return []  # the constructor is inherited from a built-in type
    return [name for name in inspect.signature(value).parameters if name != "self"]


def parse_docstring(value):
    """Return the sections of a docstring. An override that has none inherits the base method's."""
    definitions = [value]
    class_name, _, name = value.__qualname__.rpartition(".")
    if owner := getattr(inspect.getmodule(value), class_name, None):
        definitions += [vars(base)[name] for base in owner.__mro__[1:] if name in vars(base)]
    parsed = [NumpyDocString(inspect.getdoc(definition) or "") for definition in definitions]
    return next((doc for doc in parsed if doc["Parameters"] or doc["Returns"]), parsed[0])


def find_docstring_errors(value):
    """Return the differences between the docstring of `value` and its definition."""
    sections = parse_docstring(value)
    errors = [] if any(sections["Summary"]) else ["no summary"]

    documented = [
        name.strip().lstrip("\\*")
        for parameter in sections["Parameters"]
        for name in parameter.name.split(",")
    ]
    if documented != (expected := get_parameter_names(value)):
        errors.append(f"Parameters lists {documented}, but the signature has {expected}")
    errors += [f"{p.name} has no description" for p in sections["Parameters"] if not p.desc]

    if not inspect.isclass(value):
        [definition] = ast.parse(dedent(inspect.getsource(value))).body
        # A context manager that yields None has no result either.
        returns_value = ast.unparse(definition.returns) not in ("None", "Iterator[None]")
        if returns_value and not (sections["Returns"] or sections["Yields"]):
            errors.append("no Returns section")
    return errors


PUBLIC_OBJECTS = collect_public_objects()


def test_functions_classes_and_methods_are_collected():
    for value in (cb.project, cb.MSets, cb.Projection.certify, script.claim):
        assert value in PUBLIC_OBJECTS.values()


@pytest.mark.parametrize("name", PUBLIC_OBJECTS)
def test_docstring_matches_signature(name):
    assert find_docstring_errors(PUBLIC_OBJECTS[name]) == []


def test_incomplete_docstring_is_reported():
    def scale_value(value: float, factor: float) -> float:
        """Multiply two numbers.

        Parameters
        ----------
        value
        """
        return value * factor

    assert find_docstring_errors(scale_value) == [
        "Parameters lists ['value'], but the signature has ['value', 'factor']",
        "value has no description",
        "no Returns section",
    ]
