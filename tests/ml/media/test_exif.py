"""Tests of reading capture time and location from EXIF."""

import io

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL.ExifTags import GPS, Base
from PIL.TiffImagePlugin import IFDRational

from ml.media.image_header import read_image_header
from tests.factories.common import encode_image, make_exif

NOON = {Base.DateTimeOriginal: "2024:05:01 12:00:00"}


def read_metadata(tags=(), gps=()):
    """Return the capture metadata read from a JPEG with the given EXIF and GPS tags."""
    return read_image_header(io.BytesIO(encode_image(exif=make_exif(tags, gps)))).capture


def create_gps_tags(day, hour, minute):
    """Return the GPS tags for a fix at the given UTC time."""
    return {GPS.GPSDateStamp: day, GPS.GPSTimeStamp: (hour, minute, 0)}


@pytest.mark.parametrize(
    ("tags", "gps", "time", "source"),
    [
        (
            NOON | {Base.OffsetTimeOriginal: "-05:00"},
            create_gps_tags("2024:05:01", 3, 0),
            "12:00:00-05:00",
            "offset_tag",
        ),
        (NOON, create_gps_tags("2024:05:01", 6, 29), "12:00:00+05:30", "gps"),
        (NOON, create_gps_tags("2024:04:20", 6, 30), "12:00:00", "camera_clock"),
        (NOON | {Base.OffsetTimeOriginal: "   :  "}, {}, "12:00:00", "camera_clock"),
        ({}, create_gps_tags("2024:05:01", 6, 30), "06:30:00+00:00", "gps"),
    ],
)
def test_the_zone_comes_from_the_offset_tag_or_else_a_plausible_gps_time(tags, gps, time, source):
    metadata = read_metadata(tags, gps)
    assert (metadata.taken_at.isoformat(), metadata.time_source) == (f"2024-05-01T{time}", source)


def test_unset_clock_gives_no_capture_time():
    assert (
        read_metadata({Base.DateTimeOriginal: "0000:00:00 00:00:00"}, create_gps_tags("1970:01:01", 0, 0)).taken_at
        is None
    )


@pytest.mark.parametrize("zero", [0, IFDRational(0, 0)])
def test_zeroed_gps_coordinates_are_ignored(zero):
    metadata = read_metadata(gps={1: "N", 2: (zero,) * 3, 3: "E", 4: (zero,) * 3})
    assert (metadata.latitude, metadata.longitude) == (None, None)


@given(st.integers(1, 89), st.integers(0, 59), st.integers(0, 59), st.sampled_from("NS"), st.sampled_from("EW"))
def test_degrees_minutes_and_seconds_become_signed_degrees(degrees, minutes, seconds, north, east):
    metadata = read_metadata(gps={1: north, 2: (degrees, minutes, seconds), 3: east, 4: (2 * degrees, 0, 0)})
    assert metadata.latitude * (1 if north == "N" else -1) == pytest.approx(degrees + minutes / 60 + seconds / 3600)
    assert metadata.longitude == 2 * degrees * (1 if east == "E" else -1)
