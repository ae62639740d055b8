"""The `fetch_models` command."""

from typing import Any

from ml.pipeline import Pipeline
from ml.settings import ModelSettings
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Downloads the models that the settings choose, and checks that they load."

    def handle(self, **_: Any) -> None:
        for model_name, version in Pipeline(ModelSettings.from_environment()).load_all().items():
            self.stdout.write(f"{model_name:<16}{version}")
