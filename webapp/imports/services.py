"""The steps of an import: store the file, preview it, apply it, and optionally revert it."""

from typing import Any

from django.core.files.uploadedfile import UploadedFile

from ml.errors import BadInputError
from webapp.accounts.models import User
from webapp.imports import readings, sites
from webapp.imports.models import Sheet
from webapp.imports.preview import MAX_FILE_BYTES, ImportOptions, ImportPreview

IMPORTERS: dict[str, Any] = {Sheet.Holds.SITES: sites, Sheet.Holds.READINGS: readings}
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"  # an encrypted .xlsx has it too


def store_import_file(author: User, file: UploadedFile[Any], holds: str) -> Sheet:
    """Store an uploaded file of `holds` ("sites" or "readings"). Reject an empty, oversized or .xls file."""
    content = file.read(MAX_FILE_BYTES + 1)
    if not 0 < len(content) <= MAX_FILE_BYTES:
        raise BadInputError(f"The file is larger than {MAX_FILE_BYTES >> 20} MB." if content else "The file is empty.")
    if content.startswith(_XLS_SIGNATURE):
        raise BadInputError("This is an .xls workbook, or has a password. Save it as .xlsx or CSV, with no password.")
    return Sheet.objects.create(
        team=author.team, author=author, name=file.name or "table", holds=holds, content=content
    )


def build_import_preview(sheet: Sheet, options: ImportOptions) -> ImportPreview[Any]:
    """Parse `sheet` and return what importing it would do, without writing anything."""
    preview: ImportPreview[Any] = IMPORTERS[sheet.holds].build_preview(sheet, options)
    return preview


def apply_import(sheet: Sheet, options: ImportOptions, author: User) -> ImportPreview[Any]:
    """Import the valid rows of `sheet`, and return the preview that was applied."""
    preview = build_import_preview(sheet, options)
    if preview.new_entries or preview.changed:
        Sheet.objects.filter(pk=sheet.pk).update(options=options.model_dump(exclude_defaults=True))
    IMPORTERS[sheet.holds].store_entries(sheet, preview, author)
    sheet.refresh_from_db(fields=["imported"])
    return preview


def revert_import(sheet: Sheet) -> None:
    """Delete `sheet` and its readings. Its sites are retained, as photos may have been assigned to them."""
    readings.delete_imported_readings(sheet)
    sheet.delete()
