"""Form fields that the plane and tank forms share."""

import math
from typing import Any

from django import forms

from ml.geometry import Point
from ml.optics.chessboard import parse_board_size
from webapp.accounts.models import Team


class PointsField(forms.Field):
    """A list of (x, y) points, entered as "x,y x,y"."""

    widget = forms.TextInput({"placeholder": "x,y x,y …", "autocomplete": "off", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return " ".join(f"{x:g},{y:g}" for x, y in value) if isinstance(value, list) else value

    def to_python(self, value: Any) -> list[Point]:
        """Parse "x,y x,y" into a list of points. Raise ValidationError if one is malformed or not finite."""
        pairs = (value or "").replace(";", " ").replace(", ", ",").split()
        try:
            points = [(float(x), float(y)) for x, y in (pair.split(",") for pair in pairs)]
        except ValueError:
            raise forms.ValidationError(
                "Write each point as x,y with spaces between points, as in 120,80.5 900,75."
            ) from None
        if not all(math.isfinite(x + y) for x, y in points):
            raise forms.ValidationError("A point is not a number.")
        return points


class GridField(forms.CharField):
    """The dimensions of a grid, normalized to the form "9x6"."""

    def to_python(self, value: Any) -> str:
        try:
            return "{}x{}".format(*parse_board_size(value)) if super().to_python(value) else ""
        except ValueError as error:
            raise forms.ValidationError(f"{str(error).capitalize()}.") from error


class LensField(forms.ChoiceField):
    """A choice among a team's calibrations. Its cleaned value is the lens's parameters, or None."""

    def __init__(self, **options: Any) -> None:
        super().__init__(required=False, **options)
        self._lenses: dict[str, Any] = {}

    def set_choices(self, team: Team | None) -> None:
        """Set the choices to the completed calibrations of `team`."""
        calibrations = list(team.calibrations.filter(lens__isnull=False).order_by("name")) if team else []
        self._lenses = {str(calibration.pk): calibration.lens for calibration in calibrations}
        self.choices = [
            ("", "Not calibrated"),
            *((str(calibration.pk), calibration.name) for calibration in calibrations),
        ]

    def prepare_value(self, value: Any) -> Any:
        """Convert stored lens parameters to the key of the matching choice."""
        return next((pk for pk, lens in self._lenses.items() if lens == value), value)

    def clean(self, value: Any) -> Any:
        return self._lenses.get(super().clean(value))


def set_lens_choices(form: forms.BaseForm, team: Team | None) -> None:
    """Set the choices of each LensField in `form` to the calibrations of `team`."""
    for field in form.fields.values():
        if isinstance(field, LensField):
            field.set_choices(team)
