"""The `scheduler` command."""

import threading
from contextlib import suppress
from typing import Any

from tasks.management.base import WaterlineCommand
from tasks.scheduler import prepare_installation, run_scheduler
from tasks.supervisor import install_signal_handlers


class Command(WaterlineCommand):
    help = "Migrates the database, and then takes back lost jobs, sends alerts and deletes what is past keeping."

    def handle(self, **_: Any) -> None:
        install_signal_handlers()
        self.stdout.write(prepare_installation())
        self.stdout.flush()
        with suppress(KeyboardInterrupt), run_scheduler():
            threading.Event().wait()
