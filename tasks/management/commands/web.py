"""The `web` command."""

from argparse import ArgumentParser
from typing import Any

from tasks.management.base import WaterlineCommand
from tasks.supervisor import install_signal_handlers
from tasks.web_server import add_address_arguments, create_web_server


class Command(WaterlineCommand):
    help = "Serves the site alone, beside a `scheduler` and any number of `worker`s."

    def add_arguments(self, parser: ArgumentParser) -> None:
        add_address_arguments(parser)

    def handle(self, *, host: str, port: int, **_: Any) -> None:
        install_signal_handlers()
        create_web_server(host, port).run()
