"""Parses the coordinates that a reporter types or pastes from a map application."""

import re

_NUMBER = r"\d{1,3}(?:[.,]\d+)?"
_ANGLE = rf"""
    ([-+]?)(\d{{1,3}}[.,]\d+|\d{{1,3}}(?=\s*[°º]))\s*[°º]?  # a bare integer is a house number
    (?:\s*({_NUMBER})\s*['\u2032\u2019])?
    (?:\s*({_NUMBER})\s*(?:["\u2033\u201d]|''))?
"""
# O is the Spanish "oeste", west.
_COORDINATES = re.compile(rf"\(?{_ANGLE}\s*([NS]?)[,;\s]+{_ANGLE}\s*([EWO]?)\)?", re.VERBOSE | re.IGNORECASE)


def parse_coordinates(text: str) -> tuple[float, float] | None:
    """Return the latitude and longitude in `text`, or None if it is anything else. The range is not checked.

    Accepts decimal degrees with a decimal point or comma, and degrees, minutes and seconds.
    """
    if not (match := _COORDINATES.fullmatch(" ".join(text.replace("\N{MINUS SIGN}", "-").split()))):
        return None
    return _parse_angle(*match.groups()[:5]), _parse_angle(*match.groups()[5:])


def _parse_angle(sign: str, degrees: str, minutes: str | None, seconds: str | None, hemisphere: str) -> float:
    """Return signed decimal degrees, negative for a minus sign or the hemisphere S, W or O (Spanish for west)."""
    components = enumerate((degrees, minutes, seconds))
    angle = round(sum(float(text.replace(",", ".")) / 60**index for index, text in components if text), 6)
    return -angle if sign == "-" or hemisphere.upper() in {"S", "W", "O"} else angle
