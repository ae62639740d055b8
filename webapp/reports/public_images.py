"""Renders the public image of a report: downscaled, blurred and re-encoded without metadata."""

from functools import lru_cache

from ml.geometry import Box
from ml.media.image import encode_jpeg
from ml.privacy.blur import blur_regions
from webapp.submissions.storage import load_stored_image


@lru_cache(200)
def render_public_jpeg(working_copy: str, blurs: tuple[Box, ...]) -> bytes:
    """Return the stored image `working_copy` as a JPEG with the `blurs` regions blurred.

    The result is cached only in memory, so that no file outlives a deletion or a new blur region.
    """
    return encode_jpeg(blur_regions(load_stored_image(working_copy), blurs), quality=78)
