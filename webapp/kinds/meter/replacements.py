"""A site's meter replacements, which belong to no period of its settings."""

from datetime import tzinfo
from typing import Any

from ml.meter.site import MeterSite, Replacement
from webapp.core.validation import SUPPORTED_YEARS
from webapp.sites.models import Site
from webapp.submissions.site_updates import get_wall_time


def get_replacements(site: Site) -> list[Replacement]:
    """Return the site's meter replacements. Each has a timestamp, so the last saved list applies to all periods."""
    return MeterSite.model_validate(site.versions.latest("pk").settings).replacements


def list_replacement_rows(site: Site) -> list[dict[str, Any]]:
    """Return the site's replacements as dicts, with naive times in the site's zone."""
    return [
        replacement.model_dump() | {"time": get_wall_time(replacement.time, site.zone)}
        for replacement in get_replacements(site)
    ]


def convert_replacement_zone(site: Site, settings: MeterSite, old_zone: tzinfo) -> MeterSite:
    """Keep the wall-clock time of each stored replacement that was given in `old_zone`."""
    stored_times = {replacement.time for replacement in get_replacements(site)}
    replacements = [
        replacement.model_copy(update={"time": replacement.time.replace(tzinfo=site.zone)})
        if replacement.time in stored_times
        and replacement.time.year in SUPPORTED_YEARS
        and replacement.time.utcoffset() == replacement.time.astimezone(old_zone).utcoffset()
        else replacement
        for replacement in settings.replacements
    ]
    return settings.model_copy(update={"replacements": replacements})
