"""Reads a dataset's labels.csv, accepting spreadsheet exports and hand-typed values."""

from dataclasses import dataclass
from pathlib import Path

from ml.errors import BadInputError
from ml.geometry import Box
from ml.parsing.csv_table import read_table
from ml.parsing.quantities import parse_quantity


@dataclass(frozen=True)
class GroundTruthLabel:
    """One row of labels.csv: an image and its expected reading."""

    path: Path
    value: float | None  # None: the expected result is a refusal
    unit: str
    group: str
    style: str
    box: Box | None
    line_number: int
    tolerance: float | None = None
    modulo: bool = False  # only the fractional part of the value (in meters or feet) is known


def read_labels(directory: Path) -> list[GroundTruthLabel]:
    """Return the labels in `directory`/labels.csv. Raises BadInputError if a row is invalid or there is none."""
    labels = [
        _parse_label(directory, row, line_number)
        for line_number, row in read_table(directory / "labels.csv", ("file", "value"))
    ]
    if not labels:
        raise BadInputError(f"{directory / 'labels.csv'} has no rows under its header.")
    return labels


def _parse_label(directory: Path, row: dict[str, str], line_number: int) -> GroundTruthLabel:
    """Validate `row` and return its label. Paths are relative to `directory`."""
    location = f"labels.csv, line {line_number}"
    path = directory / row.get("file", "").replace("\\", "/")
    if not path.is_file():
        raise BadInputError(f"{location}: there is no file '{row.get('file', '')}' in {directory}.")
    value, unit = _parse_quantity_cell(row["value"], location) if row.get("value") else (None, "")
    stated_unit = row.get("unit", "").lower()
    if unit and stated_unit and unit != stated_unit:
        raise BadInputError(f"{location}: the value is in {unit}, but the unit column says {stated_unit}.")
    box = parse_box(row.get("box", ""), location)
    unit, group = unit or stated_unit, row.get("group") or path.name
    tolerance, tolerance_unit = _parse_quantity_cell(row["tolerance"], location) if row.get("tolerance") else (None, "")
    if tolerance_unit not in ("", unit):
        raise BadInputError(f"{location}: give the tolerance in the value's own unit.")
    modulo = _parse_quantity_cell(row["modulo"], location)[0] if row.get("modulo") else 0
    if modulo not in (0, 1):
        raise BadInputError(f"{location}: modulo is 1 where the whole metres are not known, and else empty.")
    return GroundTruthLabel(
        path,
        value,
        unit,
        group,
        row.get("style", "").lower(),
        box,
        line_number,
        tolerance,
        bool(modulo),
    )


def parse_box(text: str, location: str) -> Box | None:
    """Parse "left top right bottom". Return None for empty `text`. `location` prefixes error messages."""
    corners = [_parse_quantity_cell(corner, location)[0] for corner in text.split()]
    if corners and (len(corners) != 4 or not Box(*corners).area):
        raise BadInputError(f"{location}: a box is four numbers with spaces between them: left top right bottom.")
    return Box(*corners) if corners else None


def _parse_quantity_cell(text: str, location: str) -> tuple[float, str]:
    """Return the (value, unit) in `text`. `location` prefixes error messages."""
    try:
        return parse_quantity(text)
    except BadInputError as error:
        raise BadInputError(f"{location}: {error} Leave the value empty if there is no right reading.") from error
