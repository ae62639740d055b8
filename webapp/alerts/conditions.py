"""Evaluates each alert type's condition on a site's reading."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from itertools import pairwise

from django.db.models import Min, QuerySet, Sum

from ml.gauge.rating import ABOVE_RATING_MESSAGE, BELOW_RATING_MESSAGE
from ml.measurement import Status
from ml.meter.consumption import Flag
from webapp.alerts.models import AlertQuantity, AlertType, Rule
from webapp.submissions.models import Reading

DAY = timedelta(days=1)
LEAK_USAGE_RATIO = 2  # relative to the baseline daily usage
MAX_BASELINE_DURATION, MIN_BASELINE_DURATION = 400 * DAY, 7 * DAY
MAX_READING_INTERVAL = timedelta(hours=2)  # readings further apart could miss a night without flow


@dataclass(frozen=True)
class ConditionResult:
    """The result of evaluating a rule's condition on one reading."""

    message: str = ""  # the alert message, or empty if the condition is not met
    is_cleared: bool = False  # the condition is false by a margin (hysteresis), so an open alert may end
    is_uncertain: bool = False  # the previous reading must meet the condition too


def is_confirmed(reading: Reading) -> bool:
    """Return whether `reading` was measured with confidence or checked by a person."""
    return reading.status == Status.MEASURED or reading.is_reviewed


def get_earlier_readings(reading: Reading) -> QuerySet[Reading]:
    """Return the site's readings before `reading` that have a value and a capture time, newest first."""
    site_readings = Reading.objects.filter(site=reading.site_id, taken_at__isnull=False, value__isnull=False)
    return site_readings.filter(listed_at__lt=reading.listed_at).order_by("-listed_at")


def _get_level(rule: Rule, reading: Reading) -> tuple[float, float, float, str] | None:
    """Return the rule's quantity as (value, lower bound, upper bound, display text), or None if it is unknown.

    A discharge outside the rating table is positive or negative infinity.
    """
    value = getattr(reading, rule.quantity)
    if rule.quantity == AlertQuantity.DISCHARGE:
        if infinite_value := {ABOVE_RATING_MESSAGE: math.inf, BELOW_RATING_MESSAGE: -math.inf}.get(reading.flag):
            return infinite_value, infinite_value, infinite_value, "beyond the rating table"
        bounds, unit = (reading.discharge_low, reading.discharge_high), reading.discharge_unit
    else:
        bounds = tuple(
            None if None in (bound, value) else value + bound - reading.value for bound in (reading.low, reading.high)
        )  # type: ignore[assignment]
        unit = reading.unit
    if value is None or reading.modulo or reading.unit == "fish":
        return None
    low, high = (value if bound is None else bound for bound in bounds)
    return value, low, high, f"{value:.15g} {unit}".strip()


def _evaluate_threshold(rule: Rule, reading: Reading) -> ConditionResult:
    """Evaluate an ABOVE or BELOW rule. It clears only when the whole interval is within the threshold."""
    if not (level := _get_level(rule, reading)) or rule.threshold is None:
        return ConditionResult()
    (value, *bounds, value_text), direction = level, 1 if rule.watch == AlertType.ABOVE else -1
    name = "discharge" if rule.quantity == AlertQuantity.DISCHARGE else "level"
    if direction * value > direction * rule.threshold:
        text = f"The {name} at {reading.site} is {value_text}, {rule.watch} {rule.threshold:.15g}."
        return ConditionResult(text, is_uncertain=reading.plugin.is_value_suspect(reading))
    return ConditionResult(is_cleared=all(direction * bound <= direction * rule.threshold for bound in bounds))


def _evaluate_rise(rule: Rule, reading: Reading) -> ConditionResult:
    """Evaluate the rise from the minimum of the last `rule.hours`. It clears below half of the threshold."""
    if not (level := _get_level(rule, reading)) or not rule.threshold or not rule.hours:
        return ConditionResult()
    recent = get_earlier_readings(reading).filter(listed_at__gte=reading.listed_at - timedelta(hours=rule.hours))
    trusted = recent.filter(status=Status.MEASURED, unit=reading.unit, modulo=None)
    if (min_value := trusted.aggregate(lowest=Min(rule.quantity))["lowest"]) is None:
        return ConditionResult()
    if (rise := round(level[0] - min_value, 6)) > rule.threshold:
        return ConditionResult(
            f"The level at {reading.site} has risen from {min_value:.15g} to {level[3]} within {rule.hours:g} h."
        )
    return ConditionResult(is_cleared=rise < rule.threshold / 2)


def _evaluate_leak(rule: Rule, reading: Reading) -> ConditionResult:
    """Evaluate a meter's usage over the last day.

    An implausible rate suggests a leak. So does usage over the rule's threshold or, with no threshold, continuous flow
    or more than LEAK_USAGE_RATIO times the baseline.
    """
    subject, now = f"The meter {reading.site}", reading.listed_at
    if reading.flag == Flag.TOO_FAST:  # a burst pipe, or a misread digit
        return ConditionResult(
            f"{subject} counts more than its highest plausible rate, which suggests a leak.", is_uncertain=True
        )
    valid_readings = get_earlier_readings(reading).filter(step__isnull=False, flag="")
    start = valid_readings.filter(listed_at__lte=now - DAY).first()
    if reading.used is None or start is None:
        return ConditionResult()
    recent_usage = [
        *valid_readings.filter(listed_at__gt=start.listed_at).reverse().values_list("listed_at", "used"),
        (now, reading.used),
    ]
    times, usages = [start.listed_at, *(time for time, _ in recent_usage)], [used or 0 for _, used in recent_usage]
    daily_usage = sum(usages) / ((now - start.listed_at) / DAY)
    usage_text = f"{subject} has counted {daily_usage:.4g} {reading.unit} a day"
    if rule.threshold:
        return (
            ConditionResult(f"{usage_text}, over {rule.threshold:g}, which suggests a leak.")
            if daily_usage > rule.threshold
            else ConditionResult(is_cleared=True)
        )
    if min(usages) > 0 and all(next_time - time <= MAX_READING_INTERVAL for time, next_time in pairwise(times)):
        return ConditionResult(f"{subject} has not stood still for a whole day and night, which suggests a leak.")
    baseline_readings = valid_readings.filter(
        listed_at__range=(start.listed_at - MAX_BASELINE_DURATION, start.listed_at)
    )
    if not (first := baseline_readings.last()) or start.listed_at - first.listed_at < MIN_BASELINE_DURATION:
        return ConditionResult(is_cleared=min(usages) <= 0)
    total = baseline_readings.exclude(pk=first.pk).aggregate(total=Sum("used"))["total"] or 0
    baseline_usage = total / ((start.listed_at - first.listed_at) / DAY)
    if daily_usage > LEAK_USAGE_RATIO * baseline_usage and sum(usages) > 2 * (reading.step or 0):
        return ConditionResult(f"{usage_text}, against a usual {baseline_usage:.4g}, which suggests a leak.")
    return ConditionResult(is_cleared=True)


def _evaluate_fish_alarm(_: Rule, reading: Reading) -> ConditionResult:
    """Evaluate the state of a tank recording's behavior alarm."""
    state = reading.plugin.get_alarm_state(reading.details)
    text = f"The fish at {reading.site} behave abnormally. That is no test of the water."
    return ConditionResult(text) if state == "raised" else ConditionResult(is_cleared=state == "quiet")


CONDITIONS: dict[str, Callable[[Rule, Reading], ConditionResult]] = {
    AlertType.ABOVE: _evaluate_threshold,
    AlertType.BELOW: _evaluate_threshold,
    AlertType.RISE: _evaluate_rise,
    AlertType.LEAK: _evaluate_leak,
    AlertType.FISH: _evaluate_fish_alarm,
}
