"""Reads and validates an image file's header. No pixels are decoded, so the web process may call it."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import IO

import pillow_heif
from PIL import AvifImagePlugin, ExifTags, Image, UnidentifiedImageError

from ml.errors import BadInputError
from ml.media.exif import CaptureMetadata, read_capture_metadata
from ml.media.raw import is_camera_raw, is_reduced_resolution
from ml.process_setup import get_thread_limit

MAX_FILE_BYTES = 100 * 1024 * 1024
MAX_PIXELS = 210_000_000
MAX_ASPECT_RATIO = 1000
FORMATS = ("JPEG", "PNG", "HEIF", "AVIF", "WEBP", "GIF", "TIFF", "BMP")  # an MPO opens as a JPEG
SUPPORTED_FORMATS_TEXT = "JPEG, HEIC, PNG, WebP, AVIF, GIF, TIFF or BMP"
TOO_LARGE_MESSAGE = f"The file is larger than {MAX_FILE_BYTES >> 20} MB."
DAMAGED_MESSAGE = "The photo is cut short or damaged. Send the original again."
CAMERA_RAW_MESSAGE = "This is a camera's RAW file, which is not supported. Export it as a JPEG and send that."
SUPPORTED_VIDEO_FORMATS_TEXT = "MP4, MOV, MKV, WebM or AVI"
# MPEG-TS, M2TS, ASF (WMV), FLV, MPEG-PS, and an H.264 or H.265 elementary stream.
_UNSUPPORTED_VIDEO = re.compile(
    rb"(.{4})?G.{187}(.{4})?G.{187}(.{4})?G|\x30\x26\xb2\x75|FLV\x01|\0\0\x01\xba|\0\0\0\x01[\x06\x09\x27\x40\x46\x67]",
    re.DOTALL,
)
_SIGNATURE_BYTES = 512

pillow_heif.register_heif_opener()
if get_thread_limit():
    pillow_heif.options.DECODE_THREADS = AvifImagePlugin.DEFAULT_MAX_THREADS = get_thread_limit()
Image.MAX_IMAGE_PIXELS = None  # Pillow's limit rejects some phone photos; MAX_PIXELS replaces it


@dataclass(frozen=True)
class ImageHeader:
    """The format, size, orientation and capture metadata of an image file."""

    format: str
    width: int  # width and height are after applying `orientation`
    height: int
    orientation: int  # EXIF orientation, not yet applied to the decoded pixels
    capture: CaptureMetadata


def read_image_header(file: IO[bytes]) -> ImageHeader:
    """Return the header of the image in `file`. Raises BadInputError if it is unsupported or exceeds a limit."""
    with open_image(file) as (_, header):
        return header


@contextmanager
def open_image(file: IO[bytes]) -> Iterator[tuple[Image.Image, ImageHeader]]:
    """Yield the undecoded image and its header. Decoder errors inside the block are re-raised as BadInputError."""
    size = file.seek(0, os.SEEK_END)
    if size == 0:
        raise BadInputError("The file is empty.")
    if size > MAX_FILE_BYTES:
        raise BadInputError(TOO_LARGE_MESSAGE)
    if is_camera_raw(file):
        raise BadInputError(CAMERA_RAW_MESSAGE)
    file.seek(0)
    signature = file.read(_SIGNATURE_BYTES)
    try:
        image = Image.open(file, formats=FORMATS)
        if image.format == "TIFF" and is_reduced_resolution(image.getexif()):
            with suppress(EOFError):
                image.seek(1)  # the page after the thumbnail
        yield image, _build_header(image)
    except BadInputError:
        raise
    except UnidentifiedImageError as error:
        raise BadInputError(_explain_unidentified_file(signature)) from error
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        raise BadInputError(DAMAGED_MESSAGE) from error


def _build_header(image: Image.Image) -> ImageHeader:
    """Return the header of `image`. Raises BadInputError if its pixel count or aspect ratio exceeds the limit."""
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise BadInputError(f"The photo has {width * height / 1e6:.0f} megapixels; the limit is {MAX_PIXELS // 10**6}.")
    if max(width, height) > MAX_ASPECT_RATIO * min(width, height):
        raise BadInputError(f"The image is {width} x {height} pixels, which is too narrow to be a photo.")
    try:
        # Call the base method, as the PNG override decodes every pixel to find trailing metadata.
        exif = Image.Image.getexif(image)
    except SyntaxError, ValueError, OSError:
        exif = Image.Exif()  # ignore corrupt EXIF, as image viewers do
    # Pillow rotates a TIFF itself. pillow-heif rotates a HEIC and resets the tag.
    tag = None if image.format == "TIFF" else exif.get(ExifTags.Base.Orientation)
    orientation = tag if isinstance(tag, int) and 1 <= tag <= 8 else 1
    if orientation >= 5:
        width, height = height, width
    return ImageHeader(str(image.format), width, height, orientation, read_capture_metadata(exif))


def detect_video_container(signature: bytes) -> str | None:
    """Return FFmpeg's container name for a file whose first 12 bytes are `signature`, or None if it is no video.

    HEIC, AVIF and CR3 use the same box structure as MP4, and are excluded by their brand.
    """
    if signature[:4] == b"RIFF" and signature[8:12] == b"AVI ":
        return "avi"
    if signature[:4] == b"\x1a\x45\xdf\xa3":
        return "matroska"  # and WebM
    is_quicktime = signature[4:8] in (b"ftyp", b"moov", b"mdat", b"wide", b"free", b"skip")
    return "mp4" if is_quicktime and signature[8:11] not in (b"hei", b"hev", b"mif", b"msf", b"avi", b"crx") else None


def _explain_unidentified_file(signature: bytes) -> str:
    """Return the user-facing error for a file that starts with `signature` and that Pillow cannot identify."""
    if detect_video_container(signature):
        return "This is a video, not a photo. Only a tank's fish are followed in a video, as a recording."
    if _UNSUPPORTED_VIDEO.match(signature):
        return f"This is a video in a format that is not supported. Convert it to {SUPPORTED_VIDEO_FORMATS_TEXT}."
    if signature.startswith(b"%PDF"):
        return f"This is a PDF, not a photo. Send the picture itself, as {SUPPORTED_FORMATS_TEXT}."
    if signature.startswith((b"\xff\xd8", b"\x89PNG")) or signature[4:11] == b"ftyphei":
        return DAMAGED_MESSAGE
    return f"This is not a photo that can be read. Send {SUPPORTED_FORMATS_TEXT}."
