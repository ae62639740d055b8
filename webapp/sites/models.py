"""Models for a site, its versioned settings and its lookup keys."""

from bisect import bisect_right
from datetime import datetime
from functools import cache, cached_property
from typing import Any
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.db import models
from django.urls import reverse

from ml.kinds import KINDS
from ml.measurement import SiteSettings
from webapp.accounts.models import Team, User
from webapp.core.kind_registry import KindPlugin, get_plugin
from webapp.core.models import AppendOnly
from webapp.core.validation import build_range_validators
from webapp.options.models import get_zone_choices
from webapp.options.time_zones import get_town_zone


class DateOrder(models.TextChoices):
    """The order of year, month and day in a site's file names."""

    ISO = "", "2024-05-31"
    SHORT_YEAR = "ymd", "24-05-31"
    DAY_FIRST = "dmy", "31-05-2024"
    MONTH_FIRST = "mdy", "05-31-2024"


@cache
def list_time_zone_choices() -> list[tuple[str, str]]:
    """Return the choices for `Site.time_zone`. The empty value means the town's zone."""
    return [("", "The town's"), *get_zone_choices()]


def get_time_zone(name: str) -> ZoneInfo:
    """Return the IANA time zone `name`, or the town's zone if `name` is empty."""
    return ZoneInfo(name) if name else get_town_zone()


class Site(models.Model):
    """A location where a team repeatedly measures one gauge, meter, plane or tank."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="sites")
    name = models.CharField(max_length=200)
    code = models.CharField(
        max_length=64, blank=True, help_text="What its folder or its files are called, if not its name."
    )
    kind = models.CharField(max_length=16)
    latitude = models.FloatField(null=True, blank=True, validators=build_range_validators(-90, 90))
    longitude = models.FloatField(null=True, blank=True, validators=build_range_validators(-180, 180))
    time_zone = models.CharField(
        max_length=64, blank=True, choices=list_time_zone_choices, help_text="Of the camera's clock."
    )
    time_zone_is_default = models.BooleanField(default=False, editable=False)  # `time_zone` was not set explicitly
    date_order = models.CharField("dates in file names", max_length=3, choices=DateOrder, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="one_site_of_a_name_in_a_team")]
        indexes = [models.Index(fields=["team", "kind", "latitude"])]

    def __str__(self) -> str:
        return self.name

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.apply_default_zone()
        super().save(*args, **kwargs)

    def get_absolute_url(self) -> str:
        return reverse("site", args=[self.pk])

    @property
    def plugin(self) -> KindPlugin:
        return get_plugin(self.kind)

    @property
    def zone(self) -> ZoneInfo:
        return get_time_zone(self.time_zone)

    @property
    def stated_time_zone(self) -> str:
        """The name of the explicitly set time zone, or "" if the site follows the town's."""
        return "" if self.time_zone_is_default else self.time_zone

    def state_zone(self, zone_name: str) -> None:
        """Set the zone as a user's choice. An empty `zone_name` keeps a default zone, or else reverts to the town's."""
        if zone_name or not self.time_zone_is_default:
            self.time_zone, self.time_zone_is_default = zone_name, False
        self.apply_default_zone()

    def apply_default_zone(self) -> None:
        """Give a site with an empty `time_zone` the town's. Call this before `bulk_create`, which bypasses `save`."""
        if not self.time_zone:
            self.time_zone, self.time_zone_is_default = get_town_zone().key, True

    def clean(self) -> None:
        """Require both coordinates or neither, and a name that is unique within the team."""
        if (self.latitude is None) != (self.longitude is None):
            raise ValidationError("Give both a latitude and a longitude, or neither.")
        if Site.objects.filter(team=self.team, name=self.name).exclude(pk=self.pk).exists():
            raise ValidationError({"name": "Your team already has a site of this name."})

    def get_latest_version(self) -> SiteVersion | None:
        """Return the current version of the last period, or None if the site has no versions."""
        return self.versions.order_by("valid_from", "pk").last()

    def get_effective_version(self, time: datetime) -> SiteVersion | None:
        """Return the version in effect at `time`, or None."""
        return self.versions.filter(valid_from__lte=time).order_by("valid_from", "pk").last()

    def list_periods(self) -> list[SiteVersion]:
        """Return the current version of each period, ordered by `valid_from`."""
        versions = sorted(
            self.versions.all(), key=lambda version: (version.valid_from, version.pk)
        )  # may be prefetched
        return list({version.valid_from: version for version in versions}.values())

    def get_effective_settings(self, time: datetime) -> SiteSettings | None:
        """Return the parsed settings in effect at `time`, or None."""
        version = self.get_effective_version(time)
        return version.parsed_settings if version else None


class CurrentVersionManager(models.Manager["SiteVersion"]):
    """Excludes the versions of removed periods."""

    def get_queryset(self) -> models.QuerySet[SiteVersion]:
        return super().get_queryset().filter(is_removed=False)


class SiteVersion(AppendOnly):
    """A site's settings from `valid_from` onward, in the site file's format."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="versions")
    valid_from = models.DateTimeField()  # versions with the same start are corrections; the last one applies
    settings = models.JSONField()
    author = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    is_removed = models.BooleanField(default=False)  # kept for the results that were computed with it

    objects = CurrentVersionManager()

    class Meta:
        indexes = [models.Index(fields=["site", "valid_from"])]

    def __str__(self) -> str:
        return f"{self.site} from {self.valid_from:%Y-%m-%d}"

    @cached_property
    def parsed_settings(self) -> SiteSettings:
        """`settings`, validated by the schema of their kind."""
        return KINDS[self.settings["kind"]].site_class.model_validate(self.settings)


class SiteKey(models.Model):
    """A site's name, code or serial number, normalized for lookup in file paths."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="keys")
    text = models.CharField(max_length=400, db_index=True)
    is_serial = models.BooleanField(default=False)

    def __str__(self) -> str:
        return self.text


def find_effective_version(periods: list[SiteVersion], time: datetime) -> SiteVersion:
    """Return the version among the sorted `periods` that is in effect at `time`, or the first for an earlier time."""
    return periods[max(bisect_right(periods, time, key=lambda version: version.valid_from) - 1, 0)]
