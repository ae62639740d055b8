"""Decides which column of a table holds which field: the user's choice, or else the header's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from ml.errors import BadInputError
from ml.parsing.table_headers import normalize_header
from webapp.imports.files import Table

STAFF_FIELDS = ("base_elevation", "lowest", "highest")  # the columns of a site table that are in the row's `unit`

NO_COLUMN = "-"


@dataclass(frozen=True)
class ColumnSchema:
    """The fields of one kind of import."""

    header_names: Mapping[str, str]  # by field: its normalized header names, space-separated, the preferred one first
    required: tuple[tuple[str, ...], ...]  # one field of each group must have a column

    @cached_property
    def _fields_by_name(self) -> dict[str, str]:
        return {name: field for field, names in self.header_names.items() for name in names.split()}

    def count_recognized_columns(self, header: list[str]) -> int:
        """Return the number of distinct fields that `header` names."""
        return len({self._fields_by_name.get(normalize_header(label)) for label in header} - {None})

    def detect_columns(self, header: list[str], field_name: str) -> list[str]:
        """Return the labels in `header` that have the most preferred name for `field_name`."""
        names = [normalize_header(label) for label in header]
        preferred = next((name for name in self.header_names[field_name].split() if name in names), None)
        return [label for label, name in zip(header, names, strict=True) if name == preferred]


@dataclass
class ColumnMapping:
    """A table, and the header label of the column that holds each field."""

    table: Table
    labels: dict[str, str] = field(default_factory=dict)  # by field

    def get_cells(self, cells: list[str]) -> dict[str, str]:
        """Return one row's cells by field. A field with no column is absent."""
        cells_by_label = dict(zip(self.table.header, cells, strict=False))
        return {name: cells_by_label.get(label, "") for name, label in self.labels.items()}

    def list_values(self, label: str) -> list[str]:
        """Return the non-empty cells of the column `label`."""
        index = self.table.header.index(label)
        return [cells[index] for _, cells in self.table.rows if index < len(cells) and cells[index]]

    def list_unused_columns(self) -> list[str]:
        """Return the labels of the non-empty columns that are mapped to no field."""
        return [label for label in self.table.header if label not in self.labels.values() and self.list_values(label)]


class ColumnError(BadInputError):
    """The table was read, but the user has to say more about its columns."""

    def __init__(self, message: str, mapping: ColumnMapping) -> None:
        super().__init__(message)
        self.mapping = mapping


def map_columns(table: Table, schema: ColumnSchema, choices: Mapping[str, str]) -> ColumnMapping:
    """Map fields to columns. `choices` has, by field, a header, a column number from 1, or NO_COLUMN."""
    mapping, errors = ColumnMapping(table), list[str]()
    for name, choice in choices.items():
        if name not in schema.header_names:
            errors.append(f"{name}_column does not apply to this kind of import.")
        elif label := _resolve_choice(table.header, choice):
            mapping.labels[name] = label
        elif choice != NO_COLUMN:
            errors.append(f"There is no column '{choice}' for {name}_column.")
    available = [label for label in table.header if label not in mapping.labels.values()]
    for name in (name for name in schema.header_names if name not in choices):
        candidates = schema.detect_columns(available, name)
        if len(candidates) > 1:
            errors.append(f"More than one column could be the {name}: {', '.join(candidates)}. Choose one.")
        elif candidates:
            mapping.labels[name] = candidates[0]
    for group in schema.required:
        if not errors and mapping.labels.keys().isdisjoint(group):
            errors.append(f"Choose the column that holds the {' or the '.join(group)} ({group[0]}_column).")
    if errors:
        raise ColumnError(f"{' '.join(errors)} The columns are: {'; '.join(table.header)}.", mapping)
    return mapping


def _resolve_choice(header: list[str], choice: str) -> str | None:
    """Return the label that `choice` identifies by name or by 1-based number, or None."""
    labels = {str(number): label for number, label in enumerate(header, 1)}
    labels |= {label.casefold(): label for label in header} | {label: label for label in header}
    return labels.get(choice) or labels.get(choice.casefold())
