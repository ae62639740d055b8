"""API endpoints that upload, preview and import a CSV, RDB or .xlsx file of sites or readings."""

from datetime import datetime
from typing import Any, Literal

from django.http import HttpRequest
from ninja import File, Form, Query, Router, Status, UploadedFile
from pydantic import BaseModel, Field

from webapp.api.schemas import Page, PaginationQuery, PathId
from webapp.imports.preview import ImportOptions, ImportPreview
from webapp.imports.services import apply_import, build_import_preview, revert_import, store_import_file
from webapp.imports.views import MAX_DISPLAYED_ROWS, get_team_import
from webapp.submissions.permissions import get_current_user

router = Router(tags=["imports"])


class ImportResponse(BaseModel, from_attributes=True):
    """An uploaded import file. `holds` is its content type: sites or readings."""

    id: int
    name: str
    holds: str
    imported: int = Field(description="The number of imported rows.")
    created_at: datetime


class RowErrorResponse(BaseModel):
    """The validation error of one line of the file."""

    line: int
    fault: str


class ImportPreviewResponse(BaseModel):
    """The rows that an import adds, updates or skips."""

    new: int
    known: int = Field(description="The number of rows that already exist.")
    changed: int = Field(description="Existing sites that the import updates, if `update` is set.")
    faults: list[RowErrorResponse] = Field(description="Invalid rows, which are skipped.")
    columns: dict[str, str] = Field(description="The header of each field's column.")
    unused_columns: list[str]
    notes: list[str] = Field(description="How units and time zones are interpreted.")
    first: list[dict[str, Any]] = Field(description="The first new rows, as parsed.")


@router.get("/imports", response=Page[ImportResponse])
def list_imports(request: HttpRequest, pagination: Query[PaginationQuery]) -> dict[str, Any]:
    """List the team's import files, oldest first."""
    return pagination.paginate_rows(
        get_current_user(request).team.sheets.defer("content"), ImportResponse.model_validate
    )


@router.post("/imports", response=ImportResponse)
def upload_import_file(
    request: HttpRequest, file: File[UploadedFile], holds: Form[Literal["sites", "readings"]]
) -> ImportResponse:
    """Store a file for preview, without importing any rows."""
    return ImportResponse.model_validate(store_import_file(get_current_user(request), file, holds))


@router.get("/imports/{int:pk}/rows", response=ImportPreviewResponse)
def preview_rows(request: HttpRequest, pk: PathId, options: Query[ImportOptions]) -> ImportPreviewResponse:
    """Return what importing the file with these options would do."""
    return _serialize_preview(build_import_preview(get_team_import(request, pk), options))


@router.post("/imports/{int:pk}/rows", response=ImportPreviewResponse)
def import_rows(request: HttpRequest, pk: PathId, options: Query[ImportOptions]) -> ImportPreviewResponse:
    """Import the file's valid rows. The request is idempotent."""
    return _serialize_preview(apply_import(get_team_import(request, pk), options, get_current_user(request)))


@router.delete("/imports/{int:pk}", response={204: None})
def delete_import(request: HttpRequest, pk: PathId) -> Status[None]:
    """Delete an import and its readings. Imported sites are retained."""
    revert_import(get_team_import(request, pk))
    return Status(204, None)


def _serialize_preview(preview: ImportPreview[Any]) -> ImportPreviewResponse:
    return ImportPreviewResponse(
        new=len(preview.new_entries),
        known=preview.existing_count,
        faults=[RowErrorResponse(line=line, fault=message) for line, message in preview.errors],
        changed=len(preview.changed),
        columns=preview.mapping.labels,
        unused_columns=preview.mapping.list_unused_columns(),
        notes=preview.notes,
        first=[entry.to_preview_row() for entry in preview.new_entries[:MAX_DISPLAYED_ROWS]],
    )
