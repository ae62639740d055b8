"""Form fields and formset functions that several apps share."""

from collections.abc import Iterable
from datetime import date
from typing import Any

from django import forms

from webapp.core.validation import build_range_validators


class DayField(forms.DateField):
    """A date input, limited to the supported years."""

    widget = forms.DateInput({"type": "date"})
    default_validators = build_range_validators(date(1900, 1, 1), date(8999, 1, 1))


def build_optional_choice_field(empty_label: str, values: Iterable[str]) -> forms.ChoiceField:
    """Return an optional ChoiceField of `values`, whose empty choice is labeled `empty_label`."""
    return forms.ChoiceField(
        choices=[("", empty_label), *((value, value.capitalize()) for value in values)], required=False
    )


def get_filled_rows(formset: Any) -> list[dict[str, Any]]:
    """Return the cleaned data of each row of `formset`, omitting empty values and empty or deleted rows."""
    retained_rows = (row.cleaned_data for row in formset if row not in formset.deleted_forms)
    nonempty_values = (
        {name: value for name, value in row.items() if name != "DELETE" and value not in (None, "")}
        for row in retained_rows
    )
    return [row for row in nonempty_values if row]
