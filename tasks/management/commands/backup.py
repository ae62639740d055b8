"""The `backup` command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tasks.management.base import WaterlineCommand
from webapp.operations.backups import create_backup, find_missing_files


class Command(WaterlineCommand):
    help = "Copies the database, the stored files and the secret key into a new folder. Safe while running."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)

    def handle(self, *, folder: Path, **_: Any) -> None:
        self.stdout.write(f"{folder} holds the database and {create_backup(folder):,} files.")
        if missing_names := find_missing_files(folder):
            self.stderr.write(
                f"{len(missing_names):,} files that the database refers to are missing from the storage, such as "
                f"{missing_names[0]}. Restoring this backup needs --allow-missing-files."
            )
