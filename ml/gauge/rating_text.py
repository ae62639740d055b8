"""Parses a pasted rating: two columns from a spreadsheet, or a USGS rating file in RDB format."""

import csv
import re
from dataclasses import dataclass, field
from typing import Any

from ml.errors import BadInputError
from ml.parsing.quantities import convert_length, detect_decimal_mark, normalize_number_text, parse_quantity_in_unit
from ml.parsing.table_headers import parse_header_unit

_DISCHARGE_UNIT_SPELLINGS = {
    "m3/s": r"m\^?[3³] ?/ ?s|cumecs?|cms|m3s",
    "l/s": r"l ?/ ?s|lps",
    "ft3/s": r"ft\^?[3³] ?/ ?s|cfs|cusecs?",
}
_DISCHARGE_HEADER = re.compile(r"(q|discharge|flow|abfluss|durchfluss|caudal)(?![a-z])", re.IGNORECASE)
_STAGE_HEADER = re.compile(r"(h|w|stage|level|ga?u?ge height|wasserstand|nivel)(?![a-z])", re.IGNORECASE)
_COMMENT = re.compile(r"#(?![A-Z]{1,5}[/!?])")  # but not a spreadsheet's error, such as #N/A
_RDB_ATTRIBUTE = re.compile(r'\b(EXPANSION|OFFSET\d+|BREAKPOINT\d+)="?([^\s"]+)')
_RDB_FORMAT_CELL = re.compile(r"\d+[NS]", re.IGNORECASE)

type NumberedRow = tuple[int, list[str]]


@dataclass
class RatingText:
    """The pairs in a text, and the settings that it states. None means not stated."""

    rows: list[tuple[float, float]] = field(default_factory=list)
    stage_unit: str | None = None
    discharge_unit: str | None = None
    interpolation: str | None = None
    offset: float = 0
    breakpoints: list[tuple[float, float]] = field(default_factory=list)

    def to_settings(self, site_unit: str) -> dict[str, Any]:
        """Return the stated keys of a `Rating`, with stages and offsets in `site_unit`."""

        def convert_stage(stage: float) -> float:
            is_other_unit = self.stage_unit not in (None, site_unit)
            return convert_length(stage, str(self.stage_unit), site_unit) if is_other_unit else stage

        settings: dict[str, Any] = {"table": [(convert_stage(stage), discharge) for stage, discharge in self.rows]}
        if self.discharge_unit:
            settings["unit"] = self.discharge_unit
        if self.interpolation:
            settings["interpolation"], settings["offset"] = self.interpolation, convert_stage(self.offset)
            settings["breakpoints"] = [tuple(map(convert_stage, pair)) for pair in self.breakpoints]
        return settings


def parse_rating_text(text: str) -> RatingText:
    """Return the rating in `text`. Raises BadInputError, naming the line, if it is neither blank nor a rating."""
    lines = [(number, line.strip(" \t\N{BYTE ORDER MARK}")) for number, line in enumerate(text.splitlines(), 1)]
    rows = [(number, _split_cells(line)) for number, line in lines if line.strip(',;"') and not _COMMENT.match(line)]
    header: list[str] = []
    while rows and _is_heading(cells := rows[0][1], header):
        is_units_row = len(cells) == len(header) and (
            parse_header_unit(f"({cells[0]})") or _parse_discharge_unit(cells[0])
        )
        header = [f"{name} ({unit})" for name, unit in zip(header, cells, strict=True)] if is_units_row else cells
        del rows[0]
    rating = _parse_rdb(text, header, rows) if "INDEP" in header else _parse_columns(header, rows)
    if text.strip() and not rating.rows:
        raise BadInputError("No line holds a stage and a discharge.")
    return rating


def _is_heading(cells: list[str], header: list[str]) -> bool:
    """Return whether `cells` is a title, a header or units. Below a header, a row that ends in a number is data."""
    is_data = _find_column(header, _DISCHARGE_HEADER) is not None and re.fullmatch(r"[\d.,]+", cells[-1])
    return bool(re.match(r"[(\[]?[^\W\d]", cells[0])) and not is_data


def _find_column(header: list[str], pattern: re.Pattern[str]) -> int | None:
    """Return the index of the only label in `header` that matches `pattern`, or None."""
    indices = [index for index, label in enumerate(header) if pattern.match(label)]
    return indices[0] if len(indices) == 1 else None


def _parse_columns(header: list[str], rows: list[NumberedRow]) -> RatingText:
    """Return the rating in the columns that `header` names, or else in two columns with the stage first."""
    stage_index, discharge_index = _find_column(header, _STAGE_HEADER), _find_column(header, _DISCHARGE_HEADER)
    if len(header) == 2 and discharge_index is not None:
        stage_index = 1 - discharge_index
    stage_label = header[0] if len(header) == 2 else " ".join(header)
    if stage_index is not None and discharge_index is not None and all(len(row) == len(header) for _, row in rows):
        rows = [(number, [cells[stage_index], cells[discharge_index]]) for number, cells in rows]
        stage_label = header[stage_index]
    stage_unit = parse_header_unit(stage_label, lengths_only=True)
    return RatingText(_parse_pairs(rows), stage_unit, _parse_discharge_unit(" ".join(header)))


def _parse_discharge_unit(text: str) -> str | None:
    """Return the discharge unit that `text` mentions, or None."""
    for unit, spelling in _DISCHARGE_UNIT_SPELLINGS.items():
        if re.search(rf"(?<![a-z])(?:{spelling})(?![a-z])", text, re.IGNORECASE):
            return unit
    return None


def _parse_rdb(text: str, header: list[str], rows: list[NumberedRow]) -> RatingText:
    """Read a base or an expanded (exsa) rating. In both, INDEP is the gage height and DEP the discharge."""
    if "DEP" not in header:
        raise BadInputError("This USGS file has no DEP column. Paste the base or the expanded (exsa) rating.")
    parameter = re.search(r'RATING_DEP\b.*PARAMETER="+([^"]*)', text)
    if parameter and "discharge" not in parameter[1].lower():
        raise BadInputError(f"This USGS file rates '{parameter[1]}', not discharge.")
    indices = (header.index("INDEP"), header.index("DEP"))
    data_rows = [(number, cells) for number, cells in rows if not _RDB_FORMAT_CELL.fullmatch(cells[0])]
    pairs = [(number, [cells[index] for index in indices if index < len(cells)]) for number, cells in data_rows]
    rating = RatingText(_parse_pairs(pairs), stage_unit="ft", discharge_unit="ft3/s", interpolation="linear")
    attributes = dict(_RDB_ATTRIBUTE.findall(text.replace('""', '"')))
    if "SHIFT" in header:  # already expanded to steps of 0.01 ft; its offsets apply to the unshifted stages
        return rating
    if "EXPANSION" not in attributes:
        raise BadInputError("The RATING EXPANSION line is missing. Paste the whole file, with its # lines.")
    rating.interpolation = attributes.pop("EXPANSION").lower()
    if rating.interpolation == "logarithmic":
        numbers = {name: parse_quantity_in_unit(value, "")[0] for name, value in attributes.items()}
        rating.offset = numbers.get("OFFSET1", 0)
        for name in (name for name in numbers if name.startswith("BREAKPOINT")):
            offset_name = f"OFFSET{int(name.removeprefix('BREAKPOINT')) + 1}"
            if offset_name not in numbers:
                raise BadInputError(f"The file has {name} but no {offset_name}.")
            rating.breakpoints.append((numbers[name], numbers[offset_name]))
    return rating


def _parse_pairs(rows: list[NumberedRow]) -> list[tuple[float, float]]:
    """Return the (stage, discharge) of each row, using one decimal mark for the whole table."""
    all_cells = [cell for _, cells in rows for cell in cells]
    decimal_mark = detect_decimal_mark(all_cells, "") or ("" if any("," in cell for cell in all_cells) else ".")
    pairs = []
    for line_number, cells in rows:
        try:
            if len(cells) != 2:
                raise BadInputError("Give a stage and a discharge, with a tab or a space between them.")
            stage, discharge = (
                parse_quantity_in_unit(normalize_number_text(cell, decimal_mark), "")[0] for cell in cells
            )
        except BadInputError as error:
            raise BadInputError(f"Line {line_number}: {error}") from error
        pairs.append((stage, discharge))
    return pairs


def _split_cells(line: str) -> list[str]:
    """Split `line` on tabs, semicolons, commas or whitespace, and drop empty cells."""
    separator = next((text for text in ("\t", ";", ", ") if text in line), None)
    if separator is None and "," in line and (" " not in line or '"' in line or re.match(r"[^\W\d]", line)):
        separator = ","
    cells = next(csv.reader([line], delimiter=",")) if separator == "," else line.split(separator)
    return [stripped for cell in cells if (stripped := cell.strip().strip('"'))] or [line]
