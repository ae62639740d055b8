"""Tests of photo decoding and validation."""

import csv
import io
import struct
import zlib
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from ml.errors import BadInputError
from ml.media.image import WORKING_SIZE_PX, load_photo
from ml.media.image_header import MAX_FILE_BYTES, read_image_header
from tests.factories.common import encode_image, make_exif, make_noise_image


@pytest.fixture
def load_bytes(tmp_path):
    def load_bytes(content):
        (tmp_path / "photo.jpg").write_bytes(content)
        return load_photo(tmp_path / "photo.jpg")

    return load_bytes


@pytest.mark.slow
def test_edge_case_uploads_have_the_expected_size_and_metadata(real_data_directory):
    rows = list(csv.DictReader((real_data_directory / "uploads" / "expected.csv").read_text().splitlines()))
    assert len(rows) > 20
    for row in rows:
        expected = dict(part.split("=", 1) for part in row["expect"].split("; ") if "=" in part)
        photo = load_photo(real_data_directory / "uploads" / row["file"])
        header, capture = photo.header, photo.header.capture
        assert f"{header.width}x{header.height}" == expected["size"], row
        assert photo.image.shape[1] / photo.image.shape[0] == pytest.approx(header.width / header.height, 0.01), row
        assert photo.image.std() > 10, row
        coordinates = "none" if capture.latitude is None else f"{capture.latitude:.6f}/{capture.longitude:.6f}"
        assert coordinates == expected["gps"], row
        time = expected["taken"] if expected["taken"] != "none" else expected.get("gps_time")
        assert capture.taken_at == (time and datetime.fromisoformat(time)), row


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(9))
def test_exif_orientation_is_applied_once(load_bytes, format, orientation):
    content = encode_image(format=format, exif=make_exif(orientation=orientation))
    photo, upright = load_bytes(content), ImageOps.exif_transpose(Image.open(io.BytesIO(content)))
    assert (photo.header.width, photo.header.height) == upright.size
    assert (photo.image == np.asarray(upright)).all()


@pytest.mark.parametrize(
    ("image", "format", "expected_color"),
    [
        (Image.new("I;16", (8, 8), 0x4000), "PNG", (64, 64, 64)),
        (Image.new("RGBA", (8, 8), (9, 9, 9, 0)), "PNG", (255, 255, 255)),
        (Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG", (255, 0, 0)),
        (Image.new("1", (8, 8), 1), "BMP", (255, 255, 255)),
    ],
)
def test_non_rgb_modes_convert_to_the_expected_color(load_bytes, image, format, expected_color):
    assert load_bytes(encode_image(image, format)).image[4, 4] == pytest.approx(expected_color, abs=2)


def test_motion_photo_decodes_to_its_still_image(load_bytes):
    assert (
        load_bytes(encode_image() + b"\0\0\0\x18ftypmp42" + bytes(range(256)) * 99).image
        == load_bytes(encode_image()).image
    ).all()


def test_large_photo_is_downscaled_and_header_keeps_original_size(load_bytes):
    photo = load_bytes(encode_image(Image.new("L", (8000, 4000), 90), "PNG"))
    assert (photo.header.width, photo.image.shape) == (8000, (WORKING_SIZE_PX // 2, WORKING_SIZE_PX, 3))
    assert (photo.image == 90).all()


def create_png_with_declared_size(width, height):
    """Return a small PNG whose header declares the given size."""
    content, chunk = encode_image(format="PNG"), b"IHDR" + struct.pack(">II5B", width, height, 8, 2, 0, 0, 0)
    return content[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + content[33:]


@pytest.mark.parametrize(
    ("content", "expected_error"),
    [
        (b"", "empty"),
        (b"%PDF-1.7\n" + bytes(99), "PDF"),
        (b"depth,50\n", "not a photo"),
        (encode_image(make_noise_image(400, 300))[:30000], "cut short"),
        (encode_image()[:30], "cut short"),
        (create_png_with_declared_size(20000, 11000), "220 megapixels"),
        (create_png_with_declared_size(8000, 8000), "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_raises_a_specific_error(load_bytes, content, expected_error):
    with pytest.raises(BadInputError, match=expected_error):
        load_bytes(content)


def test_file_over_the_size_limit_is_rejected(tmp_path):
    with (tmp_path / "large.jpg").open("w+b") as file:
        file.write(encode_image())
        file.truncate(MAX_FILE_BYTES + 1)
        with pytest.raises(BadInputError, match="100 MB"):
            read_image_header(file)


@given(st.sampled_from(["JPEG", "PNG", "WEBP", "GIF"]), st.dictionaries(st.integers(0, 250), st.integers(0, 255)))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_corrupt_header_gives_a_size_or_a_clear_error(format, corrupted_bytes):
    tags, gps = {0x9003: "2024:05:01 12:00:00"}, {1: "N", 2: (1, 2, 3), 3: "E", 4: (4, 5, 6)}
    content = bytearray(encode_image(format=format, exif=make_exif(tags, gps)))
    for position, byte in corrupted_bytes.items():
        content[position] = byte
    try:
        result = read_image_header(io.BytesIO(content)).width
    except BadInputError as error:
        result = str(error)
    assert result
