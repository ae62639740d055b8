"""The `evaluate` command."""

import json
from argparse import ArgumentParser
from pathlib import Path
from statistics import median
from typing import Any

from tqdm import tqdm

from ml.errors import BadInputError
from ml.file_measurement import measure_file
from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from ml.site_loader import read_site_file
from ml.training.labels import read_labels
from ml.training.metrics import format_scores
from ml.training.registry import TRAINING_KINDS
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Scores the pipeline, end to end, on a folder that has a labels.csv."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("kind", choices=TRAINING_KINDS)
        parser.add_argument("folder", type=Path)
        parser.add_argument("--site", type=Path, metavar="site.json", help="its reference photo is not scored")
        parser.add_argument("--group", help="score only the rows of this group")
        parser.add_argument("--json", action="store_true", dest="as_json", help="the scores and each photo's result")

    def handle(self, *, kind: str, folder: Path, site: Path | None, group: str | None, as_json: bool, **_: Any) -> None:
        """Measure each labeled photo in `folder`, and print the metrics."""
        settings, training_kind = read_site_file(site, kind) if site else None, TRAINING_KINDS[kind]
        labels = [label for label in read_labels(folder) if group in (None, label.group)]
        if settings and settings.reference:
            labels = [label for label in labels if not label.path.samefile(settings.reference)]
        if not labels:
            raise BadInputError(f"{folder / 'labels.csv'} has no row left to score. Check --group.")
        ground_truths = [training_kind.get_ground_truth(label) for label in labels]
        pipeline, measurements = Pipeline(ModelSettings.from_environment()), []
        rows: list[dict[str, Any]] = []
        for label, ground_truth in zip(tqdm(labels, disable=None, leave=False), ground_truths, strict=True):
            report = measure_file(pipeline, str(label.path), kind, settings)
            if report.error:
                self.stderr.write(str(report))
            measurements.append(report.measurement)
            rows.append(report.to_dict() | {"label": ground_truth})
        scores = training_kind.compute_scores(labels, measurements)
        scores |= {"median_seconds": median(row["seconds"] for row in rows)}
        self.stdout.write(json.dumps(scores | {"results": rows}) if as_json else format_scores(scores))
