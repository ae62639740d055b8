"""Tests for the aspect ratio limit on uploaded images."""

import pytest

from tests.factories.common import encode_image, make_noise_image
from tests.factories.sites import make_gauge_showing, run_jobs_with_observations
from webapp.submissions.models import Submission


def test_an_image_beyond_the_aspect_ratio_limit_is_rejected_at_upload(upload_photo):
    response = upload_photo(encode_image(make_noise_image(1, 20_000), "PNG"))
    assert (response.status_code, "too narrow" in response.text, Submission.objects.count()) == (422, True, 0)


@pytest.mark.parametrize("size", [(1, 1000), (20_000, 20)])
def test_an_image_at_the_aspect_ratio_limit_is_processed(upload_photo, size):
    upload_photo(encode_image(make_noise_image(*size), "PNG"), subject="gauge")
    run_jobs_with_observations(gauge=make_gauge_showing(0.4))
    assert Submission.objects.get().jobs.get().state == "done"
