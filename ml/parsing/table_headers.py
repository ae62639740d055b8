"""Parses a column's header into its name and the unit or time zone that it states."""

import re
import unicodedata

from ml.parsing.quantities import parse_length_unit
from ml.parsing.unit_spellings import match_unit_spelling

_BRACKETED = re.compile(r"[(\[]([^()\[\]]*)[)\]]")
_ZONE = re.compile(r"(?<![a-z])(?:UTC|GMT)(?: ?[-+] ?\d\d?(?::?\d\d)?)?(?![a-z]|[ _]offset)", re.IGNORECASE)
_TRAILING_WORD = re.compile(r"(?:[ _]in)?[ _]([^\s_]+)$")
_USGS_PARAMETER = re.compile(r"\w*_(\d{5})(?:_\d{5})?")
_USGS_UNITS = {"00065": "ft", "00060": "ft3/s", "00010": "°C", "72019": "ft", "62614": "ft", "62615": "ft"}
_USGS_GAGE_HEIGHT = "00065"
_OTHER_UNITS = {"%": "%", "percent": "%", "l": "L", "wh": "Wh", "cfs": "ft3/s", "m3/s": "m3/s", "l/s": "l/s"}


def parse_unit(text: str) -> str | None:
    """Return the standard spelling of the unit `text`, or None if it is no known unit."""
    text = unicodedata.normalize("NFKC", text).strip()
    return parse_length_unit(text) or match_unit_spelling(text) or _OTHER_UNITS.get(text.lower())


def normalize_header(header: str) -> str:
    """Return `header` in snake case, without accents, unit or zone: 'Water level (cm)' gives 'water_level'."""
    if match := _USGS_PARAMETER.fullmatch(header):
        return "gage_height" if match[1] == _USGS_GAGE_HEIGHT else header.lower()
    name = _ZONE.sub("", _BRACKETED.sub("", header)).partition(",")[0].strip(" _:*")
    if (match := _TRAILING_WORD.search(name)) and _parse_unit_word(match[1]):
        name = name[: match.start()]
    letters = (letter for letter in unicodedata.normalize("NFKD", name.casefold()) if not unicodedata.combining(letter))
    return "_".join(re.findall(r"[^\W_]+", "".join(letters)))


def parse_header_unit(header: str, *, lengths_only: bool = False) -> str | None:
    """Return the unit in `header`, as in 'level (cm)', 'Depth, feet', 'level_m' or a USGS parameter code."""
    if match := _USGS_PARAMETER.fullmatch(header):
        return _USGS_UNITS.get(match[1])
    units = [parse_unit(text) for text in list_header_annotations(header)]
    if match := _TRAILING_WORD.search(_BRACKETED.sub("", header).strip()):
        units.append(_parse_unit_word(match[1]))
    return next((unit for unit in units if unit and (not lengths_only or parse_length_unit(unit))), None)


def parse_header_zone(header: str) -> str | None:
    """Return the text of the UTC offset in `header`, as in 'Date Time, GMT-04:00' or 'time_utc'."""
    return match[0] if (match := _ZONE.search(header)) else None


def list_header_annotations(header: str) -> list[str]:
    """List the texts that `header` has in brackets or after a comma."""
    texts = [*_BRACKETED.findall(header), *_BRACKETED.sub("", header).split(",")[1:]]
    return [text.strip() for text in texts if text.strip()]


def _parse_unit_word(word: str) -> str | None:
    """Return `parse_unit(word)`, or None for 'A', 'V' and 'in', which in a column name are usually not units."""
    return None if word.lower() in ("a", "v", "in") else parse_unit(word)
