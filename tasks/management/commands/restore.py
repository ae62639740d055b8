"""The `restore` command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from tasks.management.base import WaterlineCommand
from webapp.operations.backups import restore_backup


class Command(WaterlineCommand):
    help = "Fills a new installation, on either database, from a folder that `backup` wrote."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path)
        parser.add_argument("--allow-missing-files", action="store_true", help="restore even if stored files are lost")

    def handle(self, *, folder: Path, allow_missing_files: bool, **_: Any) -> None:
        missing_count = restore_backup(folder, allow_missing_files=allow_missing_files)
        self.stdout.write(f"Restored, without {missing_count:,} missing files." if missing_count else "Restored.")
