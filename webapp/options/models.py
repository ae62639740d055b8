"""The installation's options."""

from functools import cache
from typing import Any
from zoneinfo import available_timezones

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from webapp.core.validation import build_range_validators


class Units(models.TextChoices):
    METRIC = "cm", _("Centimetres")
    FEET = "ft", _("Feet and inches")


class Hours(models.IntegerChoices):
    """The periods, in hours, that the maps and feeds can show."""

    THREE = 3, _("Last 3 hours")
    DAY = 24, _("Last 24 hours")
    THREE_DAYS = 72, _("Last 3 days")
    WEEK = 168, _("Last 7 days")
    MONTH = 720, _("Last 30 days")
    ALL = 0, _("Any time")


def validate_feature_collection(value: Any) -> None:
    """Raise ValidationError unless `value` is a GeoJSON FeatureCollection."""
    if not isinstance(value, dict) or value.get("type") != "FeatureCollection" or "features" not in value:
        raise ValidationError("Paste a GeoJSON FeatureCollection, in longitude and latitude (EPSG:4326).")


@cache
def get_zone_choices() -> list[tuple[str, str]]:
    return [(name, name) for name in sorted(available_timezones() - {"localtime", "Factory"})]


class Options(models.Model):
    """Settings for the town and its public pages. There is at most one row."""

    town = models.CharField(max_length=80, blank=True, help_text="Shown at the top of the public pages.")
    emergency_number = models.CharField(max_length=20, blank=True, help_text="Such as 112 or 911.")
    time_zone = models.CharField(max_length=64, blank=True, choices=get_zone_choices)
    detected_time_zone = models.CharField(max_length=64, blank=True, editable=False)  # of the first staff browser
    units = models.CharField(max_length=2, choices=Units, default=Units.METRIC, help_text="Until a visitor chooses.")
    hours = models.IntegerField("period shown", choices=Hours, default=Hours.DAY, help_text="On the maps and feeds.")
    latitude = models.FloatField(
        null=True,
        blank=True,
        validators=build_range_validators(-85, 85),
        help_text="Where maps open. Left empty, they open on the reports.",
    )
    longitude = models.FloatField(null=True, blank=True, validators=build_range_validators(-180, 180))
    zoom = models.IntegerField(default=12, validators=build_range_validators(2, 18))
    outlines = models.JSONField(
        null=True,
        blank=True,
        validators=[validate_feature_collection],
        help_text="GeoJSON of districts, streets or rivers, up to 1 MB. It shows where there are no tiles.",
    )
    reports_a_device = models.IntegerField(
        "reports an hour from one device", default=20, validators=build_range_validators(1, 10**6)
    )
    reports_an_address = models.IntegerField(
        "reports a minute from one address",
        default=120,
        validators=build_range_validators(1, 10**6),
        help_text="A mobile carrier may put a whole town behind one address.",
    )

    class Meta:
        verbose_name = verbose_name_plural = "settings"

    def __str__(self) -> str:
        return "Settings of the town and its public pages"

    @classmethod
    def get_current(cls) -> Options:
        """Return the stored options with `outlines` deferred, or the defaults if there is no row."""
        return cls.objects.defer("outlines").first() or cls()

    def clean(self) -> None:
        if (self.latitude is None) != (self.longitude is None):
            raise ValidationError("Give both a latitude and a longitude, or neither.")
