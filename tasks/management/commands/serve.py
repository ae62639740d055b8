"""The `serve` command, which runs the web server, the scheduler and a worker together."""

import os
import threading
from argparse import ArgumentParser
from typing import Any

from django.conf import settings

from ml.settings import ModelSettings
from tasks.management.base import WaterlineCommand
from tasks.scheduler import prepare_installation, run_scheduler
from tasks.supervisor import install_signal_handlers, supervise_worker
from tasks.web_server import add_address_arguments, create_web_server


class Command(WaterlineCommand):
    help = "Serves the site with its scheduler and one worker, until Ctrl-C."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        ModelSettings.from_environment()  # fail on an invalid setting here, not in the worker
        server = create_web_server(host, port)
        settings.LOCAL_URL = os.environ["WATERLINE_LOCAL_URL"] = f"http://{host}:{server.effective_port}"
        self.stdout.write(prepare_installation() + "  Ctrl-C stops it.\n\n")
        self.stdout.flush()
        threading.Thread(target=server.run, daemon=True).start()
        install_signal_handlers()
        try:
            with run_scheduler():
                supervise_worker()
        except KeyboardInterrupt:
            self.stdout.write("Stopped.")
