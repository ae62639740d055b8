"""The context processor for all templates."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from webapp.options.models import Options, Units

UNITS_COOKIE = "units"


def get_global_context(request: HttpRequest) -> dict[str, Any]:
    """Return the options, the visitor's units and the map tile settings. The options are loaded lazily."""
    options: Any = SimpleLazyObject(Options.get_current)
    selected_units = request.COOKIES.get(UNITS_COOKIE)
    return {
        "options": options,
        "units": lambda: selected_units if selected_units in Units.values else options.units,
        "tile_url": settings.TILE_URL,
        "tile_credit": settings.TILE_CREDIT,
    }
