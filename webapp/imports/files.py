"""Reads an uploaded CSV, RDB or .xlsx file into a header and rows of text."""

import csv
import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time, timedelta
from itertools import islice, pairwise
from typing import Any
from zipfile import ZipFile

import openpyxl

from ml.errors import BadInputError
from ml.parsing.csv_table import split_rows

XLSX_SIGNATURE = b"PK\x03\x04"
MAX_WORKBOOK_XML_BYTES = 64 << 20
MAX_COLUMNS = 256
MAX_WORKSHEET_ROWS = 1 << 20  # Excel's own limit
HEADER_SEARCH_ROWS = 100
DELIMITERS = ",;\t|"
ENCODINGS = {
    "utf-8-sig": "CSV UTF-8",
    "cp1252": "CSV from Excel, Western European",
    "cp1250": "CSV from Excel, Central European",
    "cp1251": "CSV from Excel, Cyrillic",
    "gb18030": "CSV from Excel, Chinese",
    "mac_roman": "CSV (Macintosh)",
    "utf-16": "Unicode text",
}
_END_MARKER = "\0"  # text with a NUL is rejected, so no row of a file equals this
_RDB_FORMAT_CELL = re.compile(r"\d+[sdn]", re.IGNORECASE)
_NUMBER_OR_DATE = re.compile(r"[-+]?\d[\d\s.,:/TZ+-]*")

type NumberedRow = tuple[int, list[str]]


class NumericCell(str):
    """The text of a number that a workbook stores as a number, so that its point is a decimal point."""

    __slots__ = ()


@dataclass
class Table:
    """A parsed file: its column labels, and its data rows with their 1-based line numbers."""

    header: list[str]  # unique and not blank
    rows: list[NumberedRow]
    preamble: list[str]  # titles and comments above the header
    delimiter: str = ""  # empty for a workbook
    worksheet_names: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class TableFormat:
    """What the caller expects of a table."""

    count_recognized_columns: Callable[[list[str]], int]
    max_rows: int
    header_line: int | None = None  # None: detect it; 0: there is none


def read_text_table(content: bytes, name: str, encoding: str, table_format: TableFormat) -> Table:
    """Parse delimited text, detecting its delimiter and header. `name` is the file name for error messages."""
    try:
        text = content.decode(encoding)
    except UnicodeError as error:
        raise BadInputError(f"{name} was not saved as {ENCODINGS[encoding]}. Say how it was.") from error
    if _END_MARKER in text:
        raise BadInputError(f"{name} is not text as {ENCODINGS[encoding]} has it. Say how it was saved.")
    try:
        delimiter = max(DELIMITERS, key=lambda candidate: _score_delimiter(text, candidate, table_format))
        rows = _limit_rows(split_rows(f"{text}\n{_END_MARKER}", delimiter), name, table_format)
    except csv.Error as error:
        raise BadInputError(f"{name} is not a table: {error}.") from error
    if rows.pop()[1] != [_END_MARKER]:
        raise BadInputError(
            f"{name} has a quotation mark that is never closed, after line {rows[-1][0] if rows else 0}."
        )
    table = _build_table(rows, name, table_format)
    table.delimiter = delimiter
    return table


def read_workbook_table(content: bytes, name: str, worksheet_name: str, table_format: TableFormat) -> Table:
    """Read `worksheet_name`, or the first visible worksheet that has cells if it is empty."""
    try:
        with ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_XML_BYTES:
                raise BadInputError(f"{name} unpacks to more than {MAX_WORKBOOK_XML_BYTES >> 20} MB. Split it.")
        workbook = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True, keep_links=False)
        worksheets = {sheet.title: sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"}
        if worksheet_name and worksheet_name not in worksheets:
            raise BadInputError(f"{name} has no worksheet '{worksheet_name}'. It has: {', '.join(worksheets)}.")
        candidates = [worksheets[worksheet_name]] if worksheet_name else worksheets.values()
        row_lists = (_limit_rows(_iterate_worksheet(worksheet), name, table_format) for worksheet in candidates)
        rows: list[NumberedRow] = next(filter(None, row_lists), [])
    except BadInputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile, the XML parser or its own validators raise
        raise BadInputError(f"{name} is damaged, or is not an .xlsx workbook. Save it as .xlsx or CSV.") from error
    table = _build_table(rows, name, table_format)
    table.worksheet_names = list(worksheets)
    return table


def _iterate_worksheet(worksheet: Any) -> Iterator[NumberedRow]:
    """Yield the line number and cell texts of each non-empty row."""
    worksheet.reset_dimensions()  # some writers declare a wrong range, which would hide rows
    for line, row in enumerate(islice(worksheet.iter_rows(), MAX_WORKSHEET_ROWS), 1):
        if any(cells := [_format_cell(cell) for cell in row[:MAX_COLUMNS]]):
            yield line, cells


def _format_cell(cell: Any) -> str:
    """Return a workbook cell as text: times in ISO format, and numbers as a NumericCell."""
    match cell.value:
        case None:
            return ""
        case datetime() as timestamp:  # a day fraction is rarely an exact second
            return (timestamp + timedelta(seconds=0.5)).isoformat(" ", "seconds")
        case time() as clock:
            return (datetime.combine(datetime.min.date(), clock) + timedelta(seconds=0.5)).strftime("%H:%M:%S")  # noqa: DTZ901
        case bool() | str():
            return str(cell.value).strip()
        case int() | float() if "%" in cell.number_format:
            return NumericCell(f"{cell.value * 100:.15g}%")
        case int() if re.fullmatch("0+", cell.number_format):  # a serial number shown with its leading zeros
            return NumericCell(str(cell.value).zfill(len(cell.number_format)))
        case int() | float():
            return NumericCell(f"{cell.value:.15g}")
    return str(cell.value)


def _limit_rows(rows: Iterable[NumberedRow], name: str, table_format: TableFormat) -> list[NumberedRow]:
    """Stop reading once `rows` is certain to exceed the limit, whatever precedes its header."""
    limit = table_format.max_rows + 10 * HEADER_SEARCH_ROWS
    if len(result := list(islice(rows, limit))) == limit:
        raise BadInputError(f"{name} has more than the limit of {table_format.max_rows:,} rows. Split it.")
    return result


def _score_delimiter(text: str, delimiter: str, table_format: TableFormat) -> tuple[int, int, bool]:
    """Rank `delimiter` by the header that it gives, and then by whether it splits every row."""
    rows = _list_header_candidates(split_rows(text, delimiter))
    header_score = max((_score_header(cells, table_format) for _, cells in rows), default=(0, 0))
    splits_all = all(len(cells) > 1 for _, cells in rows)
    # Commas can be decimal marks, so another delimiter that splits every row is the stronger evidence.
    return *header_score, splits_all and delimiter != ","


def _list_header_candidates(rows: Iterable[NumberedRow]) -> list[NumberedRow]:
    return list(islice((row for row in rows if not row[1][0].startswith("# ")), HEADER_SEARCH_ROWS))


def _score_header(cells: list[str], table_format: TableFormat) -> tuple[int, int]:
    """Return the counts of recognized and of all column names in `cells`, or zeros for a row of data."""
    labels = [cell for cell in cells[:MAX_COLUMNS] if cell]
    recognized_count = table_format.count_recognized_columns(labels)
    has_data = any(_NUMBER_OR_DATE.fullmatch(label) for label in labels)
    return (
        (0, 0)
        if (has_data and recognized_count < 2) or (len(labels) < 2 and not recognized_count)
        else (recognized_count, len(labels))
    )


def _find_header_line(rows: list[NumberedRow], table_format: TableFormat) -> int:
    """Return the number of the first line with the best header score, or 0 if there is no header."""
    scored = [(_score_header(cells, table_format), -line) for line, cells in _list_header_candidates(rows)]
    score, negated_line = max(scored, default=((0, 0), 0))
    return -negated_line if any(score) else 0


def _build_table(rows: list[NumberedRow], name: str, table_format: TableFormat) -> Table:
    """Split `rows` into preamble, header and data, and enforce the row and column limits."""
    header_line = table_format.header_line
    header_line = _find_header_line(rows, table_format) if header_line is None else header_line
    header = dict(rows).get(header_line, [])
    if header_line and not header:
        raise BadInputError(f"Line {header_line} of {name} is empty, so it cannot be the header.")
    body = [(line, cells) for line, cells in rows if line > header_line and cells != header]
    if header and body and all(map(_RDB_FORMAT_CELL.fullmatch, filter(None, body[0][1]))):
        body = _strip_rdb_metadata(body, rows, header, name)
    if len(body) > table_format.max_rows:
        raise BadInputError(f"{name} has {len(body):,} rows, and the limit is {table_format.max_rows:,}. Split it.")
    width = len(header) or max((len(cells) for _, cells in body), default=0)
    if not 0 < width <= MAX_COLUMNS:
        raise BadInputError(f"{name} has {width:,} columns. It needs between 1 and {MAX_COLUMNS}.")
    preamble = [" ".join(filter(None, cells)) for line, cells in rows if line < header_line]
    return Table(_make_labels_unique(header or [""] * width), body, preamble)


def _strip_rdb_metadata(
    body: list[NumberedRow], rows: list[NumberedRow], header: list[str], name: str
) -> list[NumberedRow]:
    """Drop comments and format rows. An RDB file of several sites has a header and a format row for each."""
    format_lines = set[int]()
    for (_, previous_cells), (line, cells) in pairwise(rows):
        if all(map(_RDB_FORMAT_CELL.fullmatch, filter(None, cells))):
            if previous_cells != header:
                raise BadInputError(f"{name} has tables with different columns (line {line}). Import one site a file.")
            format_lines.add(line)
    return [(line, cells) for line, cells in body if line not in format_lines and not cells[0].startswith("#")]


def _make_labels_unique(header: list[str]) -> list[str]:
    """Add the column number to each blank or repeated label."""
    counts = Counter(header)
    return [
        f"Column {number}" if not label else f"{label} (column {number})" if counts[label] > 1 else label
        for number, label in enumerate(header, 1)
    ]
