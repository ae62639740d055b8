"""The `render_gallery` command."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ml.flood.gallery import list_gallery_renders
from ml.parsing.arguments import build_min_int_parser
from ml.settings import ModelSettings
from ml.training.flood.render_gallery import write_gallery
from tasks.management.base import WaterlineCommand


class Command(WaterlineCommand):
    help = "Renders the 6,912 gallery images, and writes their table and the index."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--out", type=Path, default=Path("build/gallery"), metavar="DIR")
        parser.add_argument("--processes", type=build_min_int_parser(1), help="default: one a core")

    def handle(self, *, out: Path, processes: int | None, **_: Any) -> None:
        index = write_gallery(list_gallery_renders(), out, ModelSettings.from_environment(), processes)
        self.stdout.write(f"Wrote the gallery to {out}. To use its index: WATERLINE_FLOOD_INDEX={index.resolve()}")
