"""The setup page, where a user overrides the site's settings for one submission."""

from uuid import UUID

from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from webapp.submissions.permissions import get_current_user, get_visible_submission


@require_http_methods(["GET", "HEAD", "POST"])
def edit_setup(request: HttpRequest, pk: UUID) -> HttpResponse:
    """Render the kind's setup form. On a valid POST, save it and redirect to the submission."""
    submission = get_visible_submission(request, pk)
    if not (form_class := submission.plugin.setup_form):
        raise Http404
    form = form_class(submission, request.POST if request.method == "POST" else None)
    if form.is_valid():
        form.save(get_current_user(request))
        return redirect(submission)
    corner_inputs = [
        {
            "field": form[name],
            "media": media,
            "instructions": form.corner_instructions[name],
            "media_index": index,
        }
        for index, (name, media) in enumerate(form.list_corner_fields())
    ]
    other_fields = [field for field in form if not field.name.endswith("corners")]
    context = {"submission": submission, "form": form, "corner_inputs": corner_inputs, "other_fields": other_fields}
    return render(request, "submissions/setup.html", context, status=422 if form.errors else 200)
