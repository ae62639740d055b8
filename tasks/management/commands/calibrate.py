"""The `calibrate` command."""

from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any

from ml.errors import BadInputError
from ml.media.image import load_photo
from ml.optics.calibrate import BoardView, calibrate_camera, validate_photo_count
from ml.optics.chessboard import BoardSize, parse_board_size
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Fits a lens to photos of a chessboard, and prints its lens file."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("photos", nargs="+", type=Path, metavar="PHOTO")
        parser.add_argument("--board", type=_parse_board, required=True, metavar="9x6", help="its inner corners")

    def handle(self, *, photos: list[Path], board: BoardSize, **_: Any) -> None:
        """Print the fitted lens as JSON. Photos without a detectable board are reported and skipped."""
        validate_photo_count(len(photos))
        views = []
        for path in photos:
            try:
                views.append(BoardView.from_photo(load_photo(path), board))
            except BadInputError as error:
                self.stderr.write(f"{path} is left out. {error}")
        lens = calibrate_camera(views, board)
        self.stderr.write(f"A {lens.model} lens fits {lens.photos} photos to {lens.error_px} pixels.", str)
        self.stdout.write(lens.model_dump_json(indent=2))


def _parse_board(text: str) -> BoardSize:
    """Parse a --board value such as 9x6."""
    try:
        return parse_board_size(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
