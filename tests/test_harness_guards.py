"""Tests for the checks that apply to every test: undefined template variables and unmarked model loading."""

from types import SimpleNamespace

import pytest
from django.template import Context, Template

from ml.pipeline import Pipeline
from ml.settings import ModelSettings


def render_template(source):
    return Template(source).render(Context({"site": SimpleNamespace(name="Weir", owner=None), "options": {}}))


@pytest.mark.parametrize(
    "source",
    [
        "{{ typo }}",
        "{{ site.typo }}",
        "{{ site.typo|default:1 }}",
        "{{ options.typo }}",
        "{{ options.typo|default_if_none:1 }}",
        "{% if site.name and site.typo %}{% endif %}",
        "{% for row in site.typo %}{% endfor %}",
    ],
)
def test_an_undefined_template_variable_fails_the_test(source):
    with pytest.raises(pytest.fail.Exception, match="has no 'typo'"):
        render_template(source)


def test_optional_template_lookups_render_as_in_production():
    source = "{{ site.name }}{{ site.owner.name }}{% if options.unit or error %}!{% endif %} {{ title|default:'none' }}"
    assert render_template(source) == "Weir none"


@pytest.mark.parametrize("kind", ["gauge", "meter", "tank"])
def test_loading_a_model_fails_a_test_without_the_models_marker(kind):
    with pytest.raises(pytest.fail.Exception, match=r"pytest\.mark\.models"):
        Pipeline(ModelSettings(device="cpu")).load(kind)
