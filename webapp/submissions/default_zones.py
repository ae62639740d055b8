"""Keeps each site that has no explicit time zone in the town's time zone."""

from typing import Any
from zoneinfo import ZoneInfo

from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models import Exists, OuterRef

from webapp.options.time_zones import get_stated_town_zone
from webapp.sites.models import Site
from webapp.submissions.models import Submission
from webapp.submissions.site_updates import change_default_zone


def follow_town_zone(zone: ZoneInfo, is_stated: bool, **_: Any) -> None:
    """Move default-zone sites to `zone`. If it is only detected, a site that already has submissions stays."""
    sites = Site.objects.filter(time_zone_is_default=True).exclude(time_zone=zone.key)
    if not is_stated:
        sites = sites.filter(~Exists(Submission.objects.filter(site=OuterRef("pk"))))
    for pk in list(sites.values_list("pk", flat=True)):
        change_default_zone(pk, zone)


def follow_configured_zone(**_: Any) -> None:
    """Apply a changed WATERLINE_TIME_ZONE. Every start runs `migrate`, which calls this."""
    executor = MigrationExecutor(connection)
    if not executor.migration_plan(executor.loader.graph.leaf_nodes()) and (zone := get_stated_town_zone()):
        follow_town_zone(zone, is_stated=True)
