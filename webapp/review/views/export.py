"""Exports accepted photos and their labels as a ZIP of the directories that `evaluate` and `train` read."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import Any

from django.core.files.storage import default_storage
from django.db.models import QuerySet
from django.http import Http404, HttpRequest, StreamingHttpResponse
from django.views.decorators.http import require_safe

from ml.errors import BadInputError
from ml.kinds import KINDS
from webapp.core.streaming import build_streaming_response, stream_csv, stream_zip
from webapp.review.models import Review
from webapp.submissions.models import Origin, Reading
from webapp.submissions.permissions import get_current_user

COLUMNS = ("file", "value", "unit", "modulo", "tolerance", "group", "style", "box", "labelled_by", "taken_at")
_QUERY_BATCH_SIZE = 100


@require_safe
def export_reviewed_photos(request: HttpRequest, kind: str) -> StreamingHttpResponse:
    """Stream a ZIP of the accepted photos of `kind`, without samples or recordings."""
    if kind not in KINDS:
        raise Http404
    accepted = Reading.objects.filter_visible_to(get_current_user(request)).filter(
        kind=kind, decision__in=Review.ACCEPTING_DECISIONS
    )
    photos = accepted.exclude(submission__origin=Origin.SAMPLE).filter(
        submission__media__seconds=None, submission__media__working_copy__gt=""
    )
    # A reading with no value is a label only if the reviewer saw the model's refusal.
    photos = photos.exclude(value=None, review__run=None)
    return build_streaming_response(
        stream_zip(_iterate_archive_entries(photos, kind)), "application/zip", f"reviewed-{kind}.zip"
    )


def _iterate_archive_entries(photos: QuerySet[Reading], kind: str) -> Iterator[tuple[str, Iterable[bytes]]]:
    """Yield (path, chunks) for each file, in one directory per site settings, as `evaluate` takes one site."""
    directories: dict[str, str] = {"": kind}
    labels = defaultdict[str, list[list[Any]]](list)
    for reading in _iterate_in_batches(photos):
        try:
            site, original = reading.submission.get_settings(), reading.submission.photo.original
            chunks = _open_chunks(original.name)
        except BadInputError, FileNotFoundError:  # its setup is no longer valid, or it was just deleted
            continue
        key = site.model_dump_json() if site else ""
        if site and key not in directories:
            directories[key] = f"{kind}-site-{len(directories)}"
            names = {name: f"{name}{file.suffix}" for name, file in site.get_file_paths().items()}
            yield f"{directories[key]}/site.json", [json.dumps(site.model_dump(mode="json") | names, indent=1).encode()]
            yield from (
                (f"{directories[key]}/{names[name]}", _open_chunks(str(file)))
                for name, file in site.get_file_paths().items()
            )
        name = PurePath(original.name).name
        labels[directories[key]].append([name, *_build_label_row(reading)])
        yield f"{directories[key]}/{name}", chunks
    for directory, rows in (labels or {kind: []}).items():
        yield f"{directory}/labels.csv", (lines.encode() for lines in stream_csv(COLUMNS, rows))


def _iterate_in_batches(photos: QuerySet[Reading]) -> Iterator[Reading]:
    """Yield `photos` from batched queries, so that no cursor stays open during a slow download."""
    pks = list(photos.values_list("pk", flat=True))
    readings = Reading.objects.select_related("submission__site", "run", "review").prefetch_related("submission__media")
    for start in range(0, len(pks), _QUERY_BATCH_SIZE):
        yield from readings.filter(
            pk__in=pks[start : start + _QUERY_BATCH_SIZE], decision__in=Review.ACCEPTING_DECISIONS
        )


def _open_chunks(name: str) -> Iterator[bytes]:
    """Open the stored file `name` immediately, so that a missing one raises here, and return its lazy chunks."""
    file = default_storage.open(name)

    def read_chunks() -> Iterator[bytes]:
        with file:
            yield from file.chunks()

    return read_chunks()


def _build_label_row(reading: Reading) -> list[Any]:
    """Return the cells of labels.csv for `reading`, in the order of COLUMNS, without `file`."""
    submission, kind_labels = reading.submission, reading.plugin.build_export_labels(reading)
    style, box, tolerance = (kind_labels.get(name) for name in ("style", "box", "tolerance"))
    group = f"site-{submission.site_id}" if submission.site_id else str(submission.twin_id or submission.pk)
    label_source = "model, accepted by a reviewer" if reading.review and reading.review.run_id else "model, unchecked"
    label_source = "reviewer" if reading.decision == Review.Decision.CORRECTED else label_source
    unit, time = reading.unit, reading.taken_at and reading.taken_at.isoformat()
    return [reading.value, unit, reading.modulo, tolerance, group, style, box, label_source, time]
