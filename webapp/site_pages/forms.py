"""The base class of the site forms, and the filter of unassigned photos.

A site form's output has a site file's format, and is validated by the same schema.
"""

from datetime import date
from typing import Any, ClassVar, cast

from django import forms
from django.utils import timezone
from django.utils.formats import date_format
from pydantic import ValidationError

from ml.errors import BadInputError
from ml.kinds import KINDS
from webapp.accounts.models import User
from webapp.core.form_fields import build_optional_choice_field
from webapp.core.kind_registry import list_site_kinds
from webapp.core.validation import SUPPORTED_YEARS, build_range_validators, format_error_messages
from webapp.options.models import get_zone_choices
from webapp.options.time_zones import get_town_zone
from webapp.sites.models import Site, SiteVersion
from webapp.submissions.models import Media
from webapp.submissions.site_updates import get_day_start, save_site, validate_settings


class SiteForm(forms.ModelForm):  # type: ignore[type-arg]
    """Edits a site and one period of its settings. Each kind's subclass implements `build_settings`."""

    valid_from = forms.DateField(
        label="Applies from",
        required=False,
        widget=forms.DateInput({"type": "date"}),
        validators=build_range_validators(date(SUPPORTED_YEARS[0], 1, 1), date(SUPPORTED_YEARS[-1], 1, 1)),
    )
    time_zone = forms.ChoiceField(required=False)
    change_description: ClassVar[str]

    class Meta:
        model = Site
        fields = ["name", "code", "latitude", "longitude", "date_order"]

    def __init__(self, site: Site, photo: Media | None, data: Any = None, period: SiteVersion | None = None) -> None:
        """Initialize the form. `photo` is the photo to set the site up from, and `period` is the version to edit."""
        self.site, self.photo, self.formsets = site, photo, list[Any]()
        self._stored_zone = site.zone
        self.period = period or (site.get_effective_version(timezone.now()) if site.pk else None)
        self.current_settings: dict[str, Any] = self.period.settings if self.period else {}
        super().__init__(data, initial=self.current_settings, instance=site)
        if photo and not site.pk:
            self.initial = {
                **self.initial,
                "latitude": photo.submission.latitude,
                "longitude": photo.submission.longitude,
            }
        self._set_up_zone_field()
        trailing_fields = (*self.Meta.fields[1:], "time_zone", "valid_from")
        self.order_fields([*(name for name in self.fields if name not in trailing_fields), *trailing_fields])
        if self.period:
            hint = f"The day on which {self.change_description} was changed. Leave it empty to correct these settings."
            self.fields["valid_from"].help_text = hint
        else:
            del self.fields["valid_from"]

    def _set_up_zone_field(self) -> None:
        """Set the choices, help text and initial value of the `time_zone` field."""
        field = cast(forms.ChoiceField, self.fields["time_zone"])
        default_zone = self.site.zone if self.site.time_zone_is_default else get_town_zone()
        field.choices = [("", f"{default_zone} (default)"), *get_zone_choices()]
        field.help_text = "Of the camera's clock, and of the site's days."
        if self.site.pk:
            field.help_text += " After a change, stored times and periods keep their time of day."
        self.initial = {**self.initial, "time_zone": self.site.stated_time_zone}

    def describe_period(self) -> str:
        """Return the dates of the period being edited, or "" if the site has only one."""
        starts = [period.valid_from for period in self.site.list_periods()] if self.period else []
        if self.period is None or len(starts) < 2:
            return ""
        start, zone = self.period.valid_from, self._stored_zone
        end = next((later for later in starts if later > start), None)
        text = "from the start" if start == starts[0] else f"from {date_format(start.astimezone(zone), 'j M Y')}"
        return f"{text} until {date_format(end.astimezone(zone), 'j M Y')}" if end else f"{text} on"

    def add_formset(
        self, prefix: str, row_form: type[forms.Form], initial: list[Any], max_rows: int, extra: int
    ) -> Any:
        """Create and return a formset of `row_form` that is validated with this form."""
        formset_class = forms.formset_factory(
            row_form, extra=extra, max_num=max_rows, absolute_max=max_rows, validate_max=True, can_delete=True
        )
        self.formsets.append(formset_class(self.data if self.is_bound else None, initial=initial, prefix=prefix))
        return self.formsets[-1]

    def build_settings(self) -> dict[str, Any]:
        """Return the cleaned data as a dict in the site file's format."""
        raise NotImplementedError

    def clean(self) -> None:
        """Validate the formsets and the resulting settings, and store the latter in `self.settings`."""
        for formset in self.formsets:
            if not formset.is_valid():
                self.add_error(None, formset.non_form_errors() or "Some of the rows below need correcting.")
        if self.errors:
            return
        self.site.state_zone(self.cleaned_data["time_zone"])
        try:
            self.settings = KINDS[self.site.kind].site_class.model_validate(self.build_settings())
            validate_settings(self.settings)
        except BadInputError as error:
            raise forms.ValidationError(str(error)) from error
        except ValidationError as error:
            raise forms.ValidationError(format_error_messages(error)) from error
        self.confirm_settings()

    def confirm_settings(self) -> None:
        """Raise ValidationError if saving the valid `self.settings` needs the user's confirmation."""

    def save_site_version(self, author: User) -> None:
        """Save the site and its settings, as a new period if `valid_from` is set and otherwise as a correction."""
        day = self.cleaned_data.get("valid_from")
        period_start = self.period.valid_from if self.period else None
        save_site(self.site, self.settings, author, get_day_start(day, self.site) if day else period_start)


class UnassignedPhotoFilter(forms.Form):
    """Filters unassigned photos by kind and by path."""

    kind = build_optional_choice_field("Any kind", [])
    path = forms.CharField(label="Folder or file name has", required=False)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["kind"] = build_optional_choice_field("Any kind", list_site_kinds())
