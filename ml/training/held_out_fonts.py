"""The fonts of the generated test sets. They were fixed before any training, which must never load them."""

from importlib.resources import files
from pathlib import Path

HELD_OUT_FONT_FAMILIES = ("DejaVu", "STIX", "Vera", "Hack")  # the last two are related to DejaVu
_FONT_NAMES = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono-Bold", "STIXGeneralBol")  # bundled with matplotlib
TEST_SET_FONTS = tuple(Path(str(files("matplotlib") / "mpl-data/fonts/ttf" / f"{name}.ttf")) for name in _FONT_NAMES)
