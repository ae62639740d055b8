"""Resolves an ambiguous gauge reading from the staff and integer part that a user enters. No inference runs."""

from uuid import UUID

from django.db import transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.shortcuts import redirect
from django.views.decorators.http import require_POST

from ml.gauge.schema import GaugeObservation, StaffChoice
from ml.gauge.site import GaugeSite
from ml.gauge.solve import solve
from webapp.kinds.gauge.forms import DisambiguationForm
from webapp.review.decisions import accept_reading
from webapp.submissions.permissions import get_current_user, get_visible_submission
from webapp.submissions.readings import lock_reading


@require_POST
@transaction.atomic
def submit_disambiguation(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Solve the stored observation with the posted answer and accept it, unless the reading has changed."""
    submission, form = get_visible_submission(request, pk), DisambiguationForm(request.POST)
    site = submission.get_site_settings()
    if not form.is_valid() or not isinstance(site, GaugeSite):
        return HttpResponseBadRequest("Choose one of the site's staffs and give a whole number.", "text/plain")
    cleaned_data, reading = form.cleaned_data, lock_reading(pk)
    # Another user may have answered or remeasured since the page was rendered.
    if (reading.kind, reading.run_id, reading.review_id) == ("gauge", cleaned_data["run"], cleaned_data["review"]):
        disambiguation = StaffChoice(staff=cleaned_data["staff"], whole=cleaned_data["whole"])
        observation = GaugeObservation.model_validate(reading.observation).model_copy(update={"answer": disambiguation})
        review_fields = {"observation": observation, "measurement": solve(observation, site)}
        accept_reading(
            reading,
            get_current_user(request),
            **{name: value.model_dump(mode="json") for name, value in review_fields.items()},
        )
    return redirect(submission)
