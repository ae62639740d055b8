"""The `synthesize` command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ml.parsing.arguments import build_min_int_parser
from ml.training.registry import TRAINING_KINDS
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Generates scenes with exact readings, and their labels.csv."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="kind", required=True, metavar="KIND")
        for name, training_kind in TRAINING_KINDS.items():
            generator = training_kind.generator
            subparser = subparsers.add_parser(name, help=generator.summary, description=generator.summary)
            subparser.add_argument("--out", type=Path, default=Path("build/scenes"), metavar="DIR")
            subparser.add_argument("--count", type=build_min_int_parser(1), default=200)
            subparser.add_argument("--seed", type=build_min_int_parser(0), default=0)
            subparser.add_argument("--test-set", action="store_true", help="the fixed test set")
            subparser.add_argument("--processes", type=build_min_int_parser(1), help="default: one a core")
            generator.add_arguments(subparser)

    def handle(self, *, kind: str, out: Path, **options: Any) -> None:
        count = TRAINING_KINDS[kind].generator.write_dataset(out, options)
        self.stdout.write(f"Wrote {count} scenes and labels.csv to {out}")
