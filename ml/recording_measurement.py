"""Measures the video files of one recording."""

import time
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from ml.errors import BadInputError
from ml.file_measurement import FileMeasurement
from ml.kinds import KINDS, VIDEO_KIND
from ml.measurement import SiteSettings
from ml.media.image_header import detect_video_container
from ml.media.video import open_video
from ml.pipeline import Pipeline
from ml.tank.recording import RecordingResult
from ml.tank.site import TankSite


@dataclass(frozen=True)
class RecordingMeasurement(FileMeasurement):
    """The outcome for a recording, with its tracks unless it failed. `photo` is the first video's poster frame."""

    tracking_result: RecordingResult | None = None


def is_video(file: str) -> bool:
    """Return whether `file` starts with a supported video signature. An unreadable file gives False."""
    with suppress(OSError), Path(file).open("rb") as stream:
        return detect_video_container(stream.read(12)) is not None
    return False


def measure_recording(pipeline: Pipeline, files: list[str], site: SiteSettings | None = None) -> RecordingMeasurement:
    """Track fish in `files`: one video, or a top and a front view. Bad input is returned in `error`."""
    site = site if isinstance(site, TankSite) else TankSite()
    try:
        with ExitStack() as stack:
            clips = [stack.enter_context(open_video(stack.enter_context(Path(file).open("rb")))) for file in files]
            observer, started = pipeline.load_tank_observer(), time.perf_counter()
            poster, tracking_result = clips[0].extract_poster(), observer.track_recording(clips, site)
        measurement = KINDS[VIDEO_KIND].solve(tracking_result.observation, site)
    except BadInputError as error:
        return RecordingMeasurement(files[0], VIDEO_KIND, 0, error=str(error))
    except OSError as error:
        return RecordingMeasurement(
            files[0], VIDEO_KIND, 0, error=f"{error.filename} can't be opened: {error.strerror}."
        )
    return RecordingMeasurement(
        files[0], VIDEO_KIND, time.perf_counter() - started, poster, measurement, tracking_result=tracking_result
    )
