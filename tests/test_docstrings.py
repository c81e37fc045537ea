"""Each public function's docstring describes every argument, and has an example."""

import doctest
import inspect

import griffe
import pytest

from tests.test_docs import PUBLIC

FUNCTIONS = {path: item for path, item in PUBLIC.items() if inspect.isfunction(item)}


def described_arguments(function):
    """The names under ``Args:``, where several may share a line, as in ``user, item: ...``."""
    sections = griffe.Docstring(inspect.getdoc(function)).parse("google", warnings=False)
    return {
        name.strip(" *")
        for section in sections
        if section.kind is griffe.DocstringSectionKind.parameters
        for argument in section.value
        for name in argument.name.split(",")
    }


@pytest.mark.parametrize("path", FUNCTIONS)
def test_a_docstring_names_every_argument_and_has_an_example(path):
    function = FUNCTIONS[path]
    assert described_arguments(function) == set(inspect.signature(function).parameters)
    assert doctest.DocTestParser().get_examples(inspect.getdoc(function))
