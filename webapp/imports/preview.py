"""The options, preview and number parsing that imports of sites and of readings share."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from ml.errors import BadInputError
from ml.parsing.quantities import DecimalMark, detect_decimal_mark, normalize_number_text
from ml.parsing.timestamps import DateOrder
from webapp.core.kind_registry import list_site_kinds
from webapp.core.validation import Id, NulFreeText, convert_validation_errors
from webapp.imports.columns import ColumnMapping, ColumnSchema, map_columns
from webapp.imports.files import (
    ENCODINGS,
    XLSX_SIGNATURE,
    NumericCell,
    TableFormat,
    read_text_table,
    read_workbook_table,
)
from webapp.imports.models import Sheet

MAX_FILE_BYTES = 5 << 20
COLUMN_SUFFIX = "_column"
ColumnChoice = Annotated[
    NulFreeText, Field(description="A header, a column number from 1, or - for none. Empty: detect it.")
]


class ImportOptions(BaseModel, extra="forbid"):
    """How to parse an import file, and the defaults for values that its rows omit."""

    encoding: Literal[tuple(ENCODINGS)] = "utf-8-sig"  # type: ignore[valid-type]
    worksheet: NulFreeText = Field("", description="Of a workbook. Empty: the first that has cells.")
    header_line: int | None = Field(None, ge=0, description="0 if there is no header. Empty: detect it.")
    decimal_mark: DecimalMark = Field("", description="Empty: infer it from the table's numbers.")
    date_order: DateOrder = Field("", description="Empty: infer it from the table's dates.")
    site: Id | None = Field(None, description="For readings that name none.")
    unit: NulFreeText = Field("", max_length=16, description="For readings that state none. It overrides the header's.")
    time_zone: NulFreeText = Field("", max_length=64, description="The same for times: +02:00, or Europe/Madrid.")
    kind: Literal[("", *list_site_kinds())] = Field("", description="For sites that give none.")  # type: ignore[valid-type]
    update: bool = Field(False, description="Apply the file's values to existing sites that differ from it.")
    site_column: ColumnChoice = ""
    date_column: ColumnChoice = ""
    time_column: ColumnChoice = ""
    value_column: ColumnChoice = ""
    unit_column: ColumnChoice = ""
    time_zone_column: ColumnChoice = ""
    serial_column: ColumnChoice = ""
    name_column: ColumnChoice = ""
    kind_column: ColumnChoice = ""
    code_column: ColumnChoice = ""
    latitude_column: ColumnChoice = ""
    longitude_column: ColumnChoice = ""
    base_elevation_column: ColumnChoice = ""
    lowest_column: ColumnChoice = ""
    highest_column: ColumnChoice = ""
    digits_column: ColumnChoice = ""
    decimals_column: ColumnChoice = ""
    most_per_day_column: ColumnChoice = ""
    shape_column: ColumnChoice = ""
    width_cm_column: ColumnChoice = ""
    length_cm_column: ColumnChoice = ""
    height_cm_column: ColumnChoice = ""

    def get_column_choices(self) -> dict[str, str]:
        """Return the non-empty `*_column` options, keyed by field."""
        return {
            name.removesuffix(COLUMN_SUFFIX): value for name, value in self if name.endswith(COLUMN_SUFFIX) and value
        }


@dataclass
class ImportPreview[Entry]:
    """What an import would add, update and skip."""

    mapping: ColumnMapping
    new_entries: list[Entry] = field(default_factory=list)
    changed: list[Entry] = field(default_factory=list)  # existing sites that the import updates
    existing_count: int = 0  # the number of rows that are already stored
    errors: list[tuple[int, str]] = field(default_factory=list)  # (line number, message)
    notes: list[str] = field(default_factory=list)  # how units and zones are interpreted

    @contextmanager
    def record_row_error(self, line: int) -> Iterator[None]:
        """Catch bad input in the block, and record it as an error of `line`."""
        time.sleep(0)  # releases the GIL, which a request in another thread would wait 5 ms for after each I/O call
        try:
            with convert_validation_errors():
                yield
        except BadInputError as error:
            self.errors.append((line, str(error)))

    def parse_rows[Parsed](self, parse: Callable[[dict[str, str]], Parsed]) -> list[tuple[int, Parsed]]:
        """Return the line number and `parse(cells by field)` of each valid row, and record the others' errors."""
        parsed, column_count = [], len(self.mapping.table.header)
        for line, cells in self.mapping.table.rows:
            with self.record_row_error(line):
                if any(cells[column_count:]):
                    raise BadInputError("It has more cells than the header. Put a cell that has a comma in quotes.")
                parsed.append((line, parse(self.mapping.get_cells(cells))))
        return parsed


def load_columns(sheet: Sheet, options: ImportOptions, schema: ColumnSchema, max_rows: int) -> ColumnMapping:
    """Read `sheet` as a workbook or as text, and map its columns to the fields of `schema`."""
    content = bytes(sheet.content)
    table_format = TableFormat(schema.count_recognized_columns, max_rows, options.header_line)
    if content.startswith(XLSX_SIGNATURE):
        table = read_workbook_table(content, sheet.name, options.worksheet, table_format)
    else:
        table = read_text_table(content, sheet.name, options.encoding, table_format)
    return map_columns(table, schema, options.get_column_choices())


def resolve_decimal_mark(mapping: ColumnMapping, fields: Collection[str], options: ImportOptions) -> DecimalMark:
    """Return the decimal mark from `options`, or else infer it from the columns of `fields`.

    Spreadsheets use a comma as the delimiter only where the decimal mark is a point.
    """
    cells = (cell for name in fields if name in mapping.labels for cell in mapping.list_values(mapping.labels[name]))
    numbers = [cell for cell in cells if not isinstance(cell, NumericCell)]
    has_commas = any("," in number for number in numbers) or mapping.table.delimiter == ";"
    return options.decimal_mark or detect_decimal_mark(numbers, "" if has_commas else ".")


def normalize_number(cell: str, decimal_mark: DecimalMark) -> str:
    """Return `cell` with a decimal point and no thousands separators."""
    return str(cell) if isinstance(cell, NumericCell) else normalize_number_text(cell, decimal_mark)
