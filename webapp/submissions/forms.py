"""Forms for uploading a photo, remeasuring it, and editing its time, location and setup."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any, ClassVar, cast
from zoneinfo import ZoneInfo

from django import forms
from django.db import transaction
from django.utils import timezone
from pydantic import ValidationError

from ml.errors import BadInputError
from ml.geometry import Box
from ml.kinds import KINDS, VIDEO_KIND
from ml.optics.plane_map import require_inside_image
from webapp.accounts.models import Team, User
from webapp.core.kind_registry import get_plugin
from webapp.core.validation import format_error_messages
from webapp.sites.form_fields import set_lens_choices
from webapp.sites.models import Site
from webapp.submissions.models import TIME_FIELDS, LocationSource, Media, Submission, TimeSource
from webapp.submissions.reprocessing import enqueue_remeasurement
from webapp.submissions.site_updates import save_site


def is_plausible_time(taken_at: datetime) -> bool:
    """Return whether `taken_at` is in 1900 or later, and at most an hour in the future."""
    return taken_at.year >= 1900 and taken_at <= timezone.now() + timedelta(hours=1)


class TimeZoneField(forms.Field):
    """The browser's time zone, filled in by a script. An unrecognized name is cleaned to None."""

    widget = forms.HiddenInput(attrs={"data-time-zone": True})

    def to_python(self, value: Any) -> ZoneInfo | None:
        try:
            return ZoneInfo(value or "")
        except KeyError, ValueError, OSError:
            return None


class WallClockField(forms.DateTimeField):
    """A naive date and time, which its form reads in a site's zone instead of the request's."""

    widget = forms.DateTimeInput({"type": "datetime-local"}, "%Y-%m-%dT%H:%M")

    def to_python(self, value: Any) -> datetime | None:
        with timezone.override(UTC):  # which has no skipped or repeated hour to reject
            time = super().to_python(value)
        return time and time.replace(tzinfo=None)


class SubjectForm(forms.Form):
    """Selects a photo's subject: a kind, or one of the team's sites, which implies its kind."""

    subject = forms.ChoiceField(label="The photo shows", label_suffix="", required=False)

    def __init__(self, team: Team | None, *args: Any, for_videos: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # A citizen's report stays a flood.
        allowed_kinds = [VIDEO_KIND] if for_videos else list(KINDS) if team else ["flood"]
        self._default_kind = allowed_kinds[0] if len(allowed_kinds) == 1 else ""
        team_sites = team.sites.filter(kind__in=allowed_kinds).order_by("name") if team else ()
        self._sites, kinds = (
            {str(site.pk): site for site in team_sites},
            [(kind, get_plugin(kind).labels.subject) for kind in allowed_kinds],
        )
        kinds = kinds if self._default_kind else [("", "Tell from the photo"), *kinds]
        sites = [(pk, site.name) for pk, site in self._sites.items()]
        cast(forms.ChoiceField, self.fields["subject"]).choices = [*kinds, *([("Your sites", sites)] if sites else [])]

    def resolve_kind_and_site(self) -> tuple[str, Site | None]:
        """Return the selected (kind, site). An empty kind means automatic detection."""
        subject = self.cleaned_data["subject"] or self._default_kind
        site = self._sites.get(subject)
        return site.kind if site else subject, site


class RemeasureForm(SubjectForm):
    """Selects the subject of a remeasurement and, optionally, the pixel (`x`, `y`) of the object to measure."""

    x = forms.FloatField(required=False)
    y = forms.FloatField(required=False)

    def __init__(self, submission: Submission, data: Any = None) -> None:
        initial = {"subject": submission.site_id or submission.kind}
        super().__init__(submission.team, data, initial=initial, for_videos=submission.is_recording)
        self._photo = submission.photo

    def clean(self) -> None:
        """Set `self.tap` to the selected pixel or None. A pixel requires a subject and must be inside the photo."""
        x, y = self.cleaned_data.get("x"), self.cleaned_data.get("y")
        self.tap = None if x is None or y is None else (x, y)
        if self.tap and not self.cleaned_data.get("subject"):
            raise forms.ValidationError("Say what is at that point.")
        if self.tap and not Box(0, 0, self._photo.width, self._photo.height).contains_point(self.tap):
            raise forms.ValidationError("That point is outside the photo.")


class UploadForm(SubjectForm):
    """Uploads one photo, with its subject and the browser's time zone."""

    # `read_image_header` provides the error message for an empty file.
    photo = forms.FileField(allow_empty_file=True, error_messages={"required": "Choose a photo first."})
    zone = TimeZoneField(required=False)


class TimeAndLocationForm(forms.Form):
    """Edits a submission's capture time and coordinates."""

    UPDATED_FIELDS = (*TIME_FIELDS, "latitude", "longitude", "place_source")

    taken_at = WallClockField(required=False)
    latitude = forms.FloatField(required=False, min_value=-90, max_value=90)
    longitude = forms.FloatField(required=False, min_value=-180, max_value=180)
    from_device = forms.BooleanField(required=False, widget=forms.HiddenInput)

    def __init__(self, submission: Submission, data: Any = None) -> None:
        zoned_time = submission.zoned_time
        displayed_time = zoned_time.replace(tzinfo=None, second=0, microsecond=0) if zoned_time else None
        super().__init__(
            data,
            initial={"taken_at": displayed_time, "latitude": submission.latitude, "longitude": submission.longitude},
        )
        self.submission = submission
        self.fields["taken_at"].label = f"Taken at, in {submission.zone}"

    def clean(self) -> None:
        """Require both coordinates or neither, and a plausible capture time."""
        cleaned_data = self.cleaned_data
        if not self.errors and (cleaned_data["latitude"] is None) != (cleaned_data["longitude"] is None):
            raise forms.ValidationError("Give both a latitude and a longitude, or neither.")
        entered_time = cleaned_data.get("taken_at") if "taken_at" in self.changed_data else None
        if entered_time and not is_plausible_time(entered_time.replace(tzinfo=self.submission.zone)):
            self.add_error("taken_at", "A photo can't have been taken then.")

    def apply_changes(self) -> None:
        """Copy the changed fields and their sources to the submission, without saving it."""
        submission, cleaned_data = self.submission, self.cleaned_data
        if "taken_at" in self.changed_data:
            if cleaned_data["taken_at"]:
                submission.set_time(cleaned_data["taken_at"], TimeSource.TYPED)
            else:
                submission.taken_at, submission.time_source, submission.wall_clock = None, "", ""
            submission.time_warning = ""
        if {"latitude", "longitude"} & set(self.changed_data):
            submission.latitude, submission.longitude = cleaned_data["latitude"], cleaned_data["longitude"]
            source = LocationSource.DEVICE if cleaned_data["from_device"] else LocationSource.PIN
            submission.place_source = "" if cleaned_data["latitude"] is None else source


class SetupForm(forms.Form):
    """Edits a submission's overrides of its site's settings. Each kind's subclass adds the fields."""

    keep = forms.BooleanField(label="Keep this for the site's other files", required=False)
    corner_instructions: ClassVar[dict[str, str]]  # by the name of the corners field

    def __init__(self, submission: Submission, data: Any = None) -> None:
        self.submission, self._site_settings = submission, submission.get_site_settings()
        current_settings = (
            self._site_settings.model_dump(mode="json") | submission.setup if self._site_settings else submission.setup
        )
        with suppress(BadInputError):
            current_settings = settings.model_dump(mode="json") if (settings := submission.get_settings()) else {}
        super().__init__(data, initial=self.build_initial(current_settings))
        set_lens_choices(self, submission.team)
        self.order_fields([name for name in self.fields if name != "keep"])
        if not submission.site:
            del self.fields["keep"]

    def build_initial(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return the form's initial values for `settings`, which are in the site file's format."""
        return settings

    def build_site_settings(self, merged: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
        """Return the settings that `keep` saves to the site, from the `merged` ones and the site's `stored` ones."""
        return merged

    def list_corner_fields(self) -> list[tuple[str, Media]]:
        """Return (field name, media) for each corners field and the image on which it is clicked."""
        return [("corners", self.submission.photo)]

    def build_settings(self) -> dict[str, Any]:
        """Return the cleaned data as a dict in the site file's format."""
        raise NotImplementedError

    def clean(self) -> None:
        """Validate that the corners are inside their images, and that the merged settings are valid."""
        if self.errors:
            return
        site_settings = self._site_settings.model_dump(mode="json") if self._site_settings else {}
        try:
            for name, media in self.list_corner_fields():
                require_inside_image(self.cleaned_data[name], media.width, media.height, "corner")
            self._merged_settings = KINDS[self.submission.kind].site_class.model_validate(
                site_settings | self.build_settings()
            )
        except BadInputError as error:
            raise forms.ValidationError(str(error)) from error
        except ValidationError as error:
            raise forms.ValidationError(format_error_messages(error)) from error

    @transaction.atomic
    def save(self, author: User) -> None:
        """Store the overrides and enqueue a remeasurement. If `keep` is checked, save them to the site instead."""
        submission, site, merged = self.submission, self.submission.site, self._merged_settings.model_dump(mode="json")
        submission.refresh_from_db(fields=["setup"])
        provided, site_settings = (
            self.build_settings(),
            self._site_settings.model_dump(mode="json") if self._site_settings else {},
        )
        if site and self.cleaned_data["keep"]:
            version = site.get_effective_version(submission.taken_at or submission.created_at)
            site_settings = self.build_site_settings(merged, site_settings)
            save_site(
                site,
                type(self._merged_settings).model_validate(site_settings),
                author,
                version.valid_from if version else None,
            )
        # Store only the values that differ from the site's, so that the others follow later changes to the site.
        overrides = {
            name: merged[name] for name in provided if name not in site_settings or merged[name] != site_settings[name]
        }
        submission.setup = {name: value for name, value in submission.setup.items() if name not in provided} | overrides
        enqueue_remeasurement(submission, submission.kind, site)
