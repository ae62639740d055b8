"""Decodes a photo to an upright sRGB image of at most WORKING_SIZE_PX."""

import io
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import Image, ImageCms

from ml.arrays import FloatArray, ImageArray
from ml.errors import BadInputError
from ml.geometry import Box, Point
from ml.media.image_header import ImageHeader, open_image
from ml.media.jpeg import decode_without_eoi

WORKING_SIZE_PX = 2560
# Larger images are decoded in a subprocess: they take hundreds of megabytes that a worker would not release.
MAX_IN_PROCESS_PIXELS = 30_000_000
_BAD_INPUT_EXIT_CODE = 3
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


@dataclass(frozen=True)
class Photo:
    """A decoded RGB image at working resolution, and the header of its original file."""

    image: ImageArray
    header: ImageHeader

    @property
    def scale_to_original(self) -> tuple[float, float]:
        """The (x, y) scale factors from working coordinates to those of the upright original."""
        return self.header.width / self.image.shape[1], self.header.height / self.image.shape[0]

    @property
    def homography_to_original(self) -> FloatArray:
        """The 3 x 3 homography from working coordinates to those of the upright original."""
        return np.diag([*self.scale_to_original, 1])

    def point_from_original(self, point: Point) -> Point:
        """Convert `point` from the upright original's coordinates to working coordinates."""
        return point[0] / self.scale_to_original[0], point[1] / self.scale_to_original[1]

    def box_from_original(self, box: Box) -> Box:
        """Convert `box` from the upright original's coordinates to working coordinates."""
        scale_x, scale_y = self.scale_to_original
        return box.scale_by(1 / scale_x, 1 / scale_y)


def load_photo(path: Path) -> Photo:
    """Decode the photo at `path`. Raises BadInputError if the file is unreadable, unsupported or corrupt."""
    try:
        file = path.open("rb")
    except OSError as error:
        raise BadInputError(f"The file can't be opened: {error.strerror}.") from error
    with file, open_image(file) as (image, header):
        _set_draft_size(image)
        fits_in_process = image.width * image.height <= MAX_IN_PROCESS_PIXELS
        decoded = _normalize_image(_load_image(image, file), header) if fits_in_process else None
    return Photo(np.array(decoded or _decode_in_subprocess(path)), header)


def encode_jpeg(image: ImageArray | Image.Image, quality: int = 88) -> bytes:
    """Return `image` as JPEG bytes, with no metadata or trailing data."""
    buffer = io.BytesIO()
    Image.fromarray(np.asarray(image)).save(buffer, "JPEG", quality=quality)
    return buffer.getvalue()


def _set_draft_size(image: Image.Image) -> None:
    """Configure a JPEG to decode at 1/2, 1/4 or 1/8 scale, if that is still near WORKING_SIZE_PX."""
    scale = WORKING_SIZE_PX * 0.75 / max(image.size)
    image.draft(None, (max(round(image.width * scale), 1), max(round(image.height * scale), 1)))


def _load_image(image: Image.Image, file: IO[bytes]) -> Image.Image:
    """Return `image` with its pixels loaded, accepting a JPEG that lacks only its end-of-image marker."""
    try:
        image.load()
    except OSError:
        if image.format not in ("JPEG", "MPO"):
            raise
        file.seek(0)
        return decode_without_eoi(file.read(), _set_draft_size)
    return image


def _normalize_image(image: Image.Image, header: ImageHeader) -> Image.Image:
    """Return `image` as upright 8-bit sRGB of at most WORKING_SIZE_PX, with transparency flattened onto white."""
    profile = image.info.get("icc_profile")
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        image = Image.fromarray((values * 255 if image.mode == "F" else values >> 8).clip(0, 255).astype(np.uint8))
    elif image.has_transparency_data:
        rgba = image.convert("RGBA")
        image = Image.new("RGB", image.size, "white")
        image.paste(rgba, mask=rgba)
    elif image.mode not in ("L", "RGB", "CMYK"):
        image = image.convert("RGB")
    image.thumbnail((WORKING_SIZE_PX, WORKING_SIZE_PX), Image.Resampling.BILINEAR, reducing_gap=1)
    image = _convert_to_srgb(image, profile)
    return image.transpose(_TO_UPRIGHT[header.orientation]) if header.orientation > 1 else image


def _convert_to_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    """Convert `image` from its ICC `profile` to sRGB. A missing or invalid profile is treated as sRGB."""
    if profile:
        try:
            srgb = ImageCms.createProfile("sRGB")
            return ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        except ImageCms.PyCMSError:
            pass  # viewers ignore a profile that is broken or doesn't fit
    return image.convert("RGB")


def _decode_in_subprocess(path: Path) -> Image.Image:
    """Decode the photo at `path` in a subprocess. Raises MemoryError if that process crashes."""
    package_root = Path(__file__).parents[2]
    child = subprocess.run([sys.executable, "-m", __name__, path.resolve()], capture_output=True, cwd=package_root)
    if child.returncode == _BAD_INPUT_EXIT_CODE:
        raise BadInputError(child.stdout.decode())
    if child.returncode:
        raise MemoryError(f"The decoder stopped with status {child.returncode}. {child.stderr.decode()[-300:]}")
    return Image.open(io.BytesIO(child.stdout))


def _write_decoded(path: Path) -> None:
    """Write the decoded photo to stdout as PPM, or an error message if it is invalid. Runs in the subprocess."""
    try:
        with path.open("rb") as file, open_image(file) as (image, header):
            _set_draft_size(image)
            decoded = _normalize_image(_load_image(image, file), header)
    except BadInputError as error:
        sys.stdout.write(str(error))
        sys.exit(_BAD_INPUT_EXIT_CODE)
    buffer = io.BytesIO()
    decoded.save(buffer, "PPM")
    sys.stdout.buffer.write(buffer.getvalue())


if __name__ == "__main__":
    _write_decoded(Path(sys.argv[1]))
