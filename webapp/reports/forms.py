"""Forms for citizens' reports. Time and location are optional, as the private page asks for them later."""

from datetime import datetime
from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from ml.media.exif import is_clock_unset
from webapp.reports.coordinates import parse_coordinates
from webapp.reports.models import DepthEstimate, Report
from webapp.submissions.forms import TimeZoneField, is_plausible_time
from webapp.submissions.models import LocationSource, Submission, TimeSource

MIN_DISCARD_KEY_LENGTH = 16


class IsoTimeField(forms.Field):
    """Parses an ISO 8601 time, and preserves its offset. A naive time stays naive."""

    def to_python(self, value: Any) -> datetime | None:
        try:
            return datetime.fromisoformat(value.strip()) if value else None
        except ValueError as error:
            raise forms.ValidationError(_("Give the date and time as in 2027-01-31 14:30.")) from error


class ReportDetailsForm(forms.Form):
    """The time, location and depth estimate that a reporter provides, with the photo or later."""

    zone = TimeZoneField(required=False)
    photo_time = IsoTimeField(required=False)  # from the EXIF data, read before the browser downscaled the photo
    when = forms.ChoiceField(choices=[("now", ""), ("earlier", "")], required=False)
    answered_at = IsoTimeField(required=False)  # the time of a "now" answer, if the upload was deferred
    taken_at = IsoTimeField(required=False)
    latitude = forms.FloatField(required=False, min_value=-90, max_value=90)
    longitude = forms.FloatField(required=False, min_value=-180, max_value=180)
    place_source = forms.ChoiceField(choices=LocationSource.choices, required=False)
    whereabouts = forms.CharField(max_length=200, required=False)
    estimate = forms.ChoiceField(choices=DepthEstimate.choices, required=False)

    def apply(self, report: Report) -> None:
        """Copy the cleaned data to `report` and its submission, and save both."""
        cleaned_data, submission = self.cleaned_data, report.submission
        # The photo's capture time takes precedence over the reporter's answer, unless it is implausible.
        if not (submission.taken_at and is_plausible_time(submission.taken_at)):
            submission.taken_at, submission.time_source = None, ""
            self._set_time(submission)
        self._set_location(submission)
        report.whereabouts = cleaned_data["whereabouts"] or report.whereabouts
        report.estimate = cleaned_data["estimate"] or report.estimate
        submission.save()
        report.save()

    def _set_time(self, submission: Submission) -> None:
        """Set the first plausible time among the photo's, the typed one, and that of a "now" answer."""
        cleaned_data, zone = self.cleaned_data, self.cleaned_data["zone"] or submission.zone
        photo_time, is_just_taken = cleaned_data["photo_time"], cleaned_data["when"] == "now"
        if photo_time and is_clock_unset(photo_time):
            photo_time = None
        zone_source = TimeSource.BROWSER_ZONE if cleaned_data["zone"] else TimeSource.SERVER_ZONE
        for time, source in (
            (photo_time, TimeSource.OFFSET_TAG if photo_time and photo_time.tzinfo else zone_source),
            (cleaned_data["taken_at"], TimeSource.TYPED),
            (is_just_taken and cleaned_data["answered_at"], TimeSource.JUST_TAKEN),
            (is_just_taken and submission.created_at, TimeSource.JUST_TAKEN),
        ):
            if time and is_plausible_time(aware_time := time if time.tzinfo else time.replace(tzinfo=zone)):
                if source == TimeSource.JUST_TAKEN:
                    aware_time = aware_time.astimezone(zone)
                # Without the phone's time zone, a naive time stays naive, and so follows the default zone.
                submission.set_time(aware_time if cleaned_data["zone"] or time.tzinfo else time, source)
                return

    def _set_location(self, submission: Submission) -> None:
        """Set the location from the coordinate fields, or else from `whereabouts`. Ignore (0, 0) and invalid values."""
        cleaned_data = self.cleaned_data
        latitude, longitude, source = cleaned_data["latitude"], cleaned_data["longitude"], cleaned_data["place_source"]
        if latitude is None and (parsed_coordinates := parse_coordinates(cleaned_data["whereabouts"])):
            (latitude, longitude), source = parsed_coordinates, ""
        if (
            None not in (latitude, longitude)
            and (latitude or longitude)
            and abs(latitude) <= 90
            and abs(longitude) <= 180
        ):
            submission.latitude, submission.longitude = latitude, longitude
            submission.place_source = source or LocationSource.PIN


class ReportForm(ReportDetailsForm):
    """A new report. `token` makes the upload idempotent, and `exact` allows publishing the exact location."""

    photo = forms.FileField(allow_empty_file=True, error_messages={"required": _("Choose a photo first.")})
    token = forms.CharField(required=False, max_length=100)
    discard_key = forms.CharField(required=False, min_length=MIN_DISCARD_KEY_LENGTH, max_length=100)
    exact = forms.BooleanField(required=False)
    note = forms.CharField(max_length=1000, required=False)  # the page allows 500, and a line break is sent as two


class DiscardForm(forms.Form):
    """The secret key of an upload to discard."""

    discard_key = forms.CharField(min_length=MIN_DISCARD_KEY_LENGTH, max_length=100)
