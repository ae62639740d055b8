"""The `measure` command."""

import json
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from django.core.management.base import CommandError

from ml.cuda_recovery import run_with_oom_fallback
from ml.file_measurement import FileMeasurement, measure_file
from ml.geometry import Point
from ml.kinds import KINDS, VIDEO_KIND
from ml.media.image import encode_jpeg
from ml.overlay import draw_overlay
from ml.pipeline import Pipeline
from ml.recording_measurement import RecordingMeasurement, is_video, measure_recording
from ml.settings import ModelSettings
from ml.site_loader import read_site_file
from ml.tank.track_io import generate_features_csv, generate_tracks_csv
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Measures photos, and clips of tanks. Needs no database or broker."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("files", nargs="+", metavar="FILE")
        parser.add_argument("--kind", choices=KINDS, help="default: the site's, or else told from each photo")
        parser.add_argument("--site", type=Path, metavar="site.json")
        parser.add_argument(
            "--tap", type=_parse_point, metavar="X,Y", help="a pixel on a staff that is not found by itself"
        )
        parser.add_argument("--overlay", type=Path, metavar="DIR", help="write each photo with its overlay here")
        parser.add_argument("--front", metavar="CLIP", help="the front view, where FILE is a clip from above")
        parser.add_argument("--tracks", type=Path, metavar="DIR", help="write each clip's tracks and features here")
        parser.add_argument("--json", action="store_true", dest="as_json", help="one object a line, one line a file")

    def handle(
        self, *, files: list[str], kind: str | None, site: Path | None, front: str | None, **options: Any
    ) -> None:
        """Measure each of `files` and print its result. Raise CommandError at the end if any was unreadable."""
        settings = read_site_file(site, kind) if site else None
        kind = kind or (settings.kind if settings else None)
        if options["tap"] and not (kind and KINDS[kind].accepts_tap):
            flags = (f"--kind {name}" for name, definition in KINDS.items() if definition.accepts_tap)
            raise CommandError(f"--tap goes with {' or '.join(flags)}.")
        if front and (len(files) > 1 or kind not in (None, VIDEO_KIND)):
            raise CommandError("--front goes with one clip of a tank from above.")
        overlay_directory, tracks_directory = (
            options[name] and _OutputDirectory(options[name]) for name in ("overlay", "tracks")
        )
        pipeline, unreadable_count = Pipeline(ModelSettings.from_environment()), 0
        for file in files:
            measure: Callable[[Pipeline], FileMeasurement]
            if front or (kind in (None, VIDEO_KIND) and is_video(file)):
                measure = partial(measure_recording, files=[file, front] if front else [file], site=settings)
            else:
                measure = partial(measure_file, file=file, kind=kind, site=settings, tap=options["tap"])
            report = run_with_oom_fallback(pipeline, measure)
            unreadable_count += report.error is not None
            if overlay_directory and report.photo and report.measurement:
                image = draw_overlay(report.photo.image, report.measurement.overlay, report.photo.header.width)
                overlay_directory.allocate_path(file, "overlay.jpg").write_bytes(encode_jpeg(image))
            if (
                tracks_directory
                and isinstance(report, RecordingMeasurement)
                and report.tracking_result
                and report.measurement
            ):
                with tracks_directory.allocate_path(file, "tracks.csv").open("w", newline="") as csv_file:
                    csv_file.writelines(generate_tracks_csv(report.tracking_result.tracks))
                tracks_directory.allocate_path(file, "features.csv").write_text(
                    "".join(generate_features_csv(report.measurement)), newline=""
                )
            self.stdout.write(json.dumps(report.to_dict()) if options["as_json"] else str(report))
            self.stdout.flush()
        if unreadable_count:
            raise CommandError(f"{unreadable_count} of {len(files)} files could not be read.")


class _OutputDirectory:
    """A directory that allocates a distinct path for each output file of this run."""

    def __init__(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        self._directory, self._allocated_paths = directory, set[Path]()

    def allocate_path(self, file: str, suffix: str) -> Path:
        """Return an unused path for `file`'s output. A number is appended when input files share a name."""
        candidates = (
            self._directory / f"{Path(file).stem}{f'-{index}' if index > 1 else ''}.{suffix}" for index in count(1)
        )
        self._allocated_paths.add(
            path := next(candidate for candidate in candidates if candidate not in self._allocated_paths)
        )
        return path


def _parse_point(text: str) -> Point:
    """Parse a --tap value, X,Y in pixels."""
    try:
        x, y = map(float, text.split(","))
    except ValueError:
        raise ArgumentTypeError("give two numbers with a comma between them, as in 640,415") from None
    return x, y
