"""The admin page for the installation's options."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db import models
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from webapp.options.models import Options
from webapp.options.time_zones import FALLBACK_ZONE, get_stated_or_detected_town_zone, get_town_zone, town_zone_changed


class OptionalJsonField(forms.JSONField):
    """A JSON field that displays None as an empty box, not as `null`."""

    def prepare_value(self, value: Any) -> Any:
        return "" if value is None else super().prepare_value(value)


@admin.register(Options)
class OptionsAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    """Edits the singleton Options row, which cannot be added or deleted."""

    formfield_overrides = {models.JSONField: {"form_class": OptionalJsonField}}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def formfield_for_choice_field(self, db_field: Any, request: HttpRequest, **kwargs: Any) -> Any:
        """Return the form field for `db_field`. The help text of `time_zone` names the zone in effect."""
        if db_field.name == "time_zone":
            kwargs["help_text"] = (
                f"The town's time zone is now {get_town_zone()}. Left empty, it is WATERLINE_TIME_ZONE, or else that "
                "of the first staff browser. Sites with no zone of their own follow a change, with their stored times."
            )
        return super().formfield_for_choice_field(db_field, request, **kwargs)

    def save_model(self, request: HttpRequest, obj: Options, form: Any, change: bool) -> None:
        """Save the options, and send `town_zone_changed` if the time zone changed."""
        super().save_model(request, obj, form, change)
        if "time_zone" in form.changed_data:
            town_zone_changed.send(Options, zone=get_stated_or_detected_town_zone() or FALLBACK_ZONE, is_stated=True)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        return redirect("admin:options_options_change", Options.objects.get_or_create(pk=1)[0].pk)
