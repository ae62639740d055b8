"""Forms for a gauge site's staffs, rating and marks, and for resolving an ambiguous reading."""

from typing import Any, get_args

from django import forms

from ml.errors import BadInputError
from ml.gauge.rating import MAX_RATING_ROWS, DischargeUnit, Rating
from ml.gauge.rating_text import RatingText, parse_rating_text
from ml.gauge.site import MAX_MARKS, MAX_STAFFS
from webapp.core.form_fields import get_filled_rows
from webapp.site_pages.forms import SiteForm
from webapp.sites.models import Site
from webapp.submissions.models import Media


class StaffForm(forms.Form):
    """One staff of a gauge site."""

    name = forms.CharField(max_length=50, required=False)
    base_elevation = forms.FloatField(label="Elevation of its zero", required=False)
    lowest = forms.FloatField(
        label="Lowest reading", required=False, widget=forms.NumberInput({"placeholder": "0", "step": "any"})
    )
    highest = forms.FloatField(label="Highest reading", required=False)


class MarkForm(forms.Form):
    """One mark: a pixel of the reference photo with a known staff reading."""

    value = forms.FloatField(label="Reading at the mark")
    staff = forms.CharField(label="Staff, if several", max_length=50, required=False)
    x = forms.FloatField(label="Pixels from the left")
    y = forms.FloatField(label="Pixels from the top")


class RatingField(forms.CharField):
    """Two columns, typed or pasted from a spreadsheet, or a USGS rating file."""

    widget = forms.Textarea({"rows": 6, "placeholder": "0.20  0.35\n0.50  2.10\n1.00  8.40", "spellcheck": "false"})

    def prepare_value(self, value: Any) -> Any:
        return "\n".join(f"{a:.15g}\t{b:.15g}" for a, b in value) if isinstance(value, list) else value

    def clean(self, value: Any) -> RatingText:
        try:
            return parse_rating_text(super().clean(value))
        except BadInputError as error:
            raise forms.ValidationError(str(error)) from error


class GaugeSiteForm(SiteForm):
    """Edits a gauge site's settings."""

    unit = forms.ChoiceField(choices=[("m", "Metres"), ("ft", "Feet")], help_text="Of the staffs and their elevations.")
    rating_table = RatingField(
        label="Stage and discharge, a pair a line", required=False, max_length=40 * MAX_RATING_ROWS
    )
    rating_stage = forms.ChoiceField(
        label="The stage is",
        choices=[("reading", "The staff's reading"), ("elevation", "An elevation")],
        required=False,
    )
    rating_unit = forms.ChoiceField(
        label="The discharge is in", choices=[(unit, unit) for unit in get_args(DischargeUnit)], required=False
    )
    rating_interpolation = forms.ChoiceField(
        label="Interpolation", choices=[("linear", "Linear"), ("logarithmic", "Logarithmic")], required=False
    )
    rating_offset = forms.FloatField(
        label="Offset", required=False, help_text="For logarithmic interpolation: the stage of zero flow."
    )
    rating_breakpoints = RatingField(
        label="Further offsets",
        required=False,
        help_text="On each line, a stage and the offset above it.",
        widget=forms.Textarea({"rows": 2, "spellcheck": "false"}),
    )
    change_description = "a staff, the camera or the rating"

    def __init__(self, site: Site, photo: Media | None, *args: Any) -> None:
        super().__init__(site, photo, *args)
        self.initial = {
            **self.initial,
            **{f"rating_{key}": value for key, value in (self.current_settings.get("rating") or {}).items()},
        }
        reference_name = self.current_settings.get("reference")
        reference_media = Media.objects.filter(submission__team=site.team, original=reference_name)
        self.reference = photo or (reference_media.first() if reference_name else None)
        marks = (
            self.current_settings["marks"] if self.reference and self.reference.original.name == reference_name else []
        )
        self.staffs = self.add_formset(
            "staffs", StaffForm, self.current_settings.get("staffs", []), MAX_STAFFS, extra=1
        )
        self.marks = self.add_formset("marks", MarkForm, marks, MAX_MARKS, extra=0 if marks else 2)

    def build_settings(self) -> dict[str, Any]:
        """Return the gauge's settings. Raise ValidationError if a mark is outside the reference photo."""
        staffs, marks, photo = get_filled_rows(self.staffs), get_filled_rows(self.marks), self.reference
        if photo and any(mark["x"] > photo.width or mark["y"] > photo.height for mark in marks):
            raise forms.ValidationError("A mark is outside the reference photo.")
        reference = photo.original.name if photo and marks else None
        settings = {"unit": self.cleaned_data["unit"], "staffs": staffs or [{}], "marks": marks, "reference": reference}
        return settings | {"rating": self._build_rating()}

    def confirm_settings(self) -> None:
        """Ask before a new reference photo that has no marks erases a gauge's stored ones."""
        loses_marks = self.current_settings.get("marks") and not self.settings.model_dump()["marks"]
        if self.photo and loses_marks and "remove_marks" not in self.data:
            self.fields["remove_marks"] = forms.BooleanField(label="Remove the site's marks", required=False)
            raise forms.ValidationError(
                f"This photo has no marks, so saving would remove the site's "
                f"{len(self.current_settings['marks'])} marks, and the "
                "readings that rely on them would lose their values. Click marks on the photo, or tick "
                "“Remove the site's marks”."
            )

    def _build_rating(self) -> dict[str, Any] | None:
        """Return the rating's settings. Whatever the pasted text states overrides the form's other rating fields."""
        rating = {key: value for key in Rating.model_fields if (value := self.cleaned_data[f"rating_{key}"])}
        pasted: RatingText = rating["table"]
        if not pasted.rows:
            return None
        return rating | {"breakpoints": rating["breakpoints"].rows} | pasted.to_settings(self.cleaned_data["unit"])


class DisambiguationForm(forms.Form):
    """The staff and the integer part (`whole`), with the IDs of the run and review that the user saw."""

    run = forms.IntegerField()
    review = forms.IntegerField(required=False)
    staff = forms.CharField(required=False)
    whole = forms.IntegerField(min_value=-1000, max_value=10_000)
