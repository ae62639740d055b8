"""Filters a team's readings, and paginates them by keyset, with no COUNT or OFFSET."""

from collections.abc import Iterator
from datetime import date, datetime, timedelta
from typing import Literal
from uuid import UUID

from django.db.models import Q, QuerySet
from pydantic import BaseModel, Field, TypeAdapter

from ml.errors import BadInputError
from ml.kinds import KINDS, UNKNOWN_KIND
from ml.measurement import Status
from webapp.accounts.models import Team
from webapp.batches.models import Item
from webapp.core.validation import AwareTime, Id
from webapp.options.time_zones import get_town_zone
from webapp.results.serializers import UNCHECKED_FILTER
from webapp.sites.models import Site, get_time_zone
from webapp.submissions.models import REJECTED, Reading

KIND_NAMES, STATUSES = (*KINDS, UNKNOWN_KIND), (*map(str, Status), REJECTED)
MAX_COUNT = 10_000
_DEFAULT_PAGE_SIZE = 1000
SortKey = tuple[datetime, UUID]  # (listed_at, pk)


class ReadingQuery(BaseModel):
    site: Id | None = None
    batch: Id | None = None
    kind: Literal[KIND_NAMES] | None = None  # type: ignore[valid-type]
    status: Literal[STATUSES] | None = None  # type: ignore[valid-type]
    checked: bool | None = Field(None, description="Whether a person has checked it.")
    since: AwareTime | None = Field(None, description="A photo with no time counts as taken when it came.")
    until: AwareTime | None = Field(None, description="The first moment that is left out.")

    def get_readings(self, team: Team) -> QuerySet[Reading]:
        """Return the readings of `team` that match this query, newest first."""
        filters = {"kind": self.kind, "status": self.status, "listed_at__gte": self.since, "listed_at__lt": self.until}
        queryset = Reading.objects.filter(**{name: value for name, value in filters.items() if value})
        if self.site:  # with a team filter too, SQLite may scan all of the team's readings
            queryset = queryset.filter(site=self.site) if team.sites.filter(pk=self.site).exists() else queryset.none()
        if self.batch:
            queryset = queryset.filter(
                pk__in=Item.objects.filter(batch=self.batch, batch__team=team).values("submission")
            )
        if self.checked is not None:
            queryset = queryset.filter(~UNCHECKED_FILTER if self.checked else UNCHECKED_FILTER)
        return (queryset if self.site or self.batch else queryset.filter(team=team)).order_by("-listed_at", "-pk")


def filter_by_days(
    readings: QuerySet[Reading], sites: QuerySet[Site], first_day: date | None, last_day: date | None
) -> QuerySet[Reading]:
    """Keep the readings from `first_day` to `last_day` inclusive, each in its site's zone or else the town's."""
    if not (first_day or last_day):
        return readings
    town_zone_name = get_town_zone().key
    zone_names = {town_zone_name, *sites.order_by().values_list("time_zone", flat=True).distinct()}
    for lookup, day, widest in (("gte", first_day, min), ("lt", last_day and last_day + timedelta(days=1), max)):
        if day is None:
            continue
        bounds = {name: datetime.combine(day, datetime.min.time(), get_time_zone(name)) for name in zone_names}
        # The widest bound lets the database use its index on `listed_at`.
        readings = readings.filter(**{f"listed_at__{lookup}": widest(bounds.values())})
        if len(set(bounds.values())) > 1:
            condition = Q(site=None, **{f"listed_at__{lookup}": bounds[town_zone_name]})
            for name, bound in bounds.items():
                condition |= Q(site__in=sites.filter(time_zone=name), **{f"listed_at__{lookup}": bound})
            readings = readings.filter(condition)
    return readings


def get_page(readings: QuerySet[Reading], cursor: str | None, page_size: int) -> tuple[QuerySet[Reading], str | None]:
    """Return up to `page_size` readings after `cursor`, and the next page's cursor (None on the last page)."""
    try:
        time, _, pk = (cursor or "").partition("_")
        start = (TypeAdapter(AwareTime).validate_python(time), UUID(pk)) if cursor else None
    except ValueError as error:
        raise BadInputError("That is not a cursor that this list gave.") from error
    sort_keys = list(_filter_after(readings, start).values_list("listed_at", "pk")[: page_size + 1])
    next_cursor = (
        "{:%Y-%m-%dT%H:%M:%S.%fZ}_{}".format(*sort_keys[page_size - 1]) if len(sort_keys) > page_size else None
    )
    return Reading.objects.filter(pk__in=[pk for _, pk in sort_keys[:page_size]]).order_by(
        "-listed_at", "-pk"
    ), next_cursor


def iter_pages(readings: QuerySet[Reading], page_size: int = _DEFAULT_PAGE_SIZE) -> Iterator[QuerySet[Reading]]:
    """Yield `readings` page by page, so that no database cursor stays open during a slow download."""
    page, cursor = get_page(readings, None, page_size)
    yield page
    while cursor:
        page, cursor = get_page(readings, cursor, page_size)
        yield page


def count_up_to_limit(readings: QuerySet[Reading]) -> int:
    """Return the number of `readings`, capped at MAX_COUNT + 1."""
    return readings.order_by().values("pk")[: MAX_COUNT + 1].count()


def _filter_after(readings: QuerySet[Reading], key: SortKey | None) -> QuerySet[Reading]:
    """Return the readings that follow `key` in newest-first order, or all of them if `key` is None."""
    return readings.filter(listed_at__lte=key[0]).exclude(listed_at=key[0], pk__gte=key[1]) if key else readings
