"""The `worker` command."""

from contextlib import suppress
from typing import Any

from ml.settings import ModelSettings
from tasks.management.base import WaterlineCommand
from tasks.supervisor import install_signal_handlers, supervise_worker


class Command(WaterlineCommand):
    help = "Runs one worker, on the GPU if there is one. Start as many as the machine has room for."

    def handle(self, **_: Any) -> None:
        ModelSettings.from_environment()
        install_signal_handlers()
        with suppress(KeyboardInterrupt):
            supervise_worker()
