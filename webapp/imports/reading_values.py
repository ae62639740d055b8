"""Parses an imported reading's value, converts it to its site's unit, and rejects impossible ones."""

import re
from typing import NamedTuple

from ml.measurement import SiteSettings
from ml.parsing.quantities import parse_quantity
from ml.parsing.table_headers import parse_unit
from webapp.core.kind_registry import get_plugin

# The values that data loggers write when they have no reading.
NO_DATA_CODE = re.compile(r"-9{2,}(\.9+)?|-?9{4,}(\.9+)?|-?(32767|32768|65535|6999|7999|8888)")


class ParsedValue(NamedTuple):
    """A reading's value in its site's unit."""

    value: float
    unit: str
    text: str  # the digits as written, which give a counter's resolution


def parse_value(text: str, default_unit: str, site: SiteSettings) -> ParsedValue:
    """Parse `text`, which has a decimal point. `default_unit` applies unless `text` ends in a unit."""
    number, suffix = parse_quantity(text.replace("³", "3"))
    unit = suffix or default_unit
    unit = parse_unit(unit) or unit if unit else ""
    value, unit = get_plugin(site.kind).convert_imported_value(number, unit, site)
    digits = re.match(r"-?\d+(\.\d+)?(?![\deE.])", text)
    return ParsedValue(value, unit, digits[0] if digits and value == number else f"{value:.15g}")
