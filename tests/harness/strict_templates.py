"""Makes undefined variables in this project's templates fail the test, where Django would render nothing.

Django's `string_if_invalid` does not apply in {% if %} and {% for %}, and it breaks the `default` filter.
"""

from collections.abc import Mapping
from contextlib import contextmanager
from copy import copy
from dataclasses import dataclass
from unittest.mock import patch

import pytest
from django.template.base import FilterExpression, Variable, VariableDoesNotExist
from django.template.context import BaseContext
from django.utils.datastructures import MultiValueDict

# Lookups, or their prefixes, that templates deliberately output as empty text when undefined.
OPTIONAL_LOOKUPS = ("batch.pk", "details.marks", "draft.error", "draft.pose", "form_values.", "submission.setup.ranges")


def is_optional_lookup(expression, container, is_condition):
    """Return whether `expression` may be undefined, given the `container` in which its lookup failed.

    An attribute of an object is always required. A context variable or dictionary key is optional in a condition or
    loop, and before the `default` filter. Form data and the attributes of None are always optional.
    """
    filter_names = {function.__name__ for function, _ in expression.filters}
    if container is None or isinstance(container, MultiValueDict):
        return "default_if_none" not in filter_names  # it has no effect, as an undefined variable becomes ""
    is_undefined_parent = isinstance(container, str) and not container  # bound by {% with %} or {% include %}
    if not (is_undefined_parent or isinstance(container, BaseContext | Mapping)):
        return False
    return is_condition or "default" in filter_names or expression.token.startswith(OPTIONAL_LOOKUPS)


@dataclass
class CheckedVariable:
    """A proxy for the variable of `expression` that fails the test if a required lookup fails."""

    expression: FilterExpression
    is_condition: bool

    def resolve(self, context):
        try:
            return self.expression.var.resolve(context)
        except VariableDoesNotExist as error:
            name, container = error.params
            template = context.render_context.template
            is_library_template = "site-packages" in template.origin.name
            if not is_library_template and not is_optional_lookup(self.expression, container, self.is_condition):
                pytest.fail(
                    f"{self.expression.token} is undefined while rendering {template.name}: "
                    f"{type(container).__name__} has no {name!r}. If that is intended, add the `default` filter."
                )
            raise


@contextmanager
def enable_strict_templates():
    """Within this context, fail the current test if a template of this project has an undefined, required variable."""
    original_resolve = FilterExpression.resolve

    def resolve_strictly(expression, context, ignore_failures=False):
        if isinstance(expression.var, Variable):
            checked_expression = copy(expression)
            checked_expression.var = CheckedVariable(expression, ignore_failures)
            expression = checked_expression
        return original_resolve(expression, context, ignore_failures)

    with patch.object(FilterExpression, "resolve", resolve_strictly):
        yield
