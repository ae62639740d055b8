"""Parses CSV tables, accepting spreadsheet exports and hand-typed text."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from ml.errors import BadInputError

Row = tuple[int, dict[str, str]]  # line number, and cells by column name
_TEXT_ESCAPE_PATTERN = re.compile(r'="(.*)"|\'([-+=@\d].*)')  # spreadsheet escapes that preserve leading zeros


def read_table(path: Path, required_columns: tuple[str, ...]) -> list[Row]:
    """Return the rows of the UTF-8 CSV file `path`. Raises BadInputError if it is unreadable or invalid."""
    try:
        return parse_table(path.read_text(encoding="utf-8-sig"), str(path), required_columns)
    except OSError as error:
        raise BadInputError(f"{path} can't be read: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise BadInputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from error


def parse_table(text: str, name: str, required_columns: tuple[str, ...], aliases: Mapping[str, str] = {}) -> list[Row]:
    """Return the non-blank rows after the header, which is the first row that has all `required_columns`.

    Column names are converted to snake case and mapped through `aliases`. `name` is used in error messages.
    """
    try:
        for delimiter in ",;\t":
            rows = _iter_uncommented_rows(text, delimiter)
            for _, cells in rows:
                columns = ["_".join(cell.lower().replace("-", " ").split()) for cell in cells]
                columns = [
                    column if aliases.get(column) in columns else aliases.get(column, column) for column in columns
                ]
                if set(required_columns) <= set(columns):
                    return [
                        (line_number, _map_cells_to_columns(name, line_number, columns, row))
                        for line_number, row in rows
                        if row != cells
                    ]
    except csv.Error as error:
        raise BadInputError(f"{name} is not a table: {error}.") from error
    raise BadInputError(f"{name} needs a header row with the columns {' and '.join(required_columns)}.")


def split_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the stripped cells of each row that is not blank, comments included."""
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    for row in reader:
        if any(cells := [_unescape_cell(cell.strip()) for cell in row]):
            yield reader.line_num, cells


def _iter_uncommented_rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    return ((line_number, cells) for line_number, cells in split_rows(text, delimiter) if not cells[0].startswith("# "))


def _unescape_cell(cell: str) -> str:
    """Return `cell` without a spreadsheet's text escape: ="007" or a leading apostrophe."""
    return (match[1] or match[2] or "") if (match := _TEXT_ESCAPE_PATTERN.fullmatch(cell)) else cell


def _map_cells_to_columns(name: str, line_number: int, columns: list[str], cells: list[str]) -> dict[str, str]:
    """Return `cells` by column name. Raises BadInputError for duplicate columns or surplus cells."""
    if duplicates := [column for column in columns if column and columns.count(column) > 1]:
        raise BadInputError(f"{name} has two columns called {duplicates[0]}.")
    if any(cells[len(columns) :]):
        raise BadInputError(f"{name}, line {line_number}: more cells than the header has. Write decimals with a point.")
    return dict(zip(columns, cells, strict=False))
