"""Decodes a JPEG whose image data is complete but whose end-of-image (EOI) marker is missing.

Appending EOI alone would also accept a truncated file, which libjpeg completes with gray.
"""

import io
import re
from collections import defaultdict
from collections.abc import Callable

from PIL import Image

_EOI = b"\xff\xd9"
_LOOKAHEAD_PADDING = bytes(8)  # libjpeg fills a 64-bit buffer before it decodes the last block
_FILLER = b"\xa5\x3c" * 32
# A progressive AC scan has one component: its id, tables, first and last coefficient, and bit positions.
_AC_SCAN_HEADER = re.compile(rb"\xff\xda\x00\x08\x01(.).([\x01-\x3f])([\x01-\x3f])(.)", re.DOTALL)


def decode_without_eoi(data: bytes, set_draft: Callable[[Image.Image], None]) -> Image.Image:
    """Return the loaded image, scaled by `set_draft`. Raises OSError if `data` lacks more than its EOI marker."""

    def open_with_suffix(suffix: bytes) -> Image.Image:
        image = Image.open(io.BytesIO(data.removesuffix(_EOI[:1]) + suffix), formats=["JPEG"])
        set_draft(image)
        return image

    image = open_with_suffix(_LOOKAHEAD_PADDING)
    if not image.info.get("progressive"):
        image.load()  # needs no EOI once every row is decoded
        return image
    # A progressive decoder outputs nothing before EOI. If the last scan is complete, filler before EOI is ignored.
    if _has_all_scans(data, len(image.getbands())):
        image = open_with_suffix(_EOI)
        if image.tobytes() == open_with_suffix(_FILLER + _EOI).tobytes():
            return image
    raise OSError("The progressive JPEG's scans are incomplete.")


def _has_all_scans(data: bytes, component_count: int) -> bool:
    """Return whether the scan headers cover the lowest bit of all 63 AC coefficients of each component."""
    coefficients = defaultdict[bytes, set[int]](set)
    for scan in _AC_SCAN_HEADER.finditer(data):
        component, first, last, bit_positions = scan.groups()
        if ord(bit_positions) & 0x0F == 0:
            coefficients[component].update(range(ord(first), ord(last) + 1))
    return sum(len(indices) == 63 for indices in coefficients.values()) >= component_count
