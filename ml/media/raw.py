"""Recognizes camera RAW files. Most are TIFF containers, of which Pillow would decode only the thumbnail."""

import struct
from typing import IO

from PIL import ExifTags, Image

_RAW_SIGNATURES = (b"FUJIFILM", b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FOVb", b"\0MRM", b"II\x1a\0\0\0HEAP")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_RAW_PHOTOMETRIC_INTERPRETATIONS = (32803, 34892)  # color filter array, linear RAW


def is_camera_raw(file: IO[bytes]) -> bool:
    """Return whether `file` is a camera RAW file, by its signature or TIFF tags. Moves the file position."""
    file.seek(0)
    signature = file.read(12)
    if signature.startswith(_RAW_SIGNATURES) or signature[4:11] == b"ftypcrx":
        return True
    if not signature.startswith(_TIFF_SIGNATURES):
        return False
    if signature[8:11] == b"CR\x02":
        return True
    file.seek(0)
    tags = Image.Exif()
    try:
        tags.load_from_fp(file)
    except SyntaxError, ValueError, OSError, struct.error:
        return False  # Image.open reports the damage
    has_only_preview = is_reduced_resolution(tags) or ExifTags.Base.ImageWidth not in tags
    return (
        ExifTags.Base.DNGVersion in tags
        or tags.get(ExifTags.Base.PhotometricInterpretation) in _RAW_PHOTOMETRIC_INTERPRETATIONS
        or (has_only_preview and ExifTags.Base.SubIFDs in tags)
    )


def is_reduced_resolution(tags: Image.Exif) -> bool:
    """Return whether the TIFF directory `tags` describes a thumbnail of another image in its file."""
    return tags.get(ExifTags.Base.NewSubfileType) in (1, 3)
