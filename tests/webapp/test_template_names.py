"""Tests statically that each name that a template looks up is defined, even in branches that no test renders."""

import ast
import re
from functools import cache

import pytest
from django.apps import apps
from django.contrib.messages import Message
from django.core.paginator import Page, Paginator
from django.forms import BaseForm, BaseFormSet, BoundField
from django.http import HttpRequest
from django.template import Engine
from django.template.base import Lexer, Origin, Parser, TokenType, Variable

from tests.factories.common import ROOT

TEMPLATE_PATHS = sorted(
    path for pattern in ("templates/**/*.*", "webapp/**/templates/**/*.*") for path in ROOT.glob(pattern)
)
# Context variables and instance attributes that Django defines.
DJANGO_NAMES = {
    *("True", "False", "None", "block", "super", "csrf_token", "messages", "uid", "validlink"),
    *("forloop", "parentloop", "counter", "counter0", "first", "last", "cleaned_data", "paginator"),
}
DJANGO_CLASSES = (BaseForm, BaseFormSet, BoundField, HttpRequest, Message, Page, Paginator)


class RecordingParser(Parser):
    """A template parser that appends each variable and filter argument to `variables`."""

    def __init__(self, source):
        engine, tokens = Engine.get_default(), Lexer(source).tokenize()
        super().__init__(tokens, engine.template_libraries, engine.template_builtins, Origin("source"))
        self.variables = []
        for token in tokens:  # {% blocktranslate %} does not compile the variables in its body
            if token.token_type == TokenType.VAR and "|" not in token.contents:
                self.compile_filter(token.contents)

    def compile_filter(self, token):
        expression = super().compile_filter(token)
        operands = [expression.var, *(value for _, arguments in expression.filters for _, value in arguments)]
        self.variables += [operand for operand in operands if isinstance(operand, Variable) and operand.lookups]
        return expression


@cache
def collect_python_names():
    """Return the source's function, attribute and keyword argument names and strings, but not its local variables."""
    names = set()
    for path in (path for package in ("ml", "tasks", "webapp") for path in (ROOT / package).rglob("*.py")):
        if {"migrations", "training"} & set(path.relative_to(ROOT).parts):
            continue
        for node in ast.walk(ast.parse(path.read_text())):
            match node:
                case ast.FunctionDef(name=name) | ast.keyword(arg=name) | ast.Constant(value=str(name)):
                    names.add(name)
                case ast.Attribute(attr=name, ctx=ast.Store()):
                    names.add(name)
                case ast.ClassDef(body=body) | ast.Module(body=body):
                    assignments = (statement for statement in body if isinstance(statement, ast.Assign | ast.AnnAssign))
                    nodes = (child for assignment in assignments for child in ast.walk(assignment))
                    names.update(child.id for child in nodes if isinstance(child, ast.Name))
    return names


@cache
def collect_django_names():
    """Return the names that Django provides, including generated model attributes such as `get_FIELD_display`."""
    return DJANGO_NAMES.union(*map(dir, (*DJANGO_CLASSES, *apps.get_models())))


@cache
def collect_template_bindings():
    """Return the names that templates bind with `name=value`, `as name` or `for name in`."""
    tags = " ".join(tag for path in TEMPLATE_PATHS for tag in re.findall(r"{%.*?%}", path.read_text()))
    bindings = re.findall(r" (\w+)=| as (\w+)|% for ([\w, ]+?) in ", tags)
    return set(re.findall(r"\w+", " ".join(map(" ".join, bindings))))


def find_undefined_lookups(source):
    """Return the variables in the template `source` that contain a name with no definition."""
    parser = RecordingParser(source)
    parser.parse()
    attribute_names = collect_python_names() | collect_django_names()
    context_names = attribute_names | collect_template_bindings()
    return sorted(
        {
            variable.var
            for variable in parser.variables
            if variable.lookups[0] not in context_names
            or any(name not in attribute_names and not name.isdecimal() for name in variable.lookups[1:])
        }
    )


@pytest.mark.parametrize("path", TEMPLATE_PATHS, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_name_in_a_template_is_defined(path):
    assert find_undefined_lookups(path.read_text()) == []


def test_undefined_names_are_found_in_conditions_loops_and_filter_arguments():
    source = """
        {% if reading.value and reading.typo_1 %}{% for row in typo_2 %}{{ row.0|default:site.typo_3 }}
        {% endfor %}{% endif %}
    """
    assert find_undefined_lookups(source) == ["reading.typo_1", "site.typo_3", "typo_2"]
