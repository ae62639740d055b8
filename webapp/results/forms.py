"""Forms for the query parameters of the results table and the charts."""

from typing import Any, cast

from django import forms
from django.db.models import QuerySet
from django.http import HttpRequest

from ml.errors import BadInputError
from webapp.batches.models import Batch
from webapp.core.form_fields import DayField, build_optional_choice_field
from webapp.core.validation import format_error_messages
from webapp.results.query import (
    KIND_NAMES,
    STATUSES,
    ReadingQuery,
    filter_by_days,
)
from webapp.sites.models import Site
from webapp.submissions.models import Reading
from webapp.submissions.permissions import get_current_user


class ResultsFilter(forms.Form):
    """The query parameters that filter the results table and its exports."""

    site = forms.ModelChoiceField(Site.objects.none(), required=False, empty_label="Any site")
    kind = build_optional_choice_field("Any kind", KIND_NAMES)
    status = build_optional_choice_field("Any status", STATUSES)
    checked = build_optional_choice_field("Either", ["yes", "no"])
    first = DayField(label="From", required=False)
    last = DayField(label="To", required=False)
    batch = forms.ModelChoiceField(Batch.objects.none(), required=False, widget=forms.HiddenInput)

    def __init__(self, request: HttpRequest) -> None:
        super().__init__(request.GET, label_suffix="")
        self._team = get_current_user(request).team
        cast(Any, self.fields["site"]).queryset = self._team.sites.order_by("name").only("name", "time_zone", "team")
        cast(Any, self.fields["batch"]).queryset = self._team.batches.all()

    def get_readings(self) -> QuerySet[Reading]:
        """Return the team's matching readings, newest first. Raise BadInputError if the form is invalid."""
        if not self.is_valid():
            raise BadInputError(" ".join(format_error_messages(forms.ValidationError(self.errors.as_data()))))
        cleaned_data = self.cleaned_data
        site, batch = cleaned_data["site"], cleaned_data["batch"]
        readings = ReadingQuery(
            site=site and site.pk,
            batch=batch and batch.pk,
            **{name: cleaned_data[name] or None for name in ("kind", "status", "checked")},
        ).get_readings(self._team)
        sites = self._team.sites.filter(pk=site.pk) if site else self._team.sites.all()
        return filter_by_days(readings, sites, cleaned_data["first"], cleaned_data["last"])


class SeriesForm(forms.Form):
    """A chart's time range, as Unix times in seconds."""

    since = forms.FloatField(required=False, min_value=-2e9, max_value=1e11)
    until = forms.FloatField(required=False, min_value=-2e9, max_value=1e11)
