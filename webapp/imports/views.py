"""Views that upload, preview, apply and revert imports."""

from typing import Any, cast

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods

from ml.errors import BadInputError
from webapp.core.form_fields import build_optional_choice_field
from webapp.core.kind_registry import list_site_kinds
from webapp.imports.columns import NO_COLUMN, ColumnError, ColumnMapping
from webapp.imports.files import ENCODINGS, XLSX_SIGNATURE
from webapp.imports.models import Sheet
from webapp.imports.preview import COLUMN_SUFFIX, ImportOptions
from webapp.imports.services import IMPORTERS, apply_import, build_import_preview, revert_import, store_import_file
from webapp.sites.models import Site
from webapp.submissions.permissions import get_current_user

MAX_DISPLAYED_ROWS, MAX_DISPLAYED_ERRORS = 20, 100
SAMPLE_ROW_COUNT = 4
_AUTO_DETECT_CHOICE = ("", "As the table shows")


class ImportUploadForm(forms.Form):
    """An import file and its content type (`holds`)."""

    holds = forms.ChoiceField(label="It lists", choices=[("sites", "Sites"), ("readings", "Earlier readings")])
    file = forms.FileField(
        label="CSV, Excel or RDB file",
        allow_empty_file=True,
        widget=forms.FileInput({"accept": ".csv,.tsv,.txt,.rdb,.xlsx"}),
    )


class OptionsForm(forms.Form):
    """The import options that apply to one file's format and content type."""

    encoding = forms.ChoiceField(label="Saved as", choices=list(ENCODINGS.items()), required=False)
    decimal_mark = forms.ChoiceField(
        choices=[_AUTO_DETECT_CHOICE, (".", "Point: 1,234.5"), (",", "Comma: 1.234,5")], required=False
    )
    date_order = forms.ChoiceField(
        choices=[_AUTO_DETECT_CHOICE, ("dmy", "Day first"), ("mdy", "Month first"), ("ymd", "Year first")],
        required=False,
    )
    worksheet = forms.CharField(required=False, widget=forms.Select)
    header_line = forms.IntegerField(
        min_value=0, required=False, widget=forms.NumberInput({"placeholder": "Automatic; 0 for none"})
    )
    site = forms.ModelChoiceField(
        Site.objects.none(), label="Site (for a file of one station, or rows with none)", required=False
    )
    unit = forms.CharField(
        label="Unit of the values",
        max_length=16,
        required=False,
        widget=forms.TextInput({"placeholder": "Automatic, or as cm"}),
    )
    time_zone = forms.CharField(
        label="Zone of the times",
        max_length=64,
        required=False,
        widget=forms.TextInput({"placeholder": "Automatic, or as +01:00"}),
    )
    kind = build_optional_choice_field("As each row says", list_site_kinds())
    update = forms.BooleanField(label="Update existing sites", required=False)

    def __init__(self, sheet: Sheet, data: Any) -> None:
        super().__init__(data, label_suffix="")
        cast(Any, self.fields["site"]).queryset = sheet.team.sites.order_by("name")
        is_sites = sheet.holds == Sheet.Holds.SITES
        for name in ("date_order", "site", "unit", "time_zone") if is_sites else ("kind", "update"):
            del self.fields[name]
        del self.fields["encoding" if bytes(sheet.content).startswith(XLSX_SIGNATURE) else "worksheet"]
        for name in IMPORTERS[sheet.holds].SCHEMA.header_names:
            label = name.replace("_", " ").capitalize()
            self.fields[name + COLUMN_SUFFIX] = forms.CharField(label=label, required=False, widget=forms.Select)

    def get_options(self) -> ImportOptions:
        """Return the valid, non-empty values as ImportOptions."""
        self.is_valid()  # an invalid value is treated as omitted
        values = {name: getattr(value, "pk", value) for name, value in self.cleaned_data.items()}
        return ImportOptions(**{name: value for name, value in values.items() if value not in (None, "")})

    def set_table_choices(self, mapping: ColumnMapping) -> None:
        """Offer the table's columns and worksheets, which are known only once it has been read."""
        columns = [(label, label) for label in mapping.table.header]
        for name, field in self.fields.items():
            if name == "worksheet":
                field.widget.choices = [("", "The first"), *((title, title) for title in mapping.table.worksheet_names)]
            elif name.endswith(COLUMN_SUFFIX):
                detected = "" if self.data.get(name) else mapping.labels.get(name.removesuffix(COLUMN_SUFFIX), "none")
                automatic = ("", f"Automatic: {detected}" if detected else "Automatic")
                field.widget.choices = [automatic, *columns, (NO_COLUMN, "No column")]

    def list_format_fields(self) -> list[forms.BoundField]:
        return [field for field in self if not field.name.endswith(COLUMN_SUFFIX)]

    def list_column_fields(self) -> list[forms.BoundField]:
        return [field for field in self if field.name.endswith(COLUMN_SUFFIX)]


def get_team_import(request: HttpRequest, pk: int) -> Sheet:
    """Return the import `pk` of the user's team, or raise Http404."""
    return get_object_or_404(get_current_user(request).team.sheets, pk=pk)


@require_http_methods(["GET", "HEAD", "POST"])
def list_imports(request: HttpRequest) -> HttpResponse:
    """Render the team's imports, or on POST store an uploaded file and redirect to its preview."""
    user = get_current_user(request)
    is_post = request.method == "POST"
    form = ImportUploadForm(request.POST if is_post else None, request.FILES if is_post else None, label_suffix="")
    if form.is_valid():
        try:
            return redirect(store_import_file(user, **form.cleaned_data))
        except BadInputError as error:
            form.add_error("file", str(error))
    context = {"form": form, "csv_imports": user.team.sheets.defer("content").select_related("author").order_by("-pk")}
    return render(request, "imports/list.html", context, status=422 if form.errors else 200)


@require_http_methods(["GET", "HEAD", "POST"])
def show_import(request: HttpRequest, pk: int) -> HttpResponse:
    """Render an import's preview, or on POST apply or revert the import."""
    sheet = get_team_import(request, pk)
    form = OptionsForm(sheet, request.GET or sheet.options)
    context: dict[str, Any] = {"csv_import": sheet, "form": form}
    if "remove" in request.POST:
        revert_import(sheet)
        return redirect("sheets")
    try:
        if "import" in request.POST:
            result = apply_import(sheet, form.get_options(), get_current_user(request))
            updates = f", {len(result.changed):,} updated" if result.changed else ""
            # The file's total, because a repeated request finds some or all of the rows already stored.
            imported_count = len(result.new_entries) if result.changed else sheet.imported
            messages.success(request, f"{imported_count:,} imported{updates}.")
            return redirect(request.get_full_path())
        preview = build_import_preview(sheet, form.get_options())
    except BadInputError as error:
        context |= _describe_table(form, error.mapping) if isinstance(error, ColumnError) else {}
        return render(request, "imports/detail.html", context | {"error_message": error}, status=422)
    context |= _describe_table(form, preview.mapping)
    context |= {
        "preview": preview,
        "row_errors": preview.errors[:MAX_DISPLAYED_ERRORS],
        "site_changes": preview.changed[:MAX_DISPLAYED_ERRORS],
    }
    return render(
        request,
        "imports/detail.html",
        context | {"rows": [entry.to_preview_row() for entry in preview.new_entries[:MAX_DISPLAYED_ROWS]]},
    )


def _describe_table(form: OptionsForm, mapping: ColumnMapping) -> dict[str, Any]:
    """Fill in `form`'s choices, and return the template context for the file's first rows."""
    form.set_table_choices(mapping)
    return {"mapping": mapping, "sample_rows": mapping.table.rows[:SAMPLE_ROW_COUNT]}
