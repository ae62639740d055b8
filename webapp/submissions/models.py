"""Models for a submission, its files, its measurement history and its current reading."""

import hashlib
import uuid
from datetime import datetime, timedelta, timezone
from typing import Any, Self
from zoneinfo import ZoneInfo

from django.db import models
from django.urls import reverse
from django.utils.timezone import now
from pydantic import ValidationError

from ml.errors import BadInputError
from ml.kinds import KINDS
from ml.measurement import Measurement, SiteSettings, Status
from ml.site_loader import format_validation_errors
from webapp.accounts.models import Role, Team, User
from webapp.core.kind_registry import KindPlugin, get_plugin
from webapp.core.models import AppendOnly
from webapp.options.time_zones import get_town_zone
from webapp.sites.models import Site, SiteVersion


class Origin(models.TextChoices):
    """How a submission was created."""

    CITIZEN = "citizen"
    STAFF = "staff"
    SAMPLE = "sample"  # a synthetic image, not a record of a real event
    TABLE = "table"  # an imported historical reading, which has no photo


class TimeSource(models.TextChoices):
    """The source of a submission's capture time and UTC offset."""

    OFFSET_TAG = "offset_tag", "from the photo"
    GPS = "gps", "from the photo's GPS clock"
    SITE_ZONE = "site_zone", "the camera's clock, read in the site's time zone"
    BROWSER_ZONE = "browser_zone", "the camera's clock, read in the uploader's time zone"
    SERVER_ZONE = "server_zone", "the camera's clock, read in the town's time zone"
    ARRIVAL_ZONE = "arrival_zone", "the camera's clock, read in the time zone that matches when its frames arrive"
    FILE_NAME = "file_name", "from the file's name"
    ARRIVAL = "arrival", "when the camera sent it"
    TYPED = "typed", "typed in"
    JUST_TAKEN = "just_taken", "just taken, said the reporter"


class LocationSource(models.TextChoices):
    """The source of a submission's coordinates."""

    PHOTO = "photo", "from the photo"
    DEVICE = "device", "from the device"
    PIN = "pin", "set by hand"


class SiteSource(models.TextChoices):
    """How a submission's site was determined."""

    CHOSEN = "chosen", "chosen"
    NAME = "name", "by its folder or file name"
    SERIAL = "serial", "by the serial number"
    POSITION = "position", "by its position"


TIME_FIELDS = ("taken_at", "utc_offset_minutes", "time_source", "wall_clock", "time_warning")
# The fields that change when a submission's site changes.
SITE_FIELDS = ("site", "site_source", "site_doubt", "candidates", *TIME_FIELDS)


class VisibleQuerySet[Row: models.Model](models.QuerySet[Row]):
    """A queryset of rows that have a `team`, with a permission filter."""

    def filter_visible_to(self, user: User) -> Self:
        """Return the rows of the user's team and, except for an analyst, citizens' reports, which have no team."""
        team_filter = models.Q(team=user.team_id)
        return self.filter(team_filter if user.role == Role.ANALYST else team_filter | models.Q(team=None))


class Submission(models.Model):
    """An uploaded photo or recording, or an imported reading, with its time, location and site."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    origin = models.CharField(max_length=16, choices=Origin)
    kind = models.CharField(max_length=16, blank=True)  # empty until the kind is detected
    team = models.ForeignKey(Team, models.PROTECT, null=True, blank=True)  # a citizen has none
    author = models.ForeignKey(User, models.SET_NULL, null=True, blank=True)
    site = models.ForeignKey(Site, models.PROTECT, null=True, blank=True)
    # Empty until a site is matched or selected.
    site_source = models.CharField(max_length=16, choices=SiteSource, blank=True)
    site_doubt = models.CharField(max_length=200, blank=True)  # why the site match is ambiguous
    candidates = models.JSONField(default=list, blank=True)  # primary keys of the candidate sites
    path = models.CharField(max_length=500, blank=True)  # the uploader's file path, including directories
    browser_zone = models.CharField(max_length=64, blank=True)
    # The CSV import that created this submission, if any.
    sheet = models.ForeignKey("sheets.Sheet", models.PROTECT, null=True, blank=True, related_name="submissions")
    setup = models.JSONField(default=dict, blank=True)  # site file keys that override the site's settings
    tracks = models.FileField(max_length=200, blank=True)  # a recording's fish tracks
    idempotency_key = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    taken_at = models.DateTimeField(null=True, blank=True)
    utc_offset_minutes = models.SmallIntegerField(default=0)  # of local time at the capture location
    time_source = models.CharField(max_length=16, choices=TimeSource, blank=True)
    # ISO 8601, if the time came with no stated offset and so follows `zone`. An offset here is only inferred.
    wall_clock = models.CharField(max_length=40, blank=True)
    time_warning = models.CharField(max_length=200, blank=True)  # why the file's own time is not used
    latitude = models.FloatField(null=True, blank=True)
    longitude = models.FloatField(null=True, blank=True)
    place_source = models.CharField(max_length=16, choices=LocationSource, blank=True)  # the source of the coordinates
    # An earlier submission of which this one is an exact or near duplicate.
    twin = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="+")

    objects = VisibleQuerySet["Submission"].as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["team", "-created_at", "origin"]),
            models.Index(fields=["site", "created_at"]),
            models.Index(fields=["site", "tracks"]),
            models.Index(fields=["team", "site_source", "kind"]),
        ]

    def __str__(self) -> str:
        return f"{self.kind} submission {self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("submission", args=[self.pk])

    @property
    def photo(self) -> Media:
        """The first media: the photo, or a recording's first clip."""
        return self.media.all()[0]

    @property
    def is_recording(self) -> bool:
        return self.photo.seconds is not None

    @property
    def plugin(self) -> KindPlugin:
        return get_plugin(self.kind)

    @property
    def zone(self) -> ZoneInfo:
        return self.site.zone if self.site else get_town_zone()

    @property
    def zoned_time(self) -> datetime | None:
        """`taken_at` in `zone`, as pages display it."""
        return self.taken_at.astimezone(self.zone) if self.taken_at else None

    @property
    def local_time(self) -> datetime | None:
        """`taken_at` with the UTC offset of the capture location."""
        return self.taken_at.astimezone(timezone(timedelta(minutes=self.utc_offset_minutes))) if self.taken_at else None

    @property
    def listed_at(self) -> datetime:
        """The time to sort by: the capture time, or else the upload time."""
        return self.taken_at or self.created_at

    def get_site_version(self) -> SiteVersion | None:
        """Return the site's version in effect at `listed_at`, or None."""
        return self.site.get_effective_version(self.listed_at) if self.site else None

    def get_site_settings(self) -> SiteSettings | None:
        """Return the site's settings in effect at `listed_at`, without the overrides in `setup`, or None."""
        return self.site.get_effective_settings(self.listed_at) if self.site else None

    def get_settings(self) -> SiteSettings | None:
        """Return the site's settings in effect at `listed_at`, merged with `setup`, or None if there are neither."""
        return self.merge_settings(self.get_site_version())

    def merge_settings(self, version: SiteVersion | None) -> SiteSettings | None:
        """Return the settings of `version`, overridden by `setup`. Raise BadInputError if the result is invalid."""
        site_settings = version.parsed_settings if version else None
        if not self.setup:
            return site_settings
        merged = site_settings.model_dump(mode="json") if site_settings else {}
        for name, value in self.setup.items():
            merged[name] = merged.get(name, {}) | value if name in self.plugin.nested_setup_keys else value
        try:
            return KINDS[self.kind].site_class.model_validate(merged)
        except ValidationError as error:
            raise BadInputError(f"The set-up can't be used: {'; '.join(format_validation_errors(error))}.") from error

    def set_time(self, time: datetime, source: str) -> None:
        """Set the capture time. A naive `time` is read in `zone`, and follows that zone if it changes."""
        self.wall_clock = "" if time.tzinfo else time.isoformat()
        time = time if time.tzinfo else time.replace(tzinfo=self.zone)
        self.taken_at, self.time_source = time, source
        self.utc_offset_minutes = (time.utcoffset() or timedelta()) // timedelta(minutes=1)


class Media(models.Model):
    """An uploaded photo or video file, and its derived copies."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="media")
    name = models.CharField(max_length=255)  # the uploader's file name; never used in a storage path
    original = models.FileField(max_length=200)
    sha256 = models.CharField(max_length=64, db_index=True)
    format = models.CharField(max_length=16)
    width = models.PositiveIntegerField()  # pixels, after applying the EXIF orientation
    height = models.PositiveIntegerField()
    seconds = models.FloatField(null=True, blank=True)  # a video's duration; null for a photo
    # Oriented copies without metadata, created by the worker. A video's images show its first frame.
    preview = models.FileField(max_length=200, blank=True)
    working_copy = models.FileField(max_length=200, blank=True)
    thumbnail = models.FileField(max_length=200, blank=True)

    class Meta:
        ordering = ["pk"]
        indexes = [models.Index(fields=["id"], condition=~models.Q(original=""), name="media_with_files")]

    def __str__(self) -> str:
        return self.name

    def delete_files(self) -> None:
        """Delete the original and its derived copies from storage, without saving the row."""
        for file in filter(None, (self.original, self.preview, self.working_copy, self.thumbnail)):
            file.delete(save=False)


class Likeness(models.Model):
    """One of the four segments of a photo's perceptual hash, indexed for near-duplicate lookup."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="+")
    quarter = models.IntegerField(db_index=True)  # a 16-bit segment of the hash, prefixed with its index
    whole = models.CharField(max_length=16)  # the full 64-bit hash, in hexadecimal

    def __str__(self) -> str:
        return self.whole


class Run(AppendOnly):
    """One execution of the measurement pipeline on a submission."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="runs")
    job = models.OneToOneField("jobs.Job", models.RESTRICT)
    version = models.ForeignKey(SiteVersion, models.PROTECT, null=True, blank=True, related_name="+")
    observation = models.JSONField()
    measurement = models.JSONField()
    seconds = models.FloatField()  # processing time

    def __str__(self) -> str:
        return f"run {self.pk}"

    @property
    def result(self) -> Measurement:
        return Measurement.model_validate(self.measurement)


class Revision(AppendOnly):
    """A run's or a reviewer's result, recomputed for another version of the site's settings."""

    submission = models.ForeignKey(Submission, models.CASCADE, related_name="revisions")
    version = models.ForeignKey(SiteVersion, models.PROTECT, null=True, blank=True, related_name="+")
    measurement = models.JSONField()

    def __str__(self) -> str:
        return f"revision {self.pk}"


ReadingQuerySet = VisibleQuerySet["Reading"]
NO_RESULT, REJECTED = "waiting", "rejected"  # reading statuses in addition to those of a measurement
MEDIA_DELETED_MESSAGE = "Its pictures were deleted, as this server keeps them only for a time."
UNREVIEWED_DECISIONS = ("", "imported")  # values of `Reading.decision`
_UNCERTAINTY_COLUMNS = ("is_uncertain", "is_lower_bound")


class Reading(models.Model):
    """A submission's current value, with denormalized copies of the fields that lists, maps and charts filter by."""

    submission = models.OneToOneField(Submission, models.CASCADE, primary_key=True)
    run = models.ForeignKey(Run, models.RESTRICT, null=True, blank=True, related_name="+")
    review = models.ForeignKey("review.Review", models.RESTRICT, null=True, blank=True, related_name="+")
    revision = models.ForeignKey(Revision, models.RESTRICT, null=True, blank=True, related_name="+")
    version = models.ForeignKey(SiteVersion, models.PROTECT, null=True, blank=True, related_name="+", db_index=False)
    kind = models.CharField(max_length=16)
    team = models.ForeignKey(Team, models.PROTECT, null=True, blank=True, db_index=False)
    site = models.ForeignKey(Site, models.PROTECT, null=True, blank=True, db_index=False)
    taken_at = models.DateTimeField(null=True, blank=True)
    listed_at = models.DateTimeField(default=now)  # the capture time, or else the upload time
    latitude = models.FloatField(null=True, blank=True)
    longitude = models.FloatField(null=True, blank=True)
    status = models.CharField(
        max_length=16, choices=[(str(status), str(status)) for status in (*Status, NO_RESULT, REJECTED)]
    )
    value = models.FloatField(null=True, blank=True)
    unit = models.CharField(max_length=16)
    low = models.FloatField(null=True, blank=True)  # with `high`, the 90% interval
    high = models.FloatField(null=True, blank=True)
    modulo = models.PositiveSmallIntegerField(null=True, blank=True)  # 1 if only the fractional part is known
    reason = models.TextField(blank=True)
    elevation = models.FloatField(null=True, blank=True)
    discharge = models.FloatField(null=True, blank=True)
    discharge_low = models.FloatField(null=True, blank=True)
    discharge_high = models.FloatField(null=True, blank=True)
    discharge_unit = models.CharField(max_length=8, blank=True)
    step = models.FloatField(null=True, blank=True)  # a counter's resolution; null unless it is a dated counter reading
    used = models.FloatField(null=True, blank=True)  # consumption since the previous counted reading
    flag = models.CharField(max_length=200, blank=True)  # why `used` or `discharge` is omitted
    decision = models.CharField(max_length=16, blank=True)  # a copy of `review.decision`
    urgency = models.IntegerField(default=0)  # the priority in the review queue, highest first
    # The reviewer who opened the reading at `viewed_at`, and so holds a temporary lock on it.
    viewer = models.ForeignKey(User, models.SET_NULL, null=True, blank=True, related_name="+", db_index=False)
    viewed_at = models.DateTimeField(null=True, blank=True)
    shade = models.SmallIntegerField(default=0)  # the severity level, which sets a flood's color on the maps
    is_uncertain = models.BooleanField(default=False)  # the depth is unsure, or `shade` is from an estimate
    is_lower_bound = models.BooleanField(default=False)  # the vehicle may be afloat, so the water may be deeper
    receded_at = models.DateTimeField(null=True, blank=True)  # when the flood was marked as receded
    # Public pages and filters use these fields, never the exact `latitude` and `longitude`.
    published = models.BooleanField(default=False)
    public_latitude = models.FloatField(null=True, blank=True)
    public_longitude = models.FloatField(null=True, blank=True)

    objects = VisibleQuerySet["Reading"].as_manager()

    class Meta:
        indexes = [
            # Covering indexes: each includes every column that its page filters by or aggregates.
            models.Index(fields=["team", "listed_at", "submission", "kind", "status", "decision"], name="results"),
            models.Index(
                fields=["site", "listed_at", "submission", "kind", "status", "decision"], name="results_of_a_site"
            ),
            models.Index(
                fields=["site", "unit", "used"], condition=models.Q(used__isnull=False), name="use_of_a_meter"
            ),
            models.Index(
                fields=["decision", "-urgency", "-taken_at", "submission", "team", "kind", "status"],
                name="review_queue",
            ),
            models.Index(
                fields=["taken_at", "public_latitude", "public_longitude", "shade", "published", *_UNCERTAINTY_COLUMNS],
                condition=models.Q(published=True),
                name="public_map",
            ),
            models.Index(
                fields=[
                    "kind",
                    "taken_at",
                    "latitude",
                    "longitude",
                    "team",
                    "shade",
                    "decision",
                    *_UNCERTAINTY_COLUMNS,
                ],
                name="staff_map",
            ),
            models.Index(fields=["latitude", "longitude"]),
        ]

    def __str__(self) -> str:
        return f"{self.value} {self.unit}"

    @property
    def plugin(self) -> KindPlugin:
        return get_plugin(self.kind)

    @property
    def zone(self) -> ZoneInfo:
        return self.site.zone if self.site else get_town_zone()

    @property
    def measurement(self) -> dict[str, Any]:
        """The first measurement among the revision's, the review's and the run's, or {} if there is none."""
        sources = (source.measurement for source in (self.revision, self.review, self.run) if source)
        measurement: dict[str, Any] = next(filter(None, sources), {})
        return measurement

    @property
    def effective_measurement(self) -> dict[str, Any] | None:
        """`measurement`, or None if it is empty or the reading is rejected."""
        return None if self.status == REJECTED else self.measurement or None

    @property
    def details(self) -> dict[str, Any]:
        """The kind-specific details of the effective measurement, or {}."""
        details: dict[str, Any] = (self.effective_measurement or {}).get("details", {})
        return details

    @property
    def observation(self) -> dict[str, Any]:
        """The review's corrected observation, or else the run's, or {}."""
        observation: dict[str, Any] = (
            (self.review and self.review.observation) or (self.run and self.run.observation) or {}
        )
        return observation

    @property
    def is_reviewed(self) -> bool:
        """Whether a person has seen the value. An acceptance that preceded the first run does not count."""
        is_accepted_unseen = self.decision == "accepted" and self.review is not None and self.review.run_id is None
        return self.decision not in UNREVIEWED_DECISIONS and not is_accepted_unseen

    @property
    def state_token(self) -> str:
        """A hash of the values that a review depends on, used to detect concurrent changes."""
        result_ids = (self.run_id, self.review_id, self.revision_id)
        displayed_values = (*result_ids, self.taken_at, self.latitude, self.longitude, self.shade, self.urgency)
        return hashlib.sha256(repr(displayed_values).encode()).hexdigest()[:16]
