"""Recognizes the spellings of energy, volume, pressure, temperature and electrical units."""

import re
import unicodedata

_SPELLINGS = {
    "kWh": r"kw\.?h|kilowatt-?hours?|квт\W?ч",
    "MWh": r"mwh",
    "m3": r"[mм]\^?3|cubicmet(?:er|re)s?",
    "ft3": r"ft\^?3|cu\.?ft\.?|cubicfeet",
    "ccf": r"ccf",
    "gal": r"(?:us)?gal(?:lons)?",
    "L": r"lit(?:er|re)s",
    "MPa": r"mpa",
    "kPa": r"kpa",
    "mbar": r"mbar",
    "bar": r"bar(?:abs\.?)?",
    "psi": r"psig?",
    "kgf/cm2": r"kgf?/cm2?",
    "°C": r"°c",
    "°F": r"°f",
    "V": r"v",
    "A": r"a",
}


def match_unit_spelling(text: str, spellings: dict[str, str] = _SPELLINGS) -> str | None:
    """Return the first unit whose pattern matches all of `text`, ignoring case and whitespace, or None."""
    normalized = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    return next((unit for unit, pattern in spellings.items() if re.fullmatch(pattern, normalized)), None)
