"""The `health` command, which checks for a recent heartbeat."""

import socket
from argparse import ArgumentParser
from typing import Any

from django.core.management.base import CommandError

from tasks.management.base import WaterlineCommand
from webapp.jobs.models import Worker
from webapp.operations.models import Scheduler


class Command(WaterlineCommand):
    help = "Exits with 1 unless this machine's worker or scheduler has reported in lately."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("part", choices=["worker", "scheduler"])

    def handle(self, *, part: str, **_: Any) -> None:
        host = socket.gethostname()
        if not (
            Scheduler.get_alive().filter(host=host)
            if part == "scheduler"
            else Worker.objects.filter_alive().filter_by_host(host)
        ).exists():
            raise CommandError(f"No {part} on {host} has reported in.")
