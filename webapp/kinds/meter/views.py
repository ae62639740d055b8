"""The page that exports the meters' consumption for a period."""

from django.http import HttpRequest
from django.http.response import HttpResponseBase
from django.shortcuts import render
from django.views.decorators.http import require_safe

from ml.errors import BadInputError
from webapp.core.absolute_urls import get_root_url
from webapp.kinds.meter.forms import PeriodForm
from webapp.kinds.meter.period_export import export_period
from webapp.submissions.permissions import get_current_user


@require_safe
def export_meter_period(request: HttpRequest) -> HttpResponseBase:
    """Render the period form or, if it is valid, stream the meters' consumption as CSV."""
    form = PeriodForm(request.GET or None, label_suffix="")
    if form.is_valid():
        try:
            return export_period(get_current_user(request).team, root_url=get_root_url(request), **form.cleaned_data)
        except BadInputError as error:
            form.add_error(None, str(error))
    return render(request, "results/period.html", {"form": form}, status=422 if form.errors else 200)
