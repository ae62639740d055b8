"""Registers the kind plugins."""

from django.apps import AppConfig


class KindsConfig(AppConfig):
    name = "webapp.kinds"

    def ready(self) -> None:
        """Register the plugin of each measurement kind."""
        from webapp.core.kind_registry import register_plugins
        from webapp.kinds.flood.plugin import FloodPlugin
        from webapp.kinds.gauge.plugin import GaugePlugin
        from webapp.kinds.meter.plugin import MeterPlugin
        from webapp.kinds.plane.plugin import PlanePlugin
        from webapp.kinds.tank.plugin import TankPlugin

        register_plugins(
            [
                FloodPlugin(),
                GaugePlugin(),
                MeterPlugin(),
                PlanePlugin(),
                TankPlugin(),
            ]
        )
