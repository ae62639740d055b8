"""Measures one photo file, and formats the result for the `measure` command as text or JSON."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ml.errors import BadInputError
from ml.geometry import Point
from ml.kind_selection import PipelineResult
from ml.kinds import KINDS, UNKNOWN_KIND
from ml.measurement import Measurement, SiteSettings
from ml.media.exif import find_time_error
from ml.media.image import Photo, load_photo
from ml.parsing.timestamps import parse_time_from_path
from ml.pipeline import Pipeline

_MEASUREMENT_FIELDS = ("status", "reason", "advice", "value", "unit", "low", "high", "modulo", "details", "models")


@dataclass(frozen=True)
class FileMeasurement:
    """The outcome for one file: a measurement or an error, and the processing time."""

    file: str
    kind: str
    seconds: float
    photo: Photo | None = None
    measurement: Measurement | None = None
    error: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that `measure --json` prints."""
        header = self.photo.header if self.photo else None
        capture = header.capture if header else None
        path_time, now = parse_time_from_path(self.file), datetime.now(UTC)
        times = (capture.taken_at, path_time and path_time[0]) if capture else ()
        taken_at = next((time for time in times if time and not find_time_error(time, now)), None)
        if self.measurement:
            result = self.measurement.model_dump(mode="json")
        else:
            result = {"status": "error", "reason": self.error, "details": {}, "models": {}}
        return {
            "file": self.file,
            "kind": self.kind,
            **{name: result.get(name) for name in _MEASUREMENT_FIELDS},
            "width": header and header.width,
            "height": header and header.height,
            "taken_at": taken_at.isoformat() if taken_at else None,
            "latitude": capture and capture.latitude,
            "longitude": capture and capture.longitude,
            "seconds": round(self.seconds, 3),
        }

    def __str__(self) -> str:
        """Return the text that `measure` prints without --json."""
        measurement = self.measurement
        if measurement is None:
            return f"{self.file}: error. {self.error}"
        if measurement.value is None:
            return f"{self.file}: {measurement.status}. {measurement.reason}"
        return f"{self.file}: {KINDS[measurement.kind].format_text(measurement)}"


def measure_file(
    pipeline: Pipeline, file: str, kind: str | None, site: SiteSettings | None = None, tap: Point | None = None
) -> FileMeasurement:
    """Measure the photo `file` as `kind`, which is detected if None. Bad input is returned in `error`."""
    started = time.perf_counter()
    try:
        photo = load_photo(Path(file))
    except (BadInputError, MemoryError) as error:
        message = str(error) or "There is too little memory."
        return FileMeasurement(file, kind or UNKNOWN_KIND, time.perf_counter() - started, error=message)

    def measure_as(kind: str) -> PipelineResult:
        return pipeline.run(photo, kind, site, tap)

    started -= pipeline.loading_seconds  # exclude model loading, which is deferred so that a bad file fails fast
    try:
        _, measurement = measure_as(kind) if kind else pipeline.run_with_kind_detection(photo, measure_as)
    except BadInputError as error:
        return FileMeasurement(file, kind or UNKNOWN_KIND, 0, photo, error=str(error))
    return FileMeasurement(
        file, measurement.kind, time.perf_counter() - started - pipeline.loading_seconds, photo, measurement
    )
