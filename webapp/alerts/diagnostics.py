"""Explains why a rule cannot fire, or may not, from its site's settings and latest reading."""

from collections.abc import Iterator
from typing import Any

from django.db.models import OuterRef, QuerySet, Subquery, UUIDField

from ml.gauge.staff_assignment import UNIT_NAMES
from webapp.accounts.models import Role
from webapp.alerts.models import LEVEL_ALERT_TYPES, AlertQuantity, AlertType, Rule
from webapp.alerts.timeliness import MAX_LEAK_UPLOAD_DELAY, MAX_UPLOAD_DELAY, arrived_within
from webapp.review.models import Review
from webapp.sites.models import Site, SiteVersion
from webapp.submissions.models import Origin, Reading, Submission

_RANGE_ADVICE = "In the site's settings, give the staff's lowest and highest reading, or mark a reference photo."


def get_rule_warnings(rules: QuerySet[Rule]) -> dict[int, list[str]]:
    """Return the warnings of each of `rules` by its primary key, in a constant number of queries."""
    site = OuterRef("site")
    versions = SiteVersion.objects.filter(site=site).order_by("-valid_from", "-pk")
    photos = Submission.objects.filter(site=site, origin=Origin.STAFF).order_by("-created_at")
    annotated = list(
        rules.select_related("site", "author").annotate(
            version_id=Subquery(versions.values("pk")[:1]),
            photo_id=Subquery(photos.values("pk")[:1]),
            reading_id=Subquery(_get_uncorrected_readings(site).values("pk")[:1], UUIDField()),
        )
    )
    version_by_id = SiteVersion.objects.in_bulk({rule.version_id for rule in annotated} - {None})
    photo_by_id = Submission.objects.select_related("site").in_bulk({rule.photo_id for rule in annotated} - {None})
    reading_by_id = Reading.objects.in_bulk({rule.reading_id for rule in annotated} - {None})
    warnings = {}
    for rule in annotated:
        settings = version.settings if (version := version_by_id.get(rule.version_id)) else {}
        warnings[rule.pk] = list(_check_rule(rule))
        if rule.site and not rule.get_condition_errors():
            warnings[rule.pk] += _check_site(rule, settings, reading_by_id.get(rule.reading_id))
            warnings[rule.pk] += _check_capture_time(rule, photo_by_id.get(rule.photo_id))
    return warnings


def get_unknown_level_error(alert_type: str, site: Site) -> str:
    """Return why a level rule at `site` is known to be unable to fire, or an empty string."""
    if alert_type not in LEVEL_ALERT_TYPES:
        return ""
    reading, version = _get_uncorrected_readings(site).first(), site.get_latest_version()
    # A reading that is still to be revised for newer settings says nothing about them.
    is_current = reading and version and (reading.version_id == version.pk or not _has_range(version.settings))
    return _describe_unknown_level(reading) if reading and reading.modulo and (is_current or not version) else ""


def _get_uncorrected_readings(site: Site | OuterRef) -> QuerySet[Reading]:
    """Return the site's readings, newest first, without those whose value a reviewer supplied."""
    readings = Reading.objects.filter(site=site, value__isnull=False, decision__in=["", Review.Decision.ACCEPTED])
    return readings.order_by("-listed_at")


def _check_rule(rule: Rule) -> Iterator[str]:
    """Yield warnings about the rule's own condition, author, last evaluation and recipients."""
    for field, error in rule.get_condition_errors().items():
        yield f"This rule cannot fire. {field.capitalize()}: {error}"
    if rule.watch == AlertType.FLOOD and (not rule.author.is_active or rule.author.role == Role.ANALYST):
        yield "This rule cannot fire: its author is no longer an active reviewer. Save it again to take it over."
    if rule.has_failed:
        yield "This rule failed when it was last evaluated. The server's log says why."
    for error in rule.get_recipient_errors().values():
        yield f"This rule's messages cannot all be sent. {error}"


def _check_site(rule: Rule, settings: dict[str, Any], reading: Reading | None) -> Iterator[str]:
    """Yield warnings about site `settings` or a latest `reading` that prevent `rule` from firing."""
    if rule.watch == AlertType.FISH and not (settings.get("baseline") or settings.get("classifier")):
        yield "This rule cannot fire until the tank has a baseline. Mark a recording's usual behaviour as baseline."
    if rule.watch not in LEVEL_ALERT_TYPES or not rule.site:
        return
    if error := rule.get_quantity_error(settings):
        yield f"This rule cannot fire. {error}"
    if reading and reading.modulo:
        yield _describe_unknown_level(reading)
    elif not reading and rule.site.plugin.needs_staff_range and not _has_range(settings):
        whole_units = UNIT_NAMES[settings.get("unit", "m")]
        cause = f"The site has no range, so this rule cannot fire if its staff shows no whole {whole_units}."
        yield f"{cause} {_RANGE_ADVICE}"
    if rule.threshold is not None and (limits := _get_value_range(rule, settings)):
        low, high, unit = limits
        is_reachable = rule.threshold > low if rule.watch == AlertType.BELOW else rule.threshold < high
        if not (rule.threshold < high - low if rule.watch == AlertType.RISE else is_reachable):
            yield f"This rule cannot fire: the site's values run from {low:g} to {high:g} {unit}. Check the limit."


def _check_capture_time(rule: Rule, photo: Submission | None) -> Iterator[str]:
    """Yield a warning if the site's latest `photo` arrived too late, or has no capture time."""
    max_delay = MAX_LEAK_UPLOAD_DELAY if rule.watch == AlertType.LEAK else MAX_UPLOAD_DELAY
    if rule.watch == AlertType.SILENT or not photo or arrived_within(photo, max_delay):
        return
    prefix = "This rule cannot fire for photos like the site's latest, which"
    if photo.taken_at and photo.taken_at < photo.created_at:
        delay_hours = (photo.created_at - photo.taken_at).total_seconds() / 3600
        advice = "If it was sent at once, check the camera's clock and the site's time zone."
        yield f"{prefix} arrived {delay_hours:,.0f} h after its capture time. {advice}"
    else:
        yield f"{prefix} has no usable capture time. Send `taken_at` with it, or use a camera's token."


def _has_range(settings: dict[str, Any]) -> bool:
    """Return whether the gauge `settings` bound the level, by reference marks or by each staff's maximum."""
    staffs = settings.get("staffs", [])
    return bool(settings.get("marks") or (staffs and all(staff.get("highest") is not None for staff in staffs)))


def _describe_unknown_level(reading: Reading) -> str:
    whole_units = UNIT_NAMES.get(reading.unit, reading.unit)
    return (
        f"This rule cannot fire: the staff shows no whole {whole_units}, and the site has no range that leaves only "
        f"one possible. {_RANGE_ADVICE}"
    )


def _get_value_range(rule: Rule, settings: dict[str, Any]) -> tuple[float, float, str] | None:
    """Return the minimum, the maximum and the unit of the watched quantity, if the site bounds it."""
    if rule.site and rule.site.plugin.level_range:
        return rule.site.plugin.level_range
    staffs = settings.get("staffs", [])
    if rule.quantity == AlertQuantity.DISCHARGE or not staffs or any(staff.get("highest") is None for staff in staffs):
        return None
    offsets = [(staff.get("base_elevation") or 0) * (rule.quantity == AlertQuantity.ELEVATION) for staff in staffs]
    low = min(staff.get("lowest", 0) + offset for staff, offset in zip(staffs, offsets, strict=True))
    high = max(staff["highest"] + offset for staff, offset in zip(staffs, offsets, strict=True))
    return low, high, settings.get("unit", "m")
