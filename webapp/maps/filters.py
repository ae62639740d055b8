"""Forms that select the reports of a map, list or feed from query parameters."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from django import forms
from django.db.models import Q, QuerySet
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.translation import gettext_lazy as _

from ml.geometry import Box, Point
from webapp.accounts.models import User
from webapp.options.models import Hours, Options
from webapp.review.models import Review
from webapp.submissions.models import Reading
from webapp.submissions.severity import RECEDED_LEVEL
from webapp.submissions.spatial_filters import build_box_filter, filter_by_area

MAX_POLYGON_VERTICES = 30


class CoordinatesField(forms.CharField):
    """Parses comma-separated degrees into a list of (longitude, latitude) points."""

    def __init__(self, min_points: int, max_points: int, error_message: str) -> None:
        super().__init__(required=False, max_length=50 * max_points, widget=forms.HiddenInput)
        self._valid_lengths, self._error_message = range(2 * min_points, 2 * max_points + 1, 2), error_message

    def clean(self, value: Any) -> list[Point]:
        """Return the (longitude, latitude) points. Raise ValidationError for an invalid number or point count."""
        text = super().clean(value)
        try:
            numbers = np.array(text.split(",") if text else [], float)
        except ValueError as error:
            raise forms.ValidationError(self._error_message) from error
        if text and (len(numbers) not in self._valid_lengths or not (np.abs(numbers) < 1e4).all()):
            raise forms.ValidationError(self._error_message)
        return [(x, y) for x, y in numbers.reshape(-1, 2).tolist()]


class TimeBoundField(forms.DateTimeField):
    """One end of a time range. A time with no offset is in the active zone, the town's.

    Where daylight saving time makes it ambiguous, the range includes both instants.
    """

    widget = forms.DateTimeInput({"type": "datetime-local"})

    def __init__(self, label: Any, *, is_end: bool) -> None:
        super().__init__(label=label, required=False)
        self._is_end = is_end

    def to_python(self, value: Any) -> datetime | None:
        """Return an aware datetime. A local time that daylight saving makes ambiguous resolves to the wider range."""
        with suppress(ValueError, OverflowError):
            if (time := parse_datetime(value or "")) and time.tzinfo is None:
                zone = timezone.get_current_timezone()
                instants = [time.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
                return max(instants) if self._is_end else min(instants)
        parsed: datetime | None = super().to_python(value)
        return parsed


class MapFilter(forms.Form):
    """The time range and viewport of a map. `since` and `until` take precedence over `hours`."""

    # The names of the Reading fields that hold the coordinates.
    LONGITUDE_FIELD: str
    LATITUDE_FIELD: str

    hours = forms.TypedChoiceField(label=_("Photos from"), choices=Hours.choices, coerce=int)
    since = TimeBoundField(_("From"), is_end=False)
    until = TimeBoundField(_("To"), is_end=True)
    bbox = CoordinatesField(2, 2, "Give west,south,east,north in degrees.")
    zoom = forms.IntegerField(required=False, min_value=0, max_value=22, widget=forms.HiddenInput)

    def __init__(self, query: dict[str, str]) -> None:
        super().__init__({"hours": Options.get_current().hours} | query, label_suffix="")

    def clean(self) -> None:
        for name in ("since", "until"):
            if (time := self.cleaned_data.get(name)) and not 1900 <= time.year < 9999:
                self.add_error(name, "Give a year from 1900 on.")

    def get_readings(self) -> QuerySet[Reading]:
        """Return the readings in the time range and bounding box. The form must be valid."""
        cleaned_data, conditions = self.cleaned_data, Q()
        # Reports display their time to the minute, so each bound includes its whole minute.
        if cleaned_data["since"]:
            conditions &= Q(taken_at__gte=cleaned_data["since"].replace(second=0, microsecond=0))
        if cleaned_data["until"]:
            conditions &= Q(taken_at__lte=cleaned_data["until"].replace(second=59, microsecond=999_999))
        if cleaned_data["hours"] and not conditions:
            conditions &= Q(taken_at__gte=timezone.now() - timedelta(hours=cleaned_data["hours"]))
        if cleaned_data["bbox"]:
            conditions &= build_box_filter(
                Box(*cleaned_data["bbox"][0], *cleaned_data["bbox"][1]), self.LONGITUDE_FIELD, self.LATITUDE_FIELD
            )
        return Reading.objects.filter(conditions)


class PublicFilter(MapFilter):
    """Selects published reports by their public coordinates."""

    LONGITUDE_FIELD, LATITUDE_FIELD = "public_longitude", "public_latitude"

    def get_readings(self) -> QuerySet[Reading]:
        return super().get_readings().filter(published=True)


class StaffFilter(MapFilter):
    """Selects the flood readings that a user can access by exact coordinates, review state and polygon."""

    LONGITUDE_FIELD, LATITUDE_FIELD = "longitude", "latitude"
    REVIEW_FILTERS = {
        "": ("All but rejected", ~Q(decision=Review.Decision.REJECTED)),
        "unreviewed": ("Unreviewed", Q(decision="")),
        "accepted": ("Accepted", Q(decision__in=Review.ACCEPTING_DECISIONS)),
        "standing": ("Not rejected or receded", ~Q(decision=Review.Decision.REJECTED) & ~Q(shade=RECEDED_LEVEL)),
        "rejected": ("Rejected", Q(decision=Review.Decision.REJECTED)),
    }

    show = forms.ChoiceField(choices=[(key, name) for key, (name, _) in REVIEW_FILTERS.items()], required=False)
    area = CoordinatesField(
        3, MAX_POLYGON_VERTICES, f"An area is 3 to {MAX_POLYGON_VERTICES} corners, each longitude,latitude."
    )

    def __init__(self, query: dict[str, str], user: User) -> None:
        super().__init__(query)
        self._user = user

    def get_readings(self) -> QuerySet[Reading]:
        """Return the located flood readings that the user may see and that match the time, review and area filters."""
        located = super().get_readings().filter(kind="flood", latitude__isnull=False)
        readings = (located & Reading.objects.filter_visible_to(self._user)).filter(
            self.REVIEW_FILTERS[self.cleaned_data["show"]][1]
        )
        return filter_by_area(readings, polygon) if (polygon := self.cleaned_data["area"]) else readings
