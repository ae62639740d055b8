"""Connects the signal receivers that keep sites in the default time zone."""

from django.apps import AppConfig
from django.db.models.signals import post_migrate


class SubmissionsConfig(AppConfig):
    name = "webapp.submissions"

    def ready(self) -> None:
        """Connect the receivers that update default-zone sites when the town's time zone changes."""
        from webapp.options.time_zones import town_zone_changed
        from webapp.submissions.default_zones import follow_configured_zone, follow_town_zone

        town_zone_changed.connect(follow_town_zone)
        post_migrate.connect(follow_configured_zone, sender=self)
