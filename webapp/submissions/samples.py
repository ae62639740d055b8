"""Loads the sample photos, which `synthesize` generated, from static/samples/KIND."""

import csv
import json
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from django.conf import settings

from ml.kinds import KINDS


@dataclass(frozen=True)
class SamplePhoto:
    """A synthetic photo with its ground-truth value and the setup that it needs."""

    path: Path
    kind: str
    value: float
    unit: str
    setup: dict[str, Any]


@cache
def load_samples() -> dict[str, SamplePhoto]:
    """Return the samples of all kinds, keyed by file name."""
    samples_by_name = {}
    for kind in KINDS:
        directory = settings.ASSETS / "static" / "samples" / kind
        setup = json.loads(site_path.read_bytes()) if (site_path := directory / "site.json").exists() else {}
        for row in csv.DictReader((directory / "labels.csv").read_text().splitlines()):
            samples_by_name[row["file"]] = SamplePhoto(
                directory / row["file"], kind, float(row["value"]), row["unit"], setup
            )
    return samples_by_name
