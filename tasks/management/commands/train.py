"""The `train` command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ml.settings import ModelSettings, get_variable_name
from ml.training.registry import TRAINERS
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Trains one of the models. An interrupted run goes on from its checkpoint."

    def add_arguments(self, parser: ArgumentParser) -> None:
        subparsers = parser.add_subparsers(dest="model", required=True, metavar="MODEL")
        for name, trainer in TRAINERS.items():
            subparser = subparsers.add_parser(name, help=trainer.summary, description=trainer.summary)
            default_path = Path("build", name.replace("-", "_") + ".safetensors")
            subparser.add_argument("--out", type=Path, default=default_path, metavar="FILE")
            trainer.add_arguments(subparser)

    def handle(self, *, model: str, out: Path, **options: Any) -> None:
        """Train `model`, write its weights to `out`, and print how to use them."""
        trainer, settings = TRAINERS[model], ModelSettings.from_environment()
        out.parent.mkdir(parents=True, exist_ok=True)
        if report := trainer.train(out, settings, options):
            self.stdout.write(report)
        usage_hint = (
            f"{get_variable_name(trainer.weights_setting)}="
            if trainer.weights_setting
            else "upload it on the site's form, or give as the site file's detector "
        )
        self.stdout.write(f"To use it: {usage_hint}{out.resolve()}")
