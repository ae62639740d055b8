"""Forms for a meter site's counter and replacements, and for the period export."""

from typing import Any, cast

from django import forms

from ml.meter.schema import CounterDetails, MeterDetails
from ml.meter.site import MAX_REPLACEMENTS
from webapp.core.form_fields import DayField, get_filled_rows
from webapp.kinds.meter.replacements import list_replacement_rows
from webapp.site_pages.forms import SiteForm
from webapp.sites.models import Site
from webapp.submissions.forms import WallClockField
from webapp.submissions.models import Media, Reading


class ReplacementForm(forms.Form):
    """One replacement of the meter."""

    time = WallClockField(label="Replaced at")
    last_reading = forms.FloatField(label="Old meter's last reading", required=False)
    first_reading = forms.FloatField(
        label="New meter's first reading", required=False, widget=forms.NumberInput({"placeholder": "0", "step": "any"})
    )


class MeterSiteForm(SiteForm):
    """Edits a meter site's settings."""

    digits = forms.IntegerField(label="Digits before the point", required=False, help_text="Leading zeros included.")
    decimals = forms.IntegerField(label="Digits after it", required=False)
    unit = forms.CharField(required=False, help_text="Such as m3, kWh or bar.")
    most_per_day = forms.FloatField(label="Most use in a day", required=False, help_text="More than this is flagged.")
    serial = forms.CharField(label="Serial number", required=False)
    change_description = "the kind of counter or its serial number"

    def __init__(self, site: Site, photo: Media | None, *args: Any) -> None:
        """Add the replacements formset. For a new site, prefill the fields from the reading of `photo`, if any."""
        super().__init__(site, photo, *args)
        if photo and not site.pk and (reading := Reading.objects.filter(submission=photo.submission_id).first()):
            self.initial = {**self.initial, **_infer_initial_values(reading)}
        rows = list_replacement_rows(site) if site.pk else []
        self.replacements = self.add_formset("replacements", ReplacementForm, rows, MAX_REPLACEMENTS, extra=0)

    def build_settings(self) -> dict[str, Any]:
        """Return the meter's settings, with replacement times interpreted in the site's zone."""
        rows = [
            row | {"time": row["time"].replace(tzinfo=self.site.zone)} for row in get_filled_rows(self.replacements)
        ]
        names = ("digits", "decimals", "unit", "most_per_day", "serial")
        return {name: self.cleaned_data[name] for name in names} | {"replacements": rows}


def _infer_initial_values(reading: Reading) -> dict[str, Any]:
    """Return initial form values (unit, serial number, digit counts) from the meter in `reading`."""
    details: MeterDetails = reading.measurement["details"]
    counter = cast(CounterDetails, details)
    initial: dict[str, Any] = {"unit": reading.unit, "serial": details.get("serial")}
    if digits := counter.get("digits"):
        decimals = sum(digit["decimal"] for digit in digits)
        # An LCD may omit leading zeros, so its digit count is unknown.
        initial |= {"decimals": decimals, "digits": None if counter["style"] == "lcd" else len(digits) - decimals}
    return initial


class PeriodForm(forms.Form):
    """The first and last day of a meter export, inclusive."""

    first = DayField(label="From")
    last = DayField(label="To")
